"""Small pictures of patches, each of which leads to its place on a slide."""

from collections.abc import Callable, Iterator, Sequence
from html import escape
from typing import NamedTuple

from qtpy.QtCore import QSize, Qt, Signal
from qtpy.QtGui import QIcon
from qtpy.QtWidgets import QListWidget, QListWidgetItem

from stainshift.core.progress import Progress
from stainshift.gui.parts import as_icon, swatch
from stainshift.gui.tasks import TaskBar
from stainshift.slides.geometry import Box
from stainshift.slides.patches import box_picture
from stainshift.slides.pixels import RGB
from stainshift.slides.slide import Slide

SIDE = 66
_STYLE = "QListWidget { font-size: 11px } QListWidget::item { padding: 0; margin: 0 }"


class Pictured(NamedTuple):
    """`slide` is called off the main thread. Without one, there is only the caption."""

    slide: Callable[[], Slide] | None
    box: Box
    caption: str
    tip: str


class PatchGallery(QListWidget):
    """It shows `rows` of pictures, and scrolls to the rest. `chosen` gives an index."""

    chosen = Signal(int)

    def __init__(self, rows: int = 1) -> None:
        super().__init__(styleSheet=_STYLE)
        self.setViewMode(QListWidget.ViewMode.IconMode)
        self.setMovement(QListWidget.Movement.Static)
        self.setResizeMode(QListWidget.ResizeMode.Adjust)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setIconSize(QSize(SIDE, SIDE))
        self.setGridSize(QSize(SIDE + 6, SIDE + 20))
        self.setMinimumHeight(SIDE + 24)
        self.setMaximumHeight(rows * (SIDE + 20) + 4)
        self.setToolTip("Click a picture to go there.")
        self.tasks = TaskBar(interval_ms=20, is_quiet=True)
        self.tasks.setParent(self)
        self.tasks.hide()
        self.currentRowChanged.connect(self._choose)
        self.itemClicked.connect(lambda _: self._choose(self.currentRow()))

    def show_patches(self, patches: Sequence[Pictured]) -> None:
        self.tasks.abandon()
        self.blockSignals(True)
        self.clear()
        self.blockSignals(False)
        self.setVisible(bool(patches))
        for patch in patches:
            item = QListWidgetItem(swatch("#808080", SIDE), patch.caption, self)
            item.setToolTip(f"<p>{escape(patch.tip)}</p>")
            item.setSizeHint(self.gridSize())

        def read() -> Iterator[Progress[dict[int, RGB]]]:
            pictures: dict[int, RGB] = {}
            for index, (slide, box, *_) in enumerate(patches):
                if slide:
                    pictures = pictures | {index: box_picture(slide(), box, 2 * SIDE)}
                    yield Progress("Reading", index, len(patches), pictures)

        if any(patch.slide for patch in patches):
            self.tasks.start("Reading", read, on_step=self._show)

    def _show(self, pictures: dict[int, RGB]) -> None:
        for index, rgb in pictures.items():
            icon = as_icon(rgb)
            icon.addPixmap(icon.pixmap(2 * SIDE), QIcon.Mode.Selected)  # Qt would tint it.
            self.item(index).setIcon(icon)

    def _choose(self, index: int) -> None:
        if index >= 0:
            self.chosen.emit(index)
