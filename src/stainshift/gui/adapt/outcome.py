"""What a finished adaptation did, and the steps that can follow it."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from napari import Viewer
from qtpy.QtWidgets import QWidget

from stainshift.adaptation.spec import AdaptSpec
from stainshift.core.errors import StainShiftError
from stainshift.core.progress import Progress
from stainshift.evaluation.spec import EvaluateSpec
from stainshift.gui.adapt.before_after import BeforeAfter
from stainshift.gui.data_picker import DataPicker
from stainshift.gui.handover import open_file, open_widget
from stainshift.gui.output_picker import unused
from stainshift.gui.parts import Folded, Note, button, column, form, row
from stainshift.gui.slide_picker import SlidePicker
from stainshift.gui.tasks import TaskBar, explain, in_widget_words, single_step
from stainshift.jobs.records import Record
from stainshift.models.catalogue import find_classifier
from stainshift.models.folders import CONFIG
from stainshift.training.cards import outcome_lines

if TYPE_CHECKING:
    from stainshift.evaluation.results import Evaluation


class Outcome(QWidget):
    def __init__(self, viewer: Viewer, slides: SlidePicker) -> None:
        super().__init__()
        self._viewer = viewer
        self.report: Path | None = None
        self.next_spec: AdaptSpec | None = None  # the adapted model, on the same lab
        self.note, self.tasks = Note(), TaskBar()
        self.before_after = BeforeAfter(viewer, slides)
        self.labelled = DataPicker("Choose…", "Labelled slides or tiles of the new lab.")
        self.evaluate_button = button("Evaluate", self.evaluate)
        self.report_button = button("Open the report", lambda: open_file(self.report))
        self.audit_button = button("Next: audit", self.audit, "An expert judges both, blind.")
        self.steps = QWidget()
        self.steps.setLayout(
            column(
                self.before_after,
                row(
                    self.audit_button,
                    button("Run a cohort…", self.run_cohort),
                    button("Export", self.export, "For WSInfer and QuPath."),
                ),
                Folded(
                    "Evaluate with labels",
                    *(form({"Data": self.labelled}), row(self.evaluate_button, self.report_button)),
                ),
                self.tasks,
            )
        )
        self.setLayout(column(self.note, self.steps))
        self.labelled.changed.connect(self._update_buttons)

    def show_job(self, record: Record | None) -> None:
        self.tasks.abandon()
        self.before_after.leave()
        self.setVisible(record is not None)
        self.report = self.next_spec = None
        self._update_buttons()
        if record is None:
            return
        try:
            config = find_classifier(record.out)[1]
            self.note.say(in_widget_words("\n".join(outcome_lines(config))))
            for part in (self.before_after, self.audit_button):  # They need two different models.
                part.setVisible(config.context.adaptation["is_changed"])
            spec = record.read_spec()
            assert isinstance(spec, AdaptSpec)
            folder = record.directory / (name := str(spec.model))
            self.original = folder if (folder / CONFIG).is_file() else name
            self.adapted, self._target = record.out, record.directory / str(spec.target)
            self._mpp = spec.mpp
            reading = spec.model_dump(include={"mpp", "force_mpp", "encoding", "quality", "device"})
            self.next_spec = AdaptSpec.of(
                model=self.adapted, target=self._target, out=self.adapted, **reading
            )
            self.before_after.models = self.original, self.adapted
            self.steps.show()
        except StainShiftError as error:
            self.note.say(explain(error), is_error=True)
            self.steps.hide()

    def evaluate(self) -> None:
        out = unused(f"{self.adapted.name}-evaluation", ".html")
        data, mpp = self.labelled.path, self.labelled.mpp
        spec = EvaluateSpec.of(
            model=self.adapted, against=self.original, data=data, mpp=mpp, out=out
        )

        def work() -> Iterator[Progress["Evaluation | None"]]:
            from stainshift.evaluation.evaluate import iter_evaluate

            return iter_evaluate(spec)

        def show(result: "Evaluation | None") -> None:
            assert result
            self.report = out
            self.tasks.note.say("\n".join(result.lines()))
            self._update_buttons()

        self.tasks.start("Loading the models", work, show)

    def export(self) -> None:
        model, out = self.adapted, unused(f"{self.adapted.name}-wsinfer")

        def write() -> None:
            from stainshift.models.wsinfer import export_model

            export_model(model, out)

        work = single_step("Exporting", write)
        self.tasks.start("Exporting", work, lambda _: self.tasks.note.say(f"Saved as {out}"))

    def audit(self) -> None:
        self.before_after.leave()
        review = open_widget(self._viewer, "Review")
        review.offer_audit(self._target, self.adapted, self.original, self._mpp)

    def run_cohort(self) -> None:
        self.before_after.leave()
        open_widget(self._viewer, "Cohort").offer(self._target, self.adapted, self._mpp)

    def _update_buttons(self) -> None:
        self.evaluate_button.setEnabled(self.labelled.path is not None)
        self.report_button.setEnabled(self.report is not None)
