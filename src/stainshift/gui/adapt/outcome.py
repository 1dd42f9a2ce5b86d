"""What a finished adaptation did, and the steps that can follow it."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from qtpy.QtWidgets import QWidget

from stainshift.adaptation.spec import AdaptSpec
from stainshift.core.errors import StainShiftError
from stainshift.core.progress import Progress
from stainshift.evaluation.spec import EvaluateSpec
from stainshift.gui.adapt.accuracy import Accuracy
from stainshift.gui.adapt.before_after import BeforeAfter
from stainshift.gui.current_slide import CurrentSlide
from stainshift.gui.data_picker import DataPicker
from stainshift.gui.handover import open_file, open_widget
from stainshift.gui.output_picker import unused
from stainshift.gui.parts import Folded, Note, button, column, form, row, stack
from stainshift.gui.tasks import TaskBar, explain, in_widget_words, single_step
from stainshift.jobs.records import Record
from stainshift.models.catalogue import find_classifier
from stainshift.models.config import ModelConfig
from stainshift.models.folders import CONFIG
from stainshift.training.cards import outcome_lines

if TYPE_CHECKING:
    from stainshift.evaluation.results import Evaluation


class Outcome(QWidget):
    def __init__(self, current: CurrentSlide) -> None:
        super().__init__()
        self._viewer = current.viewer
        self.report: Path | None = None
        self.next_spec: AdaptSpec | None = None  # the adapted model, on the same lab
        self.note, self.details, self.tasks = Note(), Note(), TaskBar()
        self.before_after, self.accuracy = BeforeAfter(current), Accuracy()
        self.labelled = DataPicker("Choose…", "Labelled slides or tiles of the new lab.")
        self.evaluate_button = button("Test", self.evaluate, "Scores both models on this data.")
        self.report_button = button(
            "Open the report", lambda: open_file(self.report), "All figures, in your browser."
        )
        self.audit_button = button("Next: audit", self.audit, "An expert judges both, blind.")
        self.test_box = Folded(
            "Test it on labelled data",
            *(form({"Data": self.labelled}), row(self.evaluate_button, self.report_button)),
            self.accuracy,
        )
        self.steps = stack(
            self.before_after,
            row(
                self.audit_button,
                button("Run a cohort…", self.run_cohort, "Score many slides with the new model."),
                button("Export", self.export, "For WSInfer and QuPath."),
            ),
            *(self.test_box, self.tasks, Folded("What was done", self.details)),
        )
        self.setLayout(column(self.note, self.steps))
        self.labelled.changed.connect(self._update_buttons)

    def show_job(self, record: Record | None) -> None:
        self.tasks.abandon()
        self.before_after.leave()
        self.accuracy.show_result([])
        self.setVisible(record is not None)
        self.report = self.next_spec = None
        self._update_buttons()
        if record is None:
            return
        try:
            config = find_classifier(record.out)[1]
            self.note.say(_summary(config))
            self.details.say(in_widget_words("\n".join(outcome_lines(config))))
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

            for step in iter_evaluate(spec):
                _ = step.result and step.result.summary  # Its intervals take a while.
                yield step

        def show(result: "Evaluation | None") -> None:
            assert result
            self.report = out
            scores = result.scores
            self.accuracy.show_result(
                result.plain_lines(), scores.classes, scores.confusion.tolist(), result.mistakes
            )
            self._update_buttons()

        self.tasks.start("Loading the models", work, show)

    def export(self) -> None:
        model, out = self.adapted, unused(f"{self.adapted.name}-wsinfer")

        def write() -> None:
            from stainshift.models.wsinfer import export_model

            export_model(model, out)

        work = single_step("Exporting", write)
        self.tasks.start(
            "Exporting",
            work,
            lambda _: self.tasks.note.say(
                f"Saved as {out}. Give that folder to WSInfer or QuPath."
            ),
        )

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


def _summary(config: ModelConfig) -> str:
    """An adaptation has seen no labels that could test it, so there is no accuracy to give."""
    facts = config.context.adaptation
    if not facts["is_changed"]:
        return "The model was kept as it was: see What was done. Add slides, or label some patches."
    hints = facts.get("hints")
    change = (
        f"{100 * hints['changed_calls']:.0f} % of the patches got another class. " if hints else ""
    )
    return f"{change}Its accuracy is not known yet: audit it, or test it on labelled data."
