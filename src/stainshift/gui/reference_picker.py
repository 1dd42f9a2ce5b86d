"""Choosing the stain to aim at."""

from collections.abc import Callable, Sequence
from pathlib import Path

from napari import Viewer
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QFileDialog, QMenu, QPushButton, QWidget

from stainshift.compare.targets import Target
from stainshift.core.bundled import bundled_classifiers, bundled_profiles
from stainshift.core.errors import StainError, StainShiftError
from stainshift.gui.current_slide import CurrentSlide
from stainshift.gui.parts import choice, column, row
from stainshift.gui.tasks import TaskBar, single_step
from stainshift.models.references import save_profile, stain_profile
from stainshift.stains.profile import StainProfile


class ReferencePicker(QWidget):
    changed = Signal()

    def __init__(self, viewer: Viewer, first: str) -> None:
        super().__init__()
        self._current = CurrentSlide.of(viewer)
        self._targets: list[Target] = []
        self.box = choice(tip="The lab whose stain the slide is given.")
        self.tasks = TaskBar(interval_ms=20)
        for name in bundled_profiles():
            self._list(Target.of(name), "a Camelyon17 hospital")
        for name in bundled_classifiers():
            self._list(Target.of(name), "its training slides")
        self.select_domain(first)
        other = QPushButton("Other", toolTip="Take the stain from a slide or picture of your own.")
        other.setMenu(menu := QMenu(other))
        menu.addAction("A slide, image or saved profile…", self._browse_file)
        menu.addAction("A folder of images, or a model…", self._browse_folder)
        menu.addAction("This slide", lambda: self.use_slide(drawn=False))
        menu.addAction("My outlines on this slide", lambda: self.use_slide(drawn=True))
        menu.addSeparator()
        menu.addAction("Save this stain as a profile…", self._browse_save)
        self.setLayout(column(row(self.box, other), self.tasks))
        self.box.currentIndexChanged.connect(self._announce)

    @property
    def target(self) -> Target:
        return self._targets[self.box.currentIndex()]

    @property
    def value(self) -> StainProfile:
        if self.target.reference is None:
            raise StainError("A HistAuGAN’s lab has no stain profile. Choose a slide of that lab.")
        return stain_profile(self.target.reference)

    def select_domain(self, name: str) -> None:
        self.box.setCurrentIndex([target.domain for target in self._targets].index(name))

    def offer_domains(self, domains: Sequence[str]) -> None:
        listed = [target.domain for target in self._targets]
        for name in (each for each in domains if each not in listed):
            self._list(Target(name, domain=name), "a lab of the HistAuGAN")

    def use(self, target: Target) -> None:
        self._list(target)
        self.box.setCurrentIndex(self.box.count() - 1)

    def use_path(self, path: Path) -> None:
        self._fit(lambda: Target.of(path))

    def use_slide(self, drawn: bool) -> None:
        if (slide := self._current.slide) is None:
            self.tasks.note.say("Open a slide first.")
            return
        try:
            area = self._current.drawn_area() if drawn else None
        except StainShiftError:
            self._current.draw()
            self.tasks.note.say("Outline a region on the slide, then choose this again.")
            return
        self._fit(lambda: Target.of(slide, area))

    def _fit(self, find: Callable[[], Target]) -> None:
        def fit() -> Target:
            target = find()
            assert target.reference
            stain_profile(target.reference)  # A reference that will not do fails here, not later.
            return target

        self.tasks.start("Measuring its stain", single_step("Measuring", fit), self.use)

    def _list(self, target: Target, remark: str = "") -> None:
        self._targets.append(target)
        self.box.addItem(f"{target.name} ({remark})" if remark else target.name)

    def _announce(self, *_: object) -> None:
        self.changed.emit()

    def _browse_file(self) -> None:
        if name := QFileDialog.getOpenFileName(self, "A slide, image, table or stain profile")[0]:
            self.use_path(Path(name))

    def _browse_folder(self) -> None:
        if name := QFileDialog.getExistingDirectory(self, "A folder of images, or a model"):
            self.use_path(Path(name))

    def _browse_save(self) -> None:
        kinds = "Stain profile (*.json)"
        if name := QFileDialog.getSaveFileName(self, "Save", "stain.json", kinds)[0]:
            try:
                save_profile(self.value, name, overwrite=True)  # The dialog has asked.
            except StainShiftError as error:
                self.tasks.fail(error)
