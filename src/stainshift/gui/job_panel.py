"""Watching, cancelling and resuming jobs, which live on without this window."""

from collections.abc import Callable, Collection
from contextlib import suppress
from html import escape
from pathlib import Path

from qtpy.QtCore import Qt, QTimer, Signal
from qtpy.QtGui import QPixmap
from qtpy.QtWidgets import QApplication, QLabel, QProgressBar, QWidget

from stainshift.adaptation.spec import AdaptSpec
from stainshift.core.errors import JobError, OutputError, StainShiftError
from stainshift.core.output import require_free
from stainshift.core.progress import time_left
from stainshift.core.spec import JobSpec
from stainshift.gui.curves import Curves
from stainshift.gui.parts import DOCK_WIDTH, Folded, Note, button, choice, column, form, row
from stainshift.gui.tasks import explain
from stainshift.jobs.background import Job, list_jobs, start_job
from stainshift.jobs.records import Record
from stainshift.training.run_files import latest_samples, read_curves, run_path
from stainshift.training.spec import GanSpec, TrainSpec

_POLL_MS = 500
_POLLS_PER_LISTING = 10
_ENDINGS = {
    "cancelled": "Cancelled. Press Resume to go on from where it stopped.",
    "interrupted": "It was stopped, perhaps by a restart. Press Resume to go on.",
}


class JobPanel(QWidget):
    """Lists the jobs of some commands. `changed` tells of another job, or another state."""

    changed = Signal()

    def __init__(self, commands: Collection[str]) -> None:
        super().__init__()
        self._commands, self._polls = commands, 0
        self.record: Record | None = None
        self._preview_path: Path | None = None
        self.box, self.bar, self.note, self.problem = choice(), QProgressBar(), Note(), Note()
        self.curves, self.preview, self.command = Curves(), QLabel(), Note()
        self.cancel_button = button(
            "Cancel", lambda: self._act(Job.cancel), "Stops it, and keeps what it has done."
        )
        self.resume_button = button(
            "Resume", lambda: self._act(Job.resume), "Runs it again with its own settings."
        )
        copy = button("Copy the command", self._copy, "To run the same on a server.")
        self.box.setToolTip("This run, or an earlier one.")
        self._choice = form({"Run": self.box})
        self._running, self._content = row(self.bar, self.cancel_button), QWidget()
        self._content.setLayout(
            column(
                *(self._choice, self._running, self.note, self.resume_button),
                Folded("Technical details", self.curves, self.preview, self.command, copy),
            )
        )
        self.setLayout(column(self.problem, self._content))
        self.box.activated.connect(self._show)
        self._timer = QTimer(self, interval=_POLL_MS)
        self._timer.timeout.connect(self._poll)
        self._timer.start()
        self._poll()

    @property
    def job(self) -> Job | None:
        return Job(Path(self.box.currentData())) if self.box.currentData() else None

    def start(self, make_spec: Callable[[], JobSpec]) -> None:
        self._try(lambda: self._list(start_job(make_spec())))

    def start_new(self, make_spec: Callable[[], TrainSpec | GanSpec | AdaptSpec]) -> None:
        """An output that exists is refused here, so that its finished job stays in the list."""

        def checked() -> JobSpec:
            spec = make_spec()
            require_free(spec.out, spec.overwrite)
            return spec

        self.start(checked)

    def _copy(self) -> None:
        QApplication.clipboard().setText(self.command.text())

    def _act(self, action: Callable[[Job], object]) -> None:
        if job := self.job:
            self._try(lambda: action(job))

    def _try(self, action: Callable[[], object]) -> None:
        try:
            action()
            self.problem.say("")
        except StainShiftError as error:
            self.problem.say(explain(error), is_error=True)
        self._show()

    def _poll(self) -> None:
        if self._polls and not (self.isVisible() or (self.record and self.record.is_active)):
            return
        if self._polls % _POLLS_PER_LISTING == 0:
            with suppress(OutputError):  # Starting a job will say so.
                self._list(self.job)
        self._polls += 1
        self._show()

    def _list(self, wanted: Job | None) -> None:
        """Until one is chosen, a job that is still running comes before a newer one."""
        jobs = {job: r for job, r in list_jobs().items() if r.kind in self._commands}
        folders = [str(job.folder) for job in jobs]
        if folders != [self.box.itemData(index) for index in range(self.box.count())]:
            self.box.clear()
            for folder, record in zip(folders, jobs.values(), strict=True):
                self.box.addItem(record.out.name, folder)
        self._choice.setVisible(len(folders) > 1)
        wanted = wanted or next((job for job, record in jobs.items() if record.is_active), None)
        self.box.setCurrentIndex(max(0, self.box.findData(str(wanted and wanted.folder))))

    def _show(self, *_: object) -> None:
        before = self.record
        try:
            self.record = record = self.job.record() if self.job else None
        except JobError:
            self.record = record = None
        self._content.setVisible(record is not None)
        if record and record != before:
            self._describe(record)
        if record and record.is_active and self.job and self.job.is_stopping:
            self.note.say("Stopping…")
        if _identity(record) != _identity(before):
            self.changed.emit()

    def _describe(self, record: Record) -> None:
        self._running.setVisible(record.is_active)
        self.resume_button.setVisible(not record.is_active and record.state != "done")
        self.resume_button.setText("Try again, unchanged" if record.state == "failed" else "Resume")
        self.bar.setRange(0, record.total)
        self.bar.setValue(record.done)
        self.command.say(record.command)
        going = f"{record.stage}{time_left(record.seconds_left)}\nIt goes on if you close napari."
        going = f"Done, and saved as {record.out.name}." if record.state == "done" else going
        self.note.setToolTip(f"<p>{escape(str(record.out))}</p>")
        text = (
            explain(JobError(record.error)) if record.error else _ENDINGS.get(record.state, going)
        )
        self.note.say(text, is_error=record.state == "failed")
        run = run_path(record.out)
        is_shown = record.state != "done"
        self.curves.show_curves(read_curves(run) if is_shown else {}, record.total)
        if (path := latest_samples(run) if is_shown else None) != self._preview_path:
            self._preview_path, picture = path, QPixmap(str(path or ""))
            smooth = Qt.TransformationMode.SmoothTransformation
            self.preview.setPixmap(
                picture.scaledToWidth(DOCK_WIDTH - 40, smooth) if path else picture
            )
        self.preview.setVisible(path is not None)


def _identity(record: Record | None) -> object:
    return record and (record.out, record.state)
