"""The Paint widget's gallery: the patches to label next, or those like the one that was clicked."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from stainshift.core.progress import Progress
from stainshift.data.loading import load_data
from stainshift.gui.data_picker import DataPicker
from stainshift.gui.gallery import PatchGallery, Pictured
from stainshift.gui.parts import Note, column, form
from stainshift.gui.tasks import TaskBar
from stainshift.slides.formats import open_slide
from stainshift.slides.geometry import Box
from stainshift.slides.slide import Slide, slide_stem

if TYPE_CHECKING:
    from stainshift.inference.neighbours import Neighbour, PatchIndex
    from stainshift.inference.slide_features import SlideFeatures

_NEIGHBOURS = 24

Spot = tuple[Path, float | None, Box]  # a slide, its resolution, and a patch on it


class Patches(QWidget):
    chosen = Signal(object)  # a Spot

    def __init__(self) -> None:
        super().__init__()
        self.among = DataPicker(
            "This slide", "Other slides are searched once they have been read, under More options."
        )
        self._among_row = form({"Search in": self.among})
        self.title, self.gallery, self.tasks = Note(), PatchGallery(rows=4), TaskBar(interval_ms=20)
        layout = column(self._among_row, self.tasks, self.title, self.gallery)
        self.setLayout(layout)
        self._spots: list[Spot] = []
        self._suggested: tuple[Slide | None, list[Box]] = None, []
        self._cohort: tuple[object, PatchIndex] | None = None
        self._is_searching = True
        self.gallery.chosen.connect(lambda index: self.chosen.emit(self._spots[index]))
        self.among.changed.connect(self.forget_cohort)
        self.switch(is_searching=False)

    def forget_cohort(self) -> None:
        self._cohort = None

    def switch(self, is_searching: bool) -> None:
        if is_searching != self._is_searching:
            self._is_searching = is_searching
            self._among_row.setVisible(is_searching)
            self.tasks.abandon()
            self.tasks.note.say("")
            self._show("Click a patch on the slide to see others like it.", [], [])
            self.suggest(*self._suggested)

    def suggest(self, slide: Slide | None, boxes: list[Box]) -> None:
        self._suggested = slide, boxes
        if not self._is_searching:
            spots: list[Spot] = [(slide.path, slide.mpp, box) for box in boxes if slide]
            tip = "The model is unsure here. Click to go there, and paint it."
            pictures = [
                Pictured(lambda: slide, box, str(n), tip) for n, box in enumerate(boxes, 1) if slide
            ]
            self._show("Painting these would help most:" * bool(spots), spots, pictures)

    def search(self, features: "SlideFeatures", x: float, y: float) -> None:
        data, mpp, key = self.among.path, self.among.mpp, (features.encoder, self.among.path)

        def work() -> Iterator[Progress[tuple[list["Neighbour"], int]]]:
            from stainshift.inference.neighbours import PatchIndex

            if (cohort := self._cohort) is None or cohort[0] != key:
                items = load_data(data, mpp) if data else []
                for step in PatchIndex.over(items, features.encoder, features.encoding):
                    yield Progress(step.stage, step.done, step.total, ([], 0))
                cohort = self._cohort = key, step.result
            index = cohort[1].including(features)
            found = index.like(features, x, y, _NEIGHBOURS)
            yield Progress("Searching", 0, 0, (found, len(index.skipped)))

        self.tasks.start("Searching", work, lambda found: self._show_found(features.slide, *found))

    def _show_found(self, slide: Slide, found: "list[Neighbour]", skipped: int) -> None:
        pictures = [
            Pictured(
                (lambda: slide) if path == slide.path else partial(open_slide, path, mpp),
                box,
                slide_stem(path) if self.among.path else str(number),
                f"{slide_stem(path)}, x = {box.x}, y = {box.y}. Similarity {similarity:.2f}.",
            )
            for number, (path, mpp, box, similarity) in enumerate(found, 1)
        ]
        title = "Most like that patch (click to go there):"
        if skipped:
            title = f"{skipped} slides were left out: read them first, under More options. {title}"
        self._show(title, [each[:3] for each in found], pictures)

    def _show(self, title: str, spots: list[Spot], pictures: list[Pictured]) -> None:
        self.title.say(title)
        if spots != self._spots or not spots:
            self._spots = spots
            self.gallery.show_patches(pictures)
