"""A job that needs nothing but its options, a button and its progress."""

from collections.abc import Callable, Mapping

from qtpy.QtWidgets import QWidget

from stainshift.core.spec import JobSpec
from stainshift.gui.job_panel import JobPanel
from stainshift.gui.output_picker import OutputPicker
from stainshift.gui.parts import Folded, button, column
from stainshift.gui.spec_form import SpecForm


class JobForm(QWidget):
    """`given` supplies the fields that the form leaves out."""

    def __init__(
        self,
        spec_type: type[JobSpec],
        action: str,
        tip: str,
        given: Mapping[str, Callable[[], object]] | None = None,
    ) -> None:
        super().__init__()
        self._given = given or {}
        self.form, self.jobs = SpecForm(spec_type, self._given), JobPanel([spec_type.command])
        self.form.picker("out", OutputPicker).offer(spec_type.command)
        self.run_button = button(action, lambda: self.jobs.start(self._spec), tip)
        options = Folded("Its options", self.form.more)
        self.setLayout(column(self.form.main, options, self.run_button, self.jobs))

    def _spec(self) -> JobSpec:
        return self.form.spec(**{name: value() for name, value in self._given.items()})
