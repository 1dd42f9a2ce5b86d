"""Choosing a classifier, or a HistAuGAN."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QCheckBox, QFileDialog, QInputDialog, QMenu, QPushButton, QWidget

from stainshift.core.bundled import bundled_classifiers, bundled_gans
from stainshift.core.errors import StainShiftError
from stainshift.core.user_folders import results_folder
from stainshift.gui.parts import Note, button, choice, column, form, row
from stainshift.gui.tasks import TaskBar, single_step
from stainshift.models.catalogue import WSINFER_ZOO, find_classifier
from stainshift.models.config import ModelConfig
from stainshift.models.folders import CONFIG
from stainshift.samples.cohort import DEMO_MODEL, is_sample
from stainshift.slides.slide import Slide

if TYPE_CHECKING:
    from stainshift.models.classifier import Classifier


class ModelPicker(QWidget):
    """`trust` is left for the owner to place among its advanced options."""

    changed = Signal()

    def __init__(self, title: str = "Model") -> None:
        super().__init__()
        self._models: list[tuple[str | Path, ModelConfig]] = []
        self._is_users_choice = False
        self._followed: str | Path | None = None
        self.box = choice(tip="The model that calls each patch of tissue.")
        self.notice, self.tasks = Note(), TaskBar(interval_ms=20)
        self.trust = QCheckBox("Trust this model’s code")
        self.trust.setToolTip("A TorchScript model is a program. Run one only if you trust it.")
        other = QPushButton("Other", toolTip="Use a model of your own, or download one.")
        other.setMenu(menu := QMenu(other))
        self.saved = menu.addMenu("My models")
        menu.aboutToShow.connect(self.list_saved)
        menu.addAction("From a folder…", self._browse)
        menu.addAction("From Hugging Face…", self._ask_name)
        self.setLayout(column(form({title: row(self.box, other)}), self.notice, self.tasks))
        for name in bundled_classifiers():
            self._list(name, find_classifier(name)[1])
        self.box.currentIndexChanged.connect(self._announce)
        self.box.activated.connect(self._remember_choice)
        self._announce()

    @property
    def config(self) -> ModelConfig:
        return self._models[self.box.currentIndex()][1]

    @property
    def chosen(self) -> str | Path:
        return self._models[self.box.currentIndex()][0]

    value = chosen

    def loader(self) -> Callable[[], "Classifier"]:
        """Loads the present choice. Call it off the main thread, since it imports torch."""
        model, trust = self.chosen, self.trust.isChecked()

        def load() -> "Classifier":
            from stainshift.models.classifier import load_classifier

            return load_classifier(model, trust)

        return load

    def choose(self, model: str | Path) -> None:
        work = single_step("Reading", lambda: find_classifier(model)[1])
        self.tasks.start("Reading the model", work, lambda config: self.select(model, config))

    def select(self, model: str | Path, config: ModelConfig | None = None) -> None:
        self._remember_choice()
        self.box.setCurrentIndex(self._list(model, config or find_classifier(model)[1]))
        self._announce()

    def take_over(self, other: "ModelPicker") -> None:
        """From the widget of the step before."""
        self.select(other.chosen, other.config)
        self._is_users_choice = other._is_users_choice
        self.trust.setChecked(other.trust.isChecked())

    def follow(self, other: "ModelPicker") -> None:
        """Takes the user's choice there, unless the user has made a different one here."""
        is_in_step = not self._is_users_choice or self.chosen == self._followed
        if is_in_step and other._is_users_choice:
            self._is_users_choice = True
            if other.chosen != self.chosen:
                self.take_over(other)
        self._followed = other.chosen

    def list_saved(self) -> None:
        """Those that were painted, trained or adapted, the latest first."""
        self.saved.clear()
        for path in sorted(results_folder().glob(f"*/{CONFIG}"), key=lambda p: -p.stat().st_mtime):
            with suppress(StainShiftError):
                select = partial(self.select, folder := path.parent, find_classifier(folder)[1])
                self.saved.addAction(folder.name.replace("&", "&&"), select)
        self.saved.setEnabled(not self.saved.isEmpty())

    def suggest_for(self, data: Slide | Path | None) -> None:
        """Until the user picks a model, the samples get theirs and real slides get the first."""
        if data and not self._is_users_choice:
            is_demo = is_sample(data.path if isinstance(data, Slide) else data)
            self.box.setCurrentIndex(self.box.findText(DEMO_MODEL) if is_demo else 0)

    def _list(self, model: str | Path, config: ModelConfig) -> int:
        for index, (listed, _) in enumerate(self._models):
            if listed == model:
                self._models[index] = model, config
                return index
        self._models.append((model, config))
        self.box.addItem(model.name if isinstance(model, Path) else model)
        return len(self._models) - 1

    def _remember_choice(self, *_: object) -> None:
        self._is_users_choice = True

    def _announce(self, *_: object) -> None:
        self.trust.setChecked(False)
        self.notice.say(self.config.notice)
        self.changed.emit()

    def _browse(self) -> None:
        if name := QFileDialog.getExistingDirectory(self, "Choose a model's folder"):
            self.choose(Path(name))

    def _ask_name(self) -> None:
        question = "A WSInfer model, or any owner/name. It will be downloaded."
        name, accepted = QInputDialog.getItem(self, "Hugging Face", question, WSINFER_ZOO)
        if accepted and name.strip():
            self.choose(name.strip())


class GanPicker(QWidget):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.box = choice(((n, n) for n in bundled_gans()), "The model that knows the labs’ looks.")
        self.setLayout(column(row(self.box, button("…", self._browse, "Choose another’s folder"))))
        self.box.currentIndexChanged.connect(self.changed)

    @property
    def value(self) -> str:
        return str(self.box.currentData())

    def _browse(self) -> None:
        if name := QFileDialog.getExistingDirectory(self, "A HistAuGAN’s folder"):
            self.box.addItem(Path(name).name, name)
            self.box.setCurrentIndex(self.box.count() - 1)
