"""Open a study to rate it, make one, and report on one."""

from pathlib import Path

import napari
from qtpy.QtWidgets import QFileDialog, QLineEdit

from stainshift.core.errors import OptionError, StainShiftError
from stainshift.core.user_folders import results_folder
from stainshift.gui.current_slide import CurrentSlide
from stainshift.gui.handover import open_file, open_widget
from stainshift.gui.output_picker import unused
from stainshift.gui.parts import Dock, Folded, Note, button, choice, form, row
from stainshift.gui.review.new_study import NewStudy
from stainshift.gui.review.window import RatingWindow, open_study
from stainshift.gui.tasks import TaskBar, explain, single_step
from stainshift.review.study import DESCRIPTION, Study


class ReviewWidget(Dock):
    def __init__(self, napari_viewer: "napari.viewer.Viewer") -> None:
        super().__init__()
        self.current = CurrentSlide.of(napari_viewer)
        self.rating: RatingWindow | None = None
        self.report: Path | None = None
        self.copies: list[Path] = []
        self._is_worse = False
        self.studies = choice(tip="The studies that you have made or opened.")
        self.note, self.copies_note, self.answer = Note(), Note(), Note()
        self.answer.setStyleSheet("font-weight: bold")
        self.studies.setPlaceholderText("None yet")
        self.rate_button = button("Rate this study", self.rate, "Blind, and over the whole screen.")
        self.new, self.key, self.tasks = NewStudy(self.current), QLineEdit(), TaskBar()
        self.key.setPlaceholderText("The study’s key file")
        self.key.setToolTip(tip := "The file that says what each case is. Keep it from the raters.")
        self.open_report = button(
            "Open the report", lambda: open_file(self.report), "With its tables and pictures."
        )
        self.cohort_button = button("Next: run the cohort", self._run_cohort, "Opens its tab.")
        write = button("Write the report", self.write_report, "From the answers so far.")
        add = button("Add another rater’s copy…", self._browse_copy, "Their answers are merged.")
        self.new_box = Folded("Make a study", self.new)
        self.report_box = Folded(
            "Report on this study",
            *(form({"Key": row(self.key, button("…", self._browse_key, tip))}), add),
            *(self.copies_note, row(write, self.open_report), self.answer, self.tasks),
            self.cohort_button,
        )
        browse = button("Open…", self._browse_study, "The folder of a study that you were sent.")
        self.fill(
            form({"Study": row(self.studies, browse)}),
            *(self.rate_button, self.note, self.new_box, self.report_box),
        )
        for found in sorted(results_folder().glob(f"*/{DESCRIPTION}")):
            self.choose(found.parent)
        self.studies.currentIndexChanged.connect(self._follow_study)
        self.new.made.connect(self._show_made)
        self._follow_study()
        self.new_box.header.setChecked(self.study is None)

    @property
    def study(self) -> Path | None:
        return Path(self.studies.currentData()) if self.studies.currentData() else None

    def choose(self, study: Path) -> None:
        if self.studies.findData(str(study)) < 0:
            self.studies.addItem(study.name, str(study))
        self.studies.setCurrentIndex(self.studies.findData(str(study)))

    def offer_audit(self, data: Path, model: Path, against: str | Path, mpp: float | None) -> None:
        self.new_box.header.setChecked(True)
        self.report_box.header.setChecked(False)
        self.new.kind.setCurrentIndex(self.new.kind.findData("audit"))
        self.new.data.choose(data, mpp)
        self.new.model.choose(model)
        self.new.against.choose(against)
        self.note.say("You will label patches, blind to both models. Press Make the study.")

    def rate(self, rater: str | None = None) -> None:
        assert self.study
        for box in (self.new_box, self.report_box):  # They name the methods, models and slides.
            box.header.setChecked(False)
        try:
            self.rating = open_study(Study.open(self.study), rater, self.window())
            self.note.say("")
            if self.rating:
                self.rating.closed.connect(self._offer_report)
        except StainShiftError as error:
            self.note.say(explain(error), is_error=True)

    def write_report(self) -> None:
        if not (self.study and (key := self.key.text().strip())):
            self.tasks.fail(OptionError("Choose a study and its key first."))
            return
        studies, out = [self.study, *self.copies], unused(f"{self.study.name}-report", ".html")

        def write() -> tuple[str, str, bool]:
            from stainshift.review.report import review_report

            report = review_report(studies, key, out)
            lines, count = report.lines(), report.headline_count
            headline = getattr(report, "headline", None)
            is_worse = bool(headline and headline.verdict == "worse")
            return "\n".join(lines[:count]), lines[count] if headline else "", is_worse

        def show(result: tuple[str, str, bool]) -> None:
            (answer, detail, self._is_worse), self.report = result, out
            self.open_report.setEnabled(True)
            self.cohort_button.show()
            self.report_box.header.setChecked(True)
            self.answer.say(answer)
            self.tasks.note.say(f"{detail} Open the report to see the cases.".strip())

        self.tasks.start("Writing", single_step("Writing", write), show)

    def _offer_report(self) -> None:
        if self.key.text():
            self.report_box.header.setChecked(True)
            self.note.say("Once every rater is done, press Write the report.")
        else:
            self.note.say(f"When you are done, send the folder {self.study} back.")

    def _run_cohort(self) -> None:
        cohort = open_widget(self.current.viewer, "Cohort")
        if self.new.kind.currentData() == "audit" and self.new.data.path:
            models = self.new.against if self._is_worse else self.new.model
            cohort.offer(self.new.data.path, models.chosen, self.new.data.mpp)

    def _show_made(self, study: Path, key: Path) -> None:
        self.choose(study)
        self.key.setText(str(key))
        self.new_box.header.setChecked(False)
        self.report_box.header.setChecked(True)
        self.note.say(
            f"Rate it here, or send the folder {study} to a rater. "
            f"Keep {key.name} from them: the report needs it, and it would unblind them."
        )

    def _follow_study(self, *_: object) -> None:
        self.copies, self.report, study = [], None, self.study
        beside = study and study.with_name(f"{study.name}-key.json")
        self.key.setText(str(beside) if beside and beside.is_file() else "")
        self.rate_button.setVisible(study is not None)
        self.open_report.setEnabled(False)
        self.cohort_button.hide()
        for note in (self.copies_note, self.tasks.note, self.note, self.answer):
            note.say("")
        if study is None:
            self.note.say("To rate a study that you were sent, press Open… and choose its folder.")

    def _browse_study(self) -> None:
        if name := QFileDialog.getExistingDirectory(self, "The study’s folder"):
            self.choose(Path(name))
            self.rate()

    def _browse_copy(self) -> None:
        if name := QFileDialog.getExistingDirectory(self, "Another rater’s copy of the study"):
            self.copies.append(Path(name))
            self.copies_note.say("\n".join(f"With {copy}" for copy in self.copies))

    def _browse_key(self) -> None:
        if name := QFileDialog.getOpenFileName(self, "The study’s key")[0]:
            self.key.setText(name)
