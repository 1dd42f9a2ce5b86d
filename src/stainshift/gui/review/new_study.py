"""The form that makes a study of either kind."""

from collections.abc import Iterator

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QCheckBox, QWidget

from stainshift.core.errors import OptionError, StainShiftError
from stainshift.core.options import ReferenceName
from stainshift.core.progress import Progress
from stainshift.gui.current_slide import CurrentSlide
from stainshift.gui.data_picker import DataPicker
from stainshift.gui.model_picker import ModelPicker
from stainshift.gui.output_picker import OutputPicker, unused
from stainshift.gui.parts import Folded, Ticks, button, choice, column, form
from stainshift.gui.reference_picker import ReferencePicker
from stainshift.gui.spec_form import Pickers, SpecForm
from stainshift.gui.tasks import TaskBar
from stainshift.review.spec import AuditSpec, ReviewSpec
from stainshift.review.study import Study


class NewStudy(QWidget):
    made = Signal(object, object)  # the study's folder, and its key

    def __init__(self, current: CurrentSlide) -> None:
        super().__init__()
        self._current = current
        self.kind = choice(
            [("Did the structure survive?", "similarity"), ("Which model is better?", "audit")],
            "The first compares tiles before and after restaining. The second is an audit.",
        )
        self.data = DataPicker("The open slide", "Where the study’s pictures come from.")
        self.data.offer_listed(current.workspace)
        self.output, self.drawn = OutputPicker(), QCheckBox("Only where I have drawn")
        self.drawn.setToolTip("Takes the tiles from inside this slide’s outlines.")
        shared = "data", "out", "key"
        pickers: Pickers = {
            ReferenceName: lambda field: ReferencePicker(current.viewer, str(field.default))
        }
        self.similarity = SpecForm(ReviewSpec, shared, pickers)
        self.methods = self.similarity.picker("methods", Ticks).boxes
        self.methods["macenko"].setChecked(True)
        self.methods["histaugan"].setChecked(True)
        self.audit = SpecForm(AuditSpec, shared)
        self.model, self.against = (self.audit.picker(n, ModelPicker) for n in ("model", "against"))
        self.tasks = TaskBar()
        self.make_button = button("Make the study", self.make, "Draws its cases at random.")
        self.more = Folded(
            "More options", form({"Save as": self.output}), self.similarity.more, self.audit.more
        )
        self.setLayout(
            column(
                form({"Question": self.kind, "Slides": self.data}),
                *(self.similarity.main, self.drawn, self.audit.main, self.more),
                *(self.make_button, self.tasks),
            )
        )
        self.kind.currentIndexChanged.connect(self._follow_choices)
        self.data.changed.connect(self._follow_choices)
        self.drawn.toggled.connect(self._offer_drawing)
        self.tasks.busy_changed.connect(self.make_button.setHidden)
        self._follow_choices()

    @property
    def is_audit(self) -> bool:
        return self.kind.currentData() == "audit"

    def spec(self) -> ReviewSpec | AuditSpec:
        out = self.output.path
        shared = {"out": out, "key": unused(f"{out.name}-key", ".json", out.parent)}
        if self.data.path:
            data = {"data": self.data.path, "mpp": self.data.mpp}
        elif slide := self._current.slide:
            data = {"data": slide.path, "mpp": slide.mpp}
        else:
            raise OptionError("Open a slide, or choose the data.")
        if self.is_audit:
            if self.model.chosen == self.against.chosen:
                raise OptionError("Choose two different models.")
            return self.audit.spec(**shared, **data)
        is_drawn = self.drawn.isChecked() and not self.data.path
        area = self._current.drawn_area() if is_drawn else None
        return self.similarity.spec(**shared, **data, area=area)

    def make(self) -> None:
        try:
            spec = self.spec()
        except StainShiftError as error:
            self.tasks.fail(error)
            return

        def announce(_: object) -> None:
            self.output.offer("study")
            self.made.emit(spec.out, spec.key)

        self.tasks.start("Preparing", lambda: _make(spec), announce)

    def _follow_choices(self, *_: object) -> None:
        for each in (self.similarity, self.audit):
            each.main.setVisible((each is self.audit) == self.is_audit)
            each.more.setVisible((each is self.audit) == self.is_audit)
        self.drawn.setVisible(self.data.path is None and not self.is_audit)
        self.output.offer("study")

    def _offer_drawing(self, is_wanted: bool) -> None:
        if is_wanted and self._current.entry and not self._current.entry.outlines:
            self._current.draw()
            self.tasks.note.say("Outline one or more areas on the slide.")


def _make(spec: ReviewSpec | AuditSpec) -> Iterator[Progress[Study | None]]:
    """Off the main thread, since it may import torch."""
    if isinstance(spec, ReviewSpec):
        from stainshift.review.similarity import iter_new_review

        return iter_new_review(spec)
    from stainshift.review.audit import iter_new_audit

    return iter_new_audit(spec)
