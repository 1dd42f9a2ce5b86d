"""The form that makes a study of either kind."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QCheckBox, QFileDialog, QSpinBox, QWidget

from stainshift.core.bundled import DEFAULT_GAN
from stainshift.core.errors import OptionError, StainShiftError
from stainshift.core.progress import Progress
from stainshift.data.items import Item
from stainshift.data.loading import load_data
from stainshift.gui import slide_layers
from stainshift.gui.data_picker import DataPicker
from stainshift.gui.model_picker import ModelPicker
from stainshift.gui.output_picker import OutputPicker, unused
from stainshift.gui.parts import (
    Folded,
    button,
    choice,
    column,
    form,
    grid,
    ignoring_wheel,
    row,
    stack,
)
from stainshift.gui.reference_picker import ReferencePicker
from stainshift.gui.slide_picker import SlidePicker
from stainshift.gui.tasks import TaskBar, Work
from stainshift.methods import NORMALISERS
from stainshift.review.study import MAX_CASES, Study

_METHODS = {n: NORMALISERS[n] for n in ("macenko", "spcn", "reinhard")} | {"histaugan": "HistAuGAN"}


class NewStudy(QWidget):
    made = Signal(object, object)  # the study's folder, and its key

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self._viewer, self.slides = viewer, SlidePicker(viewer)
        self.outlined = QCheckBox("Only inside the slides’ annotations")
        self.kind = choice(
            [("Did the structure survive?", "similarity"), ("Which model is better?", "audit")]
        )
        self.data, self.place = DataPicker("The open slide"), OutputPicker()
        self.methods = {name: QCheckBox(title) for name, title in _METHODS.items()}
        self.methods["macenko"].setChecked(True)
        self.methods["histaugan"].setChecked(True)
        self.reference = ReferencePicker(viewer, self.slides, "centre-0")
        self.gan = choice([(DEFAULT_GAN, DEFAULT_GAN)])
        gans = row(self.gan, button("…", self._browse_gan, "Choose a HistAuGAN’s folder"))
        self.drawn = QCheckBox("Only where I have drawn")
        self.tiles = ignoring_wheel(QSpinBox)(minimum=1, maximum=MAX_CASES // 8, value=20)
        self.side = ignoring_wheel(QSpinBox)(minimum=64, maximum=1024, singleStep=64, suffix=" px")
        self.side.setValue(512)
        self.patches = ignoring_wheel(QSpinBox)(minimum=10, maximum=MAX_CASES)
        self.patches.setValue(100)
        self.model, self.against = ModelPicker(), ModelPicker("Against")
        self.tasks, self.make_button = TaskBar(), button("Make the study", self.make)
        sizes = {"Tiles": self.tiles, "Side": self.side}
        self._forms = {
            "similarity": stack(
                grid(list(self.methods.values()), 2),
                form({"Reference": self.reference, "HistAuGAN": gans} | sizes),
                self.drawn,
                self.outlined,
            ),
            "audit": stack(
                *(self.model, self.against, form({"Patches": self.patches})),
                Folded(
                    "More options", form({"Model": self.model.trust, "Against": self.against.trust})
                ),
            ),
        }
        self.setLayout(
            column(
                *(form({"Question": self.kind, "Data": self.data}), self.slides),
                *(*self._forms.values(), form({"Save as": self.place})),
                *(self.make_button, self.tasks),
            )
        )
        self.kind.currentIndexChanged.connect(self._follow_choices)
        self.data.changed.connect(self._follow_choices)
        self.drawn.toggled.connect(self._offer_drawing)
        self.tasks.busy_changed.connect(self.make_button.setHidden)
        self._follow_choices()

    def make(self) -> None:
        out, is_audit = self.place.path, self.kind.currentData() == "audit"
        key = unused(f"{out.name}-key", ".json", out.parent)
        try:
            work = (self._audit if is_audit else self._similarity)(self._chosen_data(), out, key)
        except StainShiftError as error:
            self.tasks.fail(error)
            return

        def announce(_: object) -> None:
            self.place.offer("study")
            self.made.emit(out, key)

        self.tasks.start("Preparing", work, announce)

    def _chosen_data(self) -> Path | list[Item]:
        if self.data.path:
            return self.data.path
        if (slide := self.slides.slide) is None:
            raise OptionError("Open a slide, or choose the data.")
        return [Item(slide.path, mpp=slide.mpp)]

    def _similarity(self, data: Any, out: Path, key: Path) -> Work[Study | None]:
        is_drawn = self.drawn.isChecked() and not self.data.path
        mpp = self.data.mpp
        chosen: dict[str, Any] = {
            "methods": [name for name, tick in self.methods.items() if tick.isChecked()],
            "reference": self.reference.profile,
            "gan": self.gan.currentData(),
            "tiles": self.tiles.value(),
            "side": self.side.value(),
            "outlined": self.outlined.isChecked() and bool(self.data.path),
            "area": slide_layers.drawn_area(self._viewer, self.slides.layer) if is_drawn else None,
        }

        def work() -> Iterator[Progress[Study | None]]:
            from stainshift.review.similarity import ReviewSettings, iter_new_review

            yield from iter_new_review(load_data(data, mpp), out, key, ReviewSettings(**chosen))

        return work

    def _audit(self, data: Any, out: Path, key: Path) -> Work[Study | None]:
        if self.model.chosen == self.against.chosen:
            raise OptionError("Choose two different models.")
        loaders, count = (self.model.loader(), self.against.loader()), self.patches.value()
        mpp = self.data.mpp

        def work() -> Iterator[Progress[Study | None]]:
            from stainshift.review.audit import iter_new_audit

            items = load_data(data, mpp)
            yield from iter_new_audit(items, [load() for load in loaders], out, key, count)

        return work

    def _browse_gan(self) -> None:
        if name := QFileDialog.getExistingDirectory(self, "A HistAuGAN’s folder"):
            self.gan.addItem(Path(name).name, name)
            self.gan.setCurrentIndex(self.gan.count() - 1)

    def _follow_choices(self, *_: object) -> None:
        for kind, part in self._forms.items():
            part.setVisible(kind == self.kind.currentData())
        for part in (self.slides, self.drawn):
            part.setVisible(self.data.path is None)
        self.outlined.setVisible(self.data.path is not None)
        self.place.offer("study")

    def _offer_drawing(self, is_wanted: bool) -> None:
        if is_wanted and self.slides.layer is not None:
            slide_layers.start_drawing(self._viewer, self.slides.layer)
            self.tasks.note.say("Outline one or more areas on the slide.")
