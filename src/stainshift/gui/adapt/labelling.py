"""Asking the pathologist for a few labels, and adapting with them."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from stainshift.adaptation.spec import AdaptSpec
from stainshift.core.errors import StainShiftError
from stainshift.core.identity import digest_of
from stainshift.core.progress import Progress
from stainshift.core.user_folders import results_folder
from stainshift.gui.output_picker import unused
from stainshift.gui.parts import Note, button, column
from stainshift.gui.review.window import RatingWindow, open_study
from stainshift.gui.tasks import TaskBar
from stainshift.review.answers import merged
from stainshift.review.spec import LabellingSpec
from stainshift.review.study import Study

_COUNT = LabellingSpec.model_fields["patches"].default
_SHARED = {"model", "mpp", "force_mpp", "encoding", "quality", "device"}


class Labelling(QWidget):
    """`subject` gives the model and the new lab. Their study is found again by its name."""

    requested = Signal(object)  # an AdaptSpec with the answers

    def __init__(self, subject: Callable[[], AdaptSpec]) -> None:
        super().__init__()
        self._subject = subject
        self.rating: RatingWindow | None = None
        self.note, self.tasks = Note(), TaskBar()
        self.label_button = button("", self.label, "You see no model’s answer while you label.")
        self.adapt_button = button(
            "Adapt with these answers", self.adapt, "A copy of the model learns from them."
        )
        self.setLayout(column(self.note, self.label_button, self.tasks, self.adapt_button))
        self.tasks.busy_changed.connect(self.label_button.setHidden)

    def refresh(self) -> None:
        try:
            subject = self._subject()
        except StainShiftError:
            self.hide()
            return
        study, answered = None, set[int]()
        with suppress(StainShiftError):
            study = Study.open(_paths(subject)[0])
            for answers in merged([study]).values():
                answered |= {case for case, each in answers.items() if each.is_given}
        about = f"{Path(str(subject.model)).name} on {Path(str(subject.target)).name}"
        if study:
            self.note.say(f"{len(answered)} of {study.about.count} patches labelled, for {about}.")
        else:
            self.note.say(f"Ten minutes of your time can improve {about}.")
        self.label_button.setText("Go on labelling" if study else f"Label {_COUNT} chosen patches")
        if study and len(answered) == study.about.count:
            self.label_button.setText("Change my labels")
        self.adapt_button.setVisible(bool(answered))
        self.show()

    def label(self, rater: str | None = None) -> None:
        subject = self._subject()
        folder, key = _paths(subject)
        if folder.exists():
            self._rate(folder, rater)
            return
        shared = {name: getattr(subject, name) for name in _SHARED}

        def choose() -> Iterator[Progress[Study | None]]:
            from stainshift.review.labelling import iter_new_labelling

            spec = LabellingSpec.of(**shared, data=subject.target, out=folder, key=key)
            return iter_new_labelling(spec)

        self.tasks.start("Loading the model", choose, lambda _: self._rate(folder, rater))

    def adapt(self) -> None:
        subject = self._subject()
        folder, key = _paths(subject)
        out = unused(f"{Path(str(subject.model)).name}-labelled")
        answers = {"labels": folder, "labels_mpp": None, "key": key, "out": out}
        self.requested.emit(subject.model_copy(update=answers))

    def _rate(self, folder: Path, rater: str | None) -> None:
        self.refresh()
        try:
            self.rating = open_study(Study.open(folder), rater, self.window())
        except StainShiftError as error:
            self.tasks.fail(error)
            return
        if self.rating:
            self.rating.closed.connect(self.refresh)


def _paths(subject: AdaptSpec) -> tuple[Path, Path]:
    """The study and its key, named as the Review widget expects them."""
    model, target = str(subject.model), Path(str(subject.target)).absolute()
    name = f"{Path(model).name}-labels-{digest_of(model, str(target))[:6]}"
    return results_folder() / name, results_folder() / f"{name}-key.json"
