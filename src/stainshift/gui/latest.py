"""Work beside the window of which only the newest request matters, as behind a slider."""

from collections.abc import Callable
from typing import TypeVar

from stainshift.gui.tasks import TaskBar, single_step

T = TypeVar("T")


class LatestTask(TaskBar):
    """What is under way is finished and shown, so a long drag still gives pictures. Of the
    requests that came meanwhile, only the last is done."""

    def __init__(self) -> None:
        super().__init__(interval_ms=3, is_quiet=True)
        self._waiting: Callable[[], None] | None = None

    def request(self, call: Callable[[], T], show: Callable[[T], object]) -> None:
        def begin() -> None:
            self.start("", single_step("", call), on_step=show, on_end=self._go_on)

        if self.is_busy:
            self._waiting = begin
        else:
            begin()

    def abandon(self) -> None:
        self._waiting = None
        super().abandon()

    def _go_on(self) -> None:
        if self._waiting:
            self._waiting()
