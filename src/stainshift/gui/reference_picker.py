"""Choosing a stain reference."""

from collections.abc import Callable
from pathlib import Path

from napari import Viewer
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QFileDialog, QMenu, QPushButton, QWidget

from stainshift.core.bundled import bundled_classifiers, bundled_profiles
from stainshift.core.errors import StainShiftError
from stainshift.gui import slide_layers
from stainshift.gui.parts import choice, column, row
from stainshift.gui.slide_picker import SlidePicker
from stainshift.gui.tasks import TaskBar, single_step
from stainshift.models.references import save_profile, stain_profile
from stainshift.stains.profile import StainProfile


class ReferencePicker(QWidget):
    changed = Signal()
    drawing_wanted = Signal()

    def __init__(self, viewer: Viewer, slides: SlidePicker, first: str) -> None:
        super().__init__()
        self._viewer, self._slides = viewer, slides
        self._profiles: list[StainProfile] = []
        self.box, self.tasks = choice(), TaskBar(interval_ms=20)
        for name in bundled_profiles():
            self._list(f"{name} (Camelyon17)", stain_profile(name))
        for name in bundled_classifiers():
            self._list(f"{name} (its training data)", stain_profile(name))
        self.box.setCurrentIndex(list(bundled_profiles()).index(first))
        other = QPushButton("Other")
        other.setMenu(menu := QMenu(other))
        menu.addAction("A slide, image or saved profile…", self._browse_file)
        menu.addAction("A folder of images, or a model…", self._browse_folder)
        menu.addAction("This slide", lambda: self.use_slide(drawn=False))
        menu.addAction("A region drawn on this slide", lambda: self.use_slide(drawn=True))
        menu.addSeparator()
        menu.addAction("Save this reference as a profile…", self._browse_save)
        self.setLayout(column(row(self.box, other), self.tasks))
        self.box.currentIndexChanged.connect(self._announce)

    @property
    def profile(self) -> StainProfile:
        return self._profiles[self.box.currentIndex()]

    value = profile

    @property
    def name(self) -> str:
        return str(self.box.currentText())

    def use_path(self, path: Path) -> None:
        self._fit(path.name, lambda: stain_profile(path))

    def use_slide(self, drawn: bool) -> None:
        if (slide := self._slides.slide) is None:
            self.tasks.note.say("Open a slide first.")
            return
        if drawn:
            self.drawing_wanted.emit()
        try:
            area = slide_layers.drawn_area(self._viewer, self._slides.layer) if drawn else None
        except StainShiftError:
            slide_layers.start_drawing(self._viewer, self._slides.layer)
            self.tasks.note.say("Outline a region on the slide, then choose this again.")
            return
        self._fit(
            f"Region of {slide.name}" if drawn else slide.name, lambda: stain_profile(slide, area)
        )

    def _fit(self, name: str, fit: Callable[[], StainProfile]) -> None:
        def select(profile: StainProfile) -> None:
            self._list(name, profile)
            self.box.setCurrentIndex(self.box.count() - 1)

        self.tasks.start("Measuring its stain", single_step("Measuring", fit), select)

    def _list(self, name: str, profile: StainProfile) -> None:
        self._profiles.append(profile)
        self.box.addItem(name)

    def _announce(self, *_: object) -> None:
        self.changed.emit()

    def _browse_file(self) -> None:
        if name := QFileDialog.getOpenFileName(self, "A slide, image, table or stain profile")[0]:
            self.use_path(Path(name))

    def _browse_folder(self) -> None:
        if name := QFileDialog.getExistingDirectory(self, "A folder of images, or a model"):
            self.use_path(Path(name))

    def _browse_save(self) -> None:
        if name := QFileDialog.getSaveFileName(
            self, "Save", "stain.json", "Stain profile (*.json)"
        )[0]:
            try:
                save_profile(self.profile, name, overwrite=True)  # The dialog has asked.
            except StainShiftError as error:
                self.tasks.fail(error)
