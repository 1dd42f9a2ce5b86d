"""Choosing how a slide's usable tissue is found."""

from collections.abc import Callable
from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QWidget

from stainshift.data.masks import SUFFIXES, read_mask
from stainshift.gui.parts import choice, column
from stainshift.slides.quality import QualityControl
from stainshift.slides.slide import Slide

_AUTOMATIC, _OFF, _BROWSE, _OWN = range(4)


class QualityPicker(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._path: Path | None = None
        self._slide_path: Path | None = None
        self._chosen = _AUTOMATIC
        self.box = choice(
            [
                ("Skip pen, folds and blur", _AUTOMATIC),
                ("Off: score all tissue", _OFF),
                ("My own mask or outlines…", _BROWSE),
            ],
            "A mask is an image of the whole slide, at any size, that is black where nothing is to "
            "be scored. Outlines come from QuPath, ASAP or ImageScope.",
        )
        self.setLayout(column(self.box))
        self.box.currentIndexChanged.connect(self._follow_choice)

    def use(self, path: Path) -> None:
        self._forget_mask()
        self._path = path
        self.box.addItem(path.name, _OWN)
        self.box.setCurrentIndex(_OWN)

    def follow(self, slide: Slide | None) -> None:
        """A mask belongs to one slide."""
        if (path := slide.path if slide else None) != self._slide_path:
            self._slide_path = path
            self._forget_mask()

    def _forget_mask(self) -> None:
        if self._chosen == _OWN:
            self.box.setCurrentIndex(_AUTOMATIC)
        self.box.removeItem(_OWN)

    def loader(self, slide: Slide) -> Callable[[], QualityControl]:
        """The choice as it is now, to be read off the main thread."""
        path, enabled = self._path if self._chosen == _OWN else None, self._chosen != _OFF
        return lambda: QualityControl(enabled, read_mask(path, slide) if path else None)

    def _follow_choice(self, index: int) -> None:
        if index != _BROWSE:
            self._chosen = index
            return
        self.box.setCurrentIndex(self._chosen)
        kinds = f"Masks and outlines ({' '.join(f'*{suffix}' for suffix in SUFFIXES)})"
        if name := QFileDialog.getOpenFileName(self, "Mask or outlines", "", kinds)[0]:
            self.use(Path(name))
