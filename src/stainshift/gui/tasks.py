"""Running long work beside the window, with progress, time left and cancel."""

import logging
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import cache
from typing import TypeVar, cast

from qtpy.QtCore import QTimer, Signal
from qtpy.QtWidgets import QProgressBar, QPushButton, QWidget

from stainshift.core.errors import StainShiftError, one_line, with_titles
from stainshift.core.progress import Pace, Progress, time_left
from stainshift.gui.parts import Note, column, row
from stainshift.jobs.catalogue import SPECS, spec_type
from stainshift.parallel.threads import Stopped, stop_when

T = TypeVar("T")
Work = Callable[[], Iterator[Progress[T]]]
Callback = Callable[[object], object]

_MAX_SECONDS_BETWEEN_REDRAWS = 4


def explain(error: Exception) -> str:
    if not isinstance(error, StainShiftError):
        logging.getLogger("stainshift").error("Unexpected failure", exc_info=error)
        return f"Something went wrong: {type(error).__name__}: {one_line(error)}."
    return in_widget_words(str(error))


def in_widget_words(message: str) -> str:
    return with_titles(message, _titles())


@cache
def _titles() -> dict[str, str]:
    """Of each option's control."""
    fields = (field for name in reversed(SPECS) for field in spec_type(name).options().values())
    titles = {field.flag: field.option.title for field in fields}
    return titles | {f"no_{flag}": f"{title}: off" for flag, title in titles.items()}


def single_step(stage: str, call: Callable[[], T]) -> Work[T]:
    def work() -> Iterator[Progress[T]]:
        yield Progress(stage, 0, 0, call())

    return work


class _Task:
    """The worker only sets fields, which the window polls. So it never touches a dead widget."""

    def __init__(self, work: Work[object]) -> None:
        self.latest: Progress[object] | None = None
        self.error: Exception | None = None
        self.stop = threading.Event()
        self.thread = threading.Thread(target=self._run, args=(work,), name="stainshift-task")
        self.thread.start()

    def _run(self, work: Work[object]) -> None:
        def is_stopped() -> bool:
            return self.stop.is_set() or not threading.main_thread().is_alive()

        stop_when(is_stopped)
        try:
            with closing(cast(Generator[Progress[object], None, None], work())) as steps:
                for self.latest in steps:
                    if is_stopped():
                        return
        except Stopped:
            return
        except Exception as error:
            self.error = error


class TaskBar(QWidget):
    """Runs one piece of work at a time. It shows nothing when idle, except the last message.
    If it `is_quiet`, it shows only failures."""

    busy_changed = Signal(bool)

    def __init__(self, interval_ms: int = 200, is_quiet: bool = False) -> None:
        super().__init__()
        self._is_quiet = is_quiet
        self.bar, self.cancel_button, self.note = QProgressBar(), QPushButton("Cancel"), Note()
        self.bar.setToolTip("How much of this work is done.")
        self.cancel_button.setToolTip("Stop this work.")
        self._running = row(self.bar, self.cancel_button)
        self._running.hide()
        self.setLayout(column(self._running, self.note))
        self.cancel_button.clicked.connect(self.cancel)
        self._task: _Task | None = None
        self._timer, self._interval_ms = QTimer(self), interval_ms
        self._timer.timeout.connect(self._poll)
        self._on_end: Callable[[], object] = lambda: None
        self._seen: Progress[object] | None = None
        stops = self._stops = [threading.Event()]
        self.destroyed.connect(lambda: stops[0].set())

    @property
    def is_busy(self) -> bool:
        return self._task is not None

    def start(
        self,
        stage: str,
        work: Work[T],
        on_done: Callable[[T], object] = lambda _: None,
        on_step: Callable[[T], object] = lambda _: None,
        on_end: Callable[[], object] = lambda: None,
    ) -> None:
        """Replaces any work under way. `on_end` is called after a failure or a cancel too."""
        self.abandon()
        self._on_done, self._on_step = cast(tuple[Callback, Callback], (on_done, on_step))
        self._on_end = on_end
        self._task, self._seen = _Task(cast(Work[object], work)), None
        self._stops[0] = self._task.stop
        self._pace = Pace()
        self.bar.setRange(0, 0)
        self._shown_since = self._redraw_at = 0.0
        self.note.say("" if self._is_quiet else f"{stage}…")
        self._running.setVisible(not self._is_quiet)
        self._timer.start(self._interval_ms)
        self.busy_changed.emit(True)

    def cancel(self) -> None:
        if self._task:
            self._task.stop.set()
            self.note.say("Stopping…")

    def abandon(self) -> None:
        """Stop the work, and be idle at once. None of its callbacks is called again."""
        if self._task:
            self._task.stop.set()
            self._go_idle("")
            self.busy_changed.emit(False)

    def _go_idle(self, message: str) -> None:
        self._task = None
        self._timer.stop()
        self._running.hide()
        self.note.say(message)

    def fail(self, error: Exception) -> None:
        self.note.say(explain(error), is_error=True)

    def _poll(self) -> None:
        if (task := self._task) is None:
            return
        is_over, step, now = not task.thread.is_alive(), task.latest, time.monotonic()
        is_due = (
            is_over
            or now >= self._redraw_at
            or (step and self._seen and step.stage != self._seen.stage)
        )
        if is_due and step is not None and step is not self._seen and not task.stop.is_set():
            # Redrawing takes cores from the work, so the longer it runs, the rarer that is.
            self._shown_since = self._shown_since or now
            self._redraw_at = now + min(_MAX_SECONDS_BETWEEN_REDRAWS, (now - self._shown_since) / 2)
            self._seen = step
            self._show(step)
            self._on_step(step.result)
        if not is_over or task is not self._task:
            return
        self._go_idle("Cancelled." if task.stop.is_set() else "")
        self._on_end()
        self.busy_changed.emit(False)
        if task.error and not task.stop.is_set():
            self.fail(task.error)
        elif step is not None and not task.stop.is_set():
            self._on_done(step.result)

    def _show(self, step: Progress[object]) -> None:
        self.bar.setRange(0, step.total)
        self.bar.setValue(step.done)
        if not self._is_quiet:
            self.note.say(step.stage + time_left(self._pace.seconds_left(step)))
