"""Taking a few of many."""

from typing import Protocol, TypeVar

T = TypeVar("T", covariant=True)


class _Indexed(Protocol[T]):
    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> T: ...


def evenly(things: _Indexed[T], limit: int) -> list[T]:
    count = min(limit, len(things))
    return [things[int((index + 0.5) * len(things) / count)] for index in range(count)]
