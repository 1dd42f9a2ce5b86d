"""How many patches each class has, counted beside the window before a run starts."""

from collections.abc import Callable

from qtpy.QtCore import QTimer, Signal
from qtpy.QtGui import QHideEvent, QShowEvent
from qtpy.QtWidgets import QWidget

from stainshift.core.errors import StainShiftError
from stainshift.gui.parts import ColourKey, Note, column
from stainshift.gui.tasks import TaskBar, Work
from stainshift.heatmaps.palette import class_colours

Counts = dict[str, int]
_SETTLE_MS = 250


class PatchCounts(QWidget):
    """`prepare` gives a title and the work of counting, or None. It counts only while shown."""

    counted = Signal()

    def __init__(self, prepare: Callable[[], tuple[str, Work[Counts]] | None]) -> None:
        super().__init__()
        self._prepare, self._is_stale = prepare, True
        self.counts: Counts | None = None
        self.title, self.key = Note(), ColourKey()
        self.tasks = TaskBar(is_quiet=True)
        self.setLayout(column(self.title, self.key, self.tasks))
        self._timer = QTimer(self, interval=_SETTLE_MS, singleShot=True)
        self._timer.timeout.connect(self._count)

    def recount(self, *_: object) -> None:
        self.tasks.abandon()
        self.counts, self._is_stale = None, True
        for note in (self.title, self.key, self.tasks.note):
            note.say("")
        if self.isVisible():
            self._timer.start()
        self.counted.emit()

    def showEvent(self, _: QShowEvent) -> None:
        if self._is_stale:
            self._timer.start()

    def hideEvent(self, _: QHideEvent) -> None:
        self._timer.stop()
        if self.tasks.is_busy:
            self.recount()

    def _count(self) -> None:
        self._is_stale = False
        try:
            if (prepared := self._prepare()) is None:
                return
        except StainShiftError as error:
            self.tasks.fail(error)
            return
        title, work = prepared

        def finish(counts: Counts) -> None:
            self.counts = counts
            self.title.say(title)
            self.counted.emit()

        self.title.say("Counting the patches of each class…")
        self.tasks.start("Counting", work, finish, self._show, lambda: self.title.say(""))

    def _show(self, counts: Counts) -> None:
        names = sorted(counts)
        colours = zip(names, class_colours(names), strict=True)
        self.key.show_colours(
            {f"{name}\N{NBSP}{counts[name]:,}": colour for name, colour in colours}
        )
