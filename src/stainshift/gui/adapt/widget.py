"""Adapt a model to a new lab in the background, and see what has changed."""

from typing import Any

import napari
from qtpy.QtWidgets import QSpinBox

from stainshift.core.errors import OptionError
from stainshift.gui import slide_layers, workarounds
from stainshift.gui.adapt.outcome import Outcome
from stainshift.gui.data_picker import DataPicker
from stainshift.gui.job_panel import JobPanel
from stainshift.gui.model_picker import ModelPicker
from stainshift.gui.output_picker import OutputPicker
from stainshift.gui.parts import Dock, Folded, Note, button, choice, form, optional_number
from stainshift.gui.slide_picker import SlidePicker
from stainshift.jobs.background import command_line, given
from stainshift.methods import ADAPTATIONS
from stainshift.samples.cohort import is_sample, table_with

_PURPOSE = (
    "A copy of the model learns the new lab’s look, without labels. Several slides with varied "
    "tissue work best. Old lab is the data that the model was trained on, if you have it."
)


class AdaptWidget(Dock):
    def __init__(self, napari_viewer: "napari.viewer.Viewer") -> None:
        super().__init__()
        viewer = workarounds.unwrapped(napari_viewer)
        slide_layers.prepare_viewer(viewer)
        self.slides, self.models = SlidePicker(viewer), ModelPicker()
        self.target = DataPicker(
            "The open slide", "Slides or tiles of the new lab. No label is read."
        )
        self.source = DataPicker(
            "Not available", "The labelled data that the model was trained on."
        )
        self.method = choice((title, name) for name, title in ADAPTATIONS.items())
        self.steps: QSpinBox = optional_number("The method’s own", 100_000)
        self.place, self.command = OutputPicker(), Note()
        self.adapt_button, self.hint = button("Adapt", self.adapt), Note()
        self.jobs, self.outcome = JobPanel(["adapt"]), Outcome(viewer, self.slides)
        more = form({"Method": self.method, "Steps": self.steps, "Save as": self.place})
        self.fill(
            *(self.slides, self.models, form({"New lab": self.target, "Old lab": self.source})),
            Folded("More options", more, self.command),
            *(self.adapt_button, self.hint, self.jobs, self.outcome),
        )
        for signal in (
            *(self.slides.changed, self.models.changed, self.target.changed, self.source.changed),
            *(self.method.currentIndexChanged, self.steps.valueChanged),
        ):
            signal.connect(self._follow_choices)
        self.place.changed.connect(self._show_command)
        self.models.tasks.busy_changed.connect(self.adapt_button.setHidden)
        self.jobs.changed.connect(self._follow_job)
        self._follow_choices()
        self._follow_job()

    def offer(self, models: ModelPicker) -> None:
        self.models.take_over(models)
        if self.slides.slide and (not self.target.path or is_sample(self.target.path)):
            self.target.choose(table_with(self.slides.slide.path))

    def arguments(self) -> list[Any]:
        slide = None if self.target.path else self.slides.slide
        if not (target := slide.path if slide else self.target.path):
            raise OptionError("Open a slide of the new lab, or choose its folder.")
        options = {
            "--target": target,
            "--source": self.source.path,
            "--method": self.method.currentData(),
            "--mpp": slide.mpp if slide else self.target.mpp,
            "--source-mpp": self.source.mpp,
            "--steps": self.steps.value(),
            "--out": self.place.path,
        }
        return ["adapt", self.models.chosen, *given(options)]

    def adapt(self) -> None:
        self.jobs.start_new(self.arguments(), self.place.path)
        self._follow_choices()

    def _follow_choices(self, *_: object) -> None:
        self.models.suggest_for(self.slides.slide)
        self.place.offer(f"{self.models.box.currentText()}-adapted")
        self._show_command()

    def _show_command(self, *_: object) -> None:
        try:
            self.command.say(command_line([str(each) for each in self.arguments()]))
            self.adapt_button.setEnabled(True)
            self.hint.say("" if self.jobs.record else _PURPOSE)
        except OptionError as error:
            self.command.say("")
            self.adapt_button.setEnabled(False)
            self.hint.say(str(error))

    def _follow_job(self) -> None:
        record = self.jobs.record
        self._show_command()
        self.outcome.show_job(record if record and record.state == "done" else None)
