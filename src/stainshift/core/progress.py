"""Long work is a generator of `Progress`, which a widget, a progress bar or a script consumes."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Progress(Generic[T]):
    """How far a stage of the work has got, and the result so far."""

    stage: str
    done: int
    total: int
    result: T


def finish(work: Iterable[Progress[T]]) -> T:
    """Run the work to its end and return its result."""
    return deque(work, maxlen=1)[0].result
