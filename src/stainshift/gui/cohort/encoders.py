"""Which encoder is safe for a cohort's labs: the `shift` job, and its report."""

from qtpy.QtWidgets import QWidget

from stainshift.domain_shift.spec import ShiftSpec
from stainshift.gui.data_picker import DataPicker
from stainshift.gui.handover import open_file
from stainshift.gui.job_panel import JobPanel
from stainshift.gui.output_picker import unused
from stainshift.gui.parts import button, column, row
from stainshift.gui.spec_form import SpecForm


class EncoderPanel(QWidget):
    def __init__(self, data: DataPicker) -> None:
        super().__init__()
        self._data, self.jobs = data, JobPanel([ShiftSpec.command])
        self.form = SpecForm(ShiftSpec, ShiftSpec.options().keys() - {"encoders", "patches"})
        self.form.controls["encoders"].value = "he-small; colon-tissue; lymph-node"
        self.run_button = button(
            "Compare",
            lambda: self.jobs.start(self._spec),
            "On the folder or table that is chosen above.",
        )
        self.report_button = button("Open the report", self._open_report, "In your browser.")
        buttons = row(self.run_button, self.report_button)
        self.setLayout(column(self.form.more, buttons, self.jobs))
        data.changed.connect(self._follow_data)
        self.jobs.changed.connect(self._follow_job)
        self._follow_data()
        self._follow_job()

    def _spec(self) -> ShiftSpec:
        return self.form.spec(
            data=self._data.path, mpp=self._data.mpp, out=unused("encoders", ".html")
        )

    def _follow_data(self) -> None:
        self.run_button.setEnabled(self._data.path is not None)

    def _follow_job(self) -> None:
        self.report_button.setEnabled(bool(self.jobs.record and self.jobs.record.state == "done"))

    def _open_report(self) -> None:
        assert self.jobs.record
        open_file(self.jobs.record.out)
