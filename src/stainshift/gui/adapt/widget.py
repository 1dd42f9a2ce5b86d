"""Adapt a model to a new lab in the background, and see what has changed."""

import napari

from stainshift.adaptation.spec import AdaptSpec
from stainshift.core.errors import OptionError
from stainshift.gui import slide_layers, workarounds
from stainshift.gui.adapt.labelling import Labelling
from stainshift.gui.adapt.outcome import Outcome
from stainshift.gui.data_picker import DataPicker
from stainshift.gui.job_panel import JobPanel
from stainshift.gui.model_picker import ModelPicker
from stainshift.gui.output_picker import OutputPicker
from stainshift.gui.parts import Dock, Folded, Note, button
from stainshift.gui.slide_picker import SlidePicker
from stainshift.gui.spec_form import SpecForm
from stainshift.gui.tasks import explain
from stainshift.jobs.records import command_of
from stainshift.samples.cohort import is_sample, table_with

_PURPOSE = (
    "A copy of the model learns the new lab’s look. It needs no labels. Several slides with varied "
    "tissue work best. Old lab is the data that the model was trained on, if you have it."
)


class AdaptWidget(Dock):
    def __init__(self, napari_viewer: "napari.viewer.Viewer") -> None:
        super().__init__()
        viewer = workarounds.unwrapped(napari_viewer)
        slide_layers.prepare_viewer(viewer)
        self.slides, self.form = SlidePicker(viewer), SpecForm(AdaptSpec)
        self.models = self.form.picker("model", ModelPicker)
        self.target = self.form.picker("target", DataPicker)
        self.output, self.command = self.form.picker("out", OutputPicker), Note()
        self.adapt_button, self.hint = button("Adapt", self.adapt), Note()
        self.jobs, self.outcome = JobPanel([AdaptSpec.command]), Outcome(viewer, self.slides)
        self.labelling = Labelling(self._to_teach)
        self.more = Folded("More options", self.form.more, self.command)
        self.fill(
            *(self.slides, self.form.main, self.more),
            *(self.adapt_button, self.hint, self.jobs, self.outcome, self.labelling),
        )
        for signal in (self.slides.changed, self.models.changed):
            signal.connect(self._follow_choices)
        self.form.changed.connect(self._show_command)
        self.models.tasks.busy_changed.connect(self.adapt_button.setHidden)
        self.labelling.requested.connect(lambda spec: self.jobs.start_new(lambda: spec))
        self.jobs.changed.connect(self._follow_job)
        self._follow_choices()
        self._follow_job()

    def offer(self, models: ModelPicker) -> None:
        self.models.take_over(models)
        if self.slides.slide and (not self.target.path or is_sample(self.target.path)):
            self.target.choose(table_with(self.slides.slide.path))

    def spec(self) -> AdaptSpec:
        if self.target.path:
            return self.form.spec()
        if not (slide := self.slides.slide):
            raise OptionError("Open a slide of the new lab, or choose its folder.")
        return self.form.spec(target=slide.path, mpp=slide.mpp)

    def adapt(self) -> None:
        self.jobs.start_new(self.spec)
        self._follow_choices()

    def _to_teach(self) -> AdaptSpec:
        """Patches are best chosen by a model that already knows the lab's look."""
        if self.jobs.record and self.jobs.record.is_active:
            raise OptionError("The model is still being adapted.")
        return self.outcome.next_spec or self.spec()

    def _follow_choices(self, *_: object) -> None:
        self.models.suggest_for(self.slides.slide)
        self.output.offer(f"{self.models.box.currentText()}-adapted")
        self._show_command()

    def _show_command(self, *_: object) -> None:
        try:
            self.command.say(command_of(self.spec()))
            self.adapt_button.setEnabled(True)
            self.hint.say("" if self.jobs.record else _PURPOSE)
        except OptionError as error:
            self.command.say("")
            self.adapt_button.setEnabled(False)
            self.hint.say(explain(error))
        self.labelling.refresh()

    def _follow_job(self) -> None:
        record = self.jobs.record
        self.outcome.show_job(record if record and record.state == "done" else None)
        self._show_command()
