"""Train a classifier or a HistAuGAN in the background, on a cohort or on what is drawn here."""

from contextlib import suppress
from pathlib import Path

import napari
from qtpy.QtWidgets import QLineEdit

from stainshift.compare.panes import GAN_MIX
from stainshift.core.errors import ModelError, OptionError, StainShiftError
from stainshift.gui import slide_layers, workarounds
from stainshift.gui.data_picker import DataPicker
from stainshift.gui.encoder_picker import EncoderPicker
from stainshift.gui.handover import open_widget
from stainshift.gui.job_panel import JobPanel
from stainshift.gui.output_picker import OutputPicker, unused
from stainshift.gui.parts import Dock, Folded, Note, button, choice, form, row
from stainshift.gui.slide_picker import SlidePicker
from stainshift.gui.spec_form import SpecForm
from stainshift.gui.tasks import explain
from stainshift.models.catalogue import find_classifier
from stainshift.training.held_out import held_out_lines
from stainshift.training.spec import NETWORK_OPTIONS, GanSpec, TrainSpec


class TrainWidget(Dock):
    def __init__(self, napari_viewer: "napari.viewer.Viewer") -> None:
        super().__init__()
        self._viewer = viewer = workarounds.unwrapped(napari_viewer)
        slide_layers.prepare_viewer(viewer)
        self._drawn: Path | None = None
        self.slides, self.note = SlidePicker(viewer), Note()
        self.hint = Note("Choose labelled data, such as a folder of tiles per class, or draw.")
        self.data = DataPicker("Choose…", "A sub-folder for each class, or a table.")
        self.kind = choice([("Classifier", TrainSpec.command), ("HistAuGAN", GanSpec.command)])
        shared = "data", "out"
        self.classifier, self.gan = SpecForm(TrainSpec, shared), SpecForm(GanSpec, shared)
        self.encoders, self.outcome = self.classifier.picker("encoder", EncoderPicker), Note()
        self.new_class = QLineEdit()
        self.new_class.setPlaceholderText("Name of a class")
        self.output, self.jobs = OutputPicker(), JobPanel([TrainSpec.command, GanSpec.command])
        self.train_button = button("Train", self.train)
        self.use_button = button("Next: use it", self._use)
        self.more = Folded(
            "More options", form({"Save as": self.output}), self.classifier.more, self.gan.more
        )
        self.fill(
            *(form({"Data": self.data, "Train a": self.kind}), self.classifier.main, self.gan.main),
            Folded(
                "Draw the classes here",
                *(self.slides, row(self.new_class, button("Draw", self.draw))),
                button("Add this slide’s outlines to the data", self.keep_outlines),
            ),
            *(self.more, self.note, self.train_button, self.hint, self.jobs),
            *(self.outcome, self.use_button),
        )
        self.kind.currentIndexChanged.connect(self._follow_choices)
        self.data.changed.connect(self._follow_choices)
        self.encoders.changed.connect(self._follow_choices)
        self.jobs.changed.connect(self._follow_choices)
        self._follow_choices()

    @property
    def form(self) -> SpecForm[TrainSpec] | SpecForm[GanSpec]:
        return self.gan if self.kind.currentData() == GanSpec.command else self.classifier

    def spec(self) -> TrainSpec | GanSpec:
        return self.form.spec(data=self.data.path, mpp=self.data.mpp, out=self.output.path)

    def train(self) -> None:
        self.jobs.start_new(self.spec)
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
        if self.jobs.record.kind != GanSpec.command:
            open_widget(self._viewer, "Heatmap").models.choose(self.jobs.record.out)
            return
        controls = open_widget(self._viewer, "Compare stains").controls
        controls.ticks[GAN_MIX].setChecked(True)
        controls.gan.choose(self.jobs.record.out)

    def _follow_choices(self, *_: object) -> None:
        record = self.jobs.record
        self.output.offer("model")
        self.train_button.setEnabled(self.data.path is not None)
        self.hint.setVisible(self.data.path is None)
        self.use_button.setVisible(bool(record and record.state == "done"))
        self.outcome.say(_held_out(record.out) if record and record.state == "done" else "")
        self.classifier.hide(NETWORK_OPTIONS if self.encoders.value else ["features"])
        for each in (self.classifier, self.gan):
            each.main.setVisible(each is self.form)
            each.more.setVisible(each is self.form)


def _held_out(model: Path) -> str:
    with suppress(ModelError):  # It is a HistAuGAN, or has been moved.
        return " ".join(held_out_lines(find_classifier(model)[1]))
    return ""
