"""Adapt a model to a new lab in the background, and see what has changed."""

from collections.abc import Iterator
from pathlib import Path

import napari

from stainshift.adaptation.spec import AdaptSpec
from stainshift.core.errors import OptionError
from stainshift.core.progress import Progress
from stainshift.gui.adapt.counts import Counts, PatchCounts
from stainshift.gui.adapt.labelling import Labelling
from stainshift.gui.adapt.outcome import Outcome
from stainshift.gui.current_slide import CurrentSlide
from stainshift.gui.data_picker import DataPicker
from stainshift.gui.job_panel import JobPanel
from stainshift.gui.model_picker import ModelPicker
from stainshift.gui.output_picker import OutputPicker
from stainshift.gui.parts import Dock, Folded, Note, button
from stainshift.gui.spec_form import SpecForm
from stainshift.gui.tasks import Work, explain
from stainshift.jobs.records import command_of
from stainshift.samples.cohort import is_sample, table_with
from stainshift.slides.patches import PatchShape
from stainshift.training.patch_counts import iter_patch_counts

_PURPOSE = (
    "A copy of the model learns the new lab’s look. It needs no labels. Several slides with varied "
    "tissue work best: choose them under Other."
)


class AdaptWidget(Dock):
    def __init__(self, napari_viewer: "napari.viewer.Viewer") -> None:
        super().__init__()
        self.current = CurrentSlide.of(napari_viewer)
        self.form = SpecForm(AdaptSpec, first=("model", "target"))
        self.models = self.form.picker("model", ModelPicker)
        self.target = self.form.picker("target", DataPicker)
        self.target.offer_listed(self.current.workspace)
        self.output, self.command = self.form.picker("out", OutputPicker), Note()
        self.adapt_button = button("Adapt", self.adapt, "It runs in the background.")
        self.jobs, self.outcome = JobPanel([AdaptSpec.command]), Outcome(self.current)
        self.labelling, self.hint = Labelling(self._to_teach), Note()
        self.counts = PatchCounts(self._counting)
        self.more = Folded("Labels, the old lab’s data, and more", self.form.more, self.command)
        self.fill(
            *(self.form.main, self.more, self.counts),
            *(self.adapt_button, self.hint, self.jobs, self.outcome, self.labelling),
        )
        self.current.changed.connect(self._follow_slide)
        self.models.changed.connect(self._follow_choices)
        self.form.changed.connect(self._show_command)
        self.form.changed.connect(self.counts.recount)
        self.models.tasks.busy_changed.connect(self.adapt_button.setHidden)
        self.labelling.requested.connect(lambda spec: self.jobs.start_new(lambda: spec))
        self.jobs.changed.connect(self._follow_job)
        self._follow_choices()
        self._follow_job()

    def on_enter(self) -> None:
        self._follow_choices()

    def offer(self, models: ModelPicker) -> None:
        self.models.take_over(models)
        if self.current.slide and (not self.target.path or is_sample(self.target.path)):
            self.target.choose(table_with(self.current.slide.path))

    def spec(self) -> AdaptSpec:
        if self.target.path:
            return self.form.spec()
        if not (slide := self.current.slide):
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

    def _counting(self) -> tuple[str, Work[Counts]] | None:
        """Of the labels, or else of the old lab. The new lab's classes are never read."""
        labels, source = (self.form.picker(name, DataPicker).path for name in ("labels", "source"))
        if not (labels or source):
            return None
        spec, config = self.form.spec(target=self.target.path or Path()), self.models.config
        if spec.key:
            return None

        def work() -> Iterator[Progress[Counts]]:
            items = spec.load_labels() if labels else spec.load_source() or []
            rules = spec.label_rules or config.context.labels
            return iter_patch_counts(items, PatchShape.of(config), rules, spec.quality)

        return f"Labelled patches of the {'new' if labels else 'old'} lab:", work

    def _follow_slide(self) -> None:
        if self.isVisible():
            self._follow_choices()

    def _follow_choices(self, *_: object) -> None:
        self.models.suggest_for(self.current.slide)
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
