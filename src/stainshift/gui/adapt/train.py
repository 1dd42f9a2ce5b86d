"""Train a classifier or a HistAuGAN in the background, on a cohort or on what is drawn here."""

from pathlib import Path
from typing import Any

import napari
from qtpy.QtWidgets import QCheckBox, QLineEdit

from stainshift.compare.panes import GAN_MIX
from stainshift.core.errors import OptionError, StainShiftError
from stainshift.gui import slide_layers, workarounds
from stainshift.gui.data_picker import DataPicker
from stainshift.gui.handover import open_widget
from stainshift.gui.job_panel import JobPanel
from stainshift.gui.output_picker import OutputPicker, unused
from stainshift.gui.parts import Dock, Folded, Note, button, choice, form, optional_number, row
from stainshift.gui.slide_picker import SlidePicker
from stainshift.gui.tasks import explain
from stainshift.jobs.background import given
from stainshift.methods import AUGMENTATIONS

GAN = "train-gan"


class TrainWidget(Dock):
    def __init__(self, napari_viewer: "napari.viewer.Viewer") -> None:
        super().__init__()
        self._viewer = viewer = workarounds.unwrapped(napari_viewer)
        slide_layers.prepare_viewer(viewer)
        self._drawn: Path | None = None
        self.slides, self.note = SlidePicker(viewer), Note()
        self.hint = Note("Choose labelled data, such as a folder of tiles per class, or draw.")
        self.data = DataPicker("Choose…", "A sub-folder for each class, or a table.")
        self.recipe = choice(
            [
                ("Classifier", "default"),
                ("Classifier as in Ren et al.", "ren"),
                ("Classifier as in Wagner et al.", "wagner"),
                ("HistAuGAN", GAN),
            ]
        )
        self.new_class, self.positive = QLineEdit(), QLineEdit()
        self.new_class.setPlaceholderText("Name of a class")
        self.positive.setPlaceholderText("None")
        self.positive.setToolTip("One class against all the rest, outlined or not.")
        self.augment = choice(
            [("The recipe’s own", None), *((t, n) for n, t in AUGMENTATIONS.items())]
        )
        self.steps, self.patch = (optional_number("The recipe’s own", n) for n in (10**6, 8192))
        self.pretrained = QCheckBox("Download starting weights")
        self.pretrained.setChecked(True)
        self.place, self.jobs = OutputPicker(), JobPanel(["train", GAN])
        self.train_button = button("Train", self.train)
        self.use_button = button("Next: use it", self._use)
        options = {"Positive": self.positive, "Augment": self.augment, "Patch (px)": self.patch}
        self.fill(
            form({"Data": self.data, "Train a": self.recipe}),
            Folded(
                "Draw the classes here",
                *(self.slides, row(self.new_class, button("Draw", self.draw))),
                button("Add this slide’s outlines to the data", self.keep_outlines),
            ),
            Folded(
                "More options",
                form(options | {"Steps": self.steps, "Save as": self.place}),
                self.pretrained,
            ),
            *(self.note, self.train_button, self.hint, self.jobs, self.use_button),
        )
        self.recipe.currentIndexChanged.connect(self._follow_choices)
        self.data.changed.connect(self._follow_choices)
        self.jobs.changed.connect(self._follow_choices)
        self._follow_choices()

    def arguments(self) -> list[Any]:
        recipe = self.recipe.currentData()
        options = {"--steps": self.steps.value(), "--mpp": self.data.mpp, "--out": self.place.path}
        if recipe != GAN:
            options |= {
                "--recipe": recipe,
                "--positive": self.positive.text().strip(),
                "--augment": self.augment.currentData(),
                "--no-pretrained": not self.pretrained.isChecked(),
                "--patch-size": self.patch.value(),
            }
        return [GAN if recipe == GAN else "train", self.data.path, *given(options)]

    def train(self) -> None:
        self.jobs.start_new(self.arguments(), self.place.path)
        self._follow_choices()

    def draw(self) -> None:
        """Each class is a shapes layer of its name."""
        if self.slides.layer is None or not (name := self.new_class.text().strip()):
            self.note.say("Open a slide, and name the class to draw.")
            return
        slide_layers.start_drawing(self._viewer, self.slides.layer, name)
        self.note.say(
            f"Outline {name} on the slide. A smaller outline cuts a hole in a larger one."
        )

    def keep_outlines(self) -> None:
        """The layers are then hidden, so that the next slide does not get them too."""
        from stainshift.data.drawn import add_outlines

        try:
            if (slide := self.slides.slide) is None:
                raise OptionError("Open a slide first.")
            areas = slide_layers.drawn_areas(self._viewer, self.slides.layer)
            self._drawn = self._drawn or unused("drawn")
            table = add_outlines(self._drawn, slide, areas)
        except StainShiftError as error:
            self.note.say(explain(error), is_error=True)
            return
        for layer in slide_layers.shown_shapes(self._viewer):
            layer.visible = False
        self.data.choose(table)
        self.note.say(f"Added {', '.join(areas)} of {slide.name} to {table}")

    def _use(self) -> None:
        assert self.jobs.record
        if self.jobs.record.arguments[0] != GAN:
            open_widget(self._viewer, "Heatmap").models.choose(self.jobs.record.out)
            return
        controls = open_widget(self._viewer, "Compare stains").controls
        controls.ticks[GAN_MIX].setChecked(True)
        controls.gan.choose(self.jobs.record.out)

    def _follow_choices(self, *_: object) -> None:
        record = self.jobs.record
        self.place.offer("model")
        self.train_button.setEnabled(self.data.path is not None)
        self.hint.setVisible(self.data.path is None)
        self.use_button.setVisible(bool(record and record.state == "done"))
        for part in (self.positive, self.augment, self.patch, self.pretrained):
            part.setEnabled(self.recipe.currentData() != GAN)
