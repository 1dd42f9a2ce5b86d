"""Long work is a generator of `Progress`, which a widget, a progress bar or a script consumes."""

import time
from collections import deque
from collections.abc import Generator, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


@dataclass(frozen=True)
class Progress(Generic[T_co]):
    """How far a stage of the work has got, and the result so far."""

    stage: str
    done: int
    total: int
    result: T_co


class Pace:
    """Estimates the time left in the present stage."""

    def __init__(self) -> None:
        self._began: tuple[str, float, int] | None = None

    def seconds_left(self, step: Progress[object]) -> float | None:
        if self._began is None or self._began[0] != step.stage or step.done < self._began[2]:
            self._began = step.stage, time.monotonic(), step.done
        _, since, first = self._began
        if step.done <= first:
            return None
        return (time.monotonic() - since) / (step.done - first) * (step.total - step.done)


def time_left(seconds: float | None) -> str:
    """To follow a stage's name."""
    if seconds is None:
        return "…"
    left = f"{seconds / 60:.0f} min" if seconds > 90 else f"{max(1, seconds):.0f} s"
    return f": about {left} left"


def finish(work: Iterable[Progress[T]]) -> T:
    """Run the work to its end and return its result."""
    return deque(work, maxlen=1)[0].result


def returned(work: Generator[object, None, T]) -> T:
    """Run work whose result is what it returns."""
    while True:
        try:
            next(work)
        except StopIteration as end:
            return end.value
