"""Choosing a HistAuGAN and its style."""

from collections.abc import Iterable
from pathlib import Path

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QCheckBox, QFileDialog, QMenu, QPushButton, QWidget

from stainshift.compare.panes import GanSettings, cached_gan
from stainshift.core.bundled import DEFAULT_GAN
from stainshift.gui.parts import Folded, Slider, button, choice, column, form, row
from stainshift.gui.tasks import TaskBar, single_step
from stainshift.histaugan.config import ATTRIBUTES, GanConfig, find_gan
from stainshift.histaugan.styles import random_attribute

_ATTRIBUTE_RANGE = 3


class GanControls(QWidget):
    """It aims at the target like every other pane, until one of its own weights is moved."""

    changed = Signal()
    model_changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._draws = 0
        self._models: list[tuple[str | Path, GanConfig]] = [(DEFAULT_GAN, find_gan(DEFAULT_GAN)[1])]
        self.model = choice([(DEFAULT_GAN, None)], "The network, named after its training slides.")
        self.tasks, self.ends = TaskBar(interval_ms=20), QCheckBox("Also show both targets")
        self.ends.setToolTip("Two more panes, for the two ends of the Blend slider.")
        self.weights: list[Slider] = []
        tip = "Standard deviations from the target’s look."
        self.attributes = [
            Slider(0, -_ATTRIBUTE_RANGE, _ATTRIBUTE_RANGE, tip, "σ") for _ in range(ATTRIBUTES)
        ]
        other = QPushButton("Other", toolTip="Use a HistAuGAN of your own.")
        other.setMenu(menu := QMenu(other))
        menu.addAction("From a folder…", self._browse_folder)
        menu.addAction("From the authors’ gan_weights.pth…", self._browse_weights)
        self.random_button = button(
            "Random style", self._draw_style, "Another look that the target’s slides could have."
        )
        self.reset_button = button("Reset", self._reset, "Back to the target’s typical look.")
        self.gallery_button = QPushButton(
            "Gallery…", toolTip="The middle of the view in many styles."
        )
        self._weights_box = QWidget()
        self._weights_box.setLayout(column())
        sliders = form({f"Attribute {n}": each for n, each in enumerate(self.attributes, 1)})
        self.setLayout(
            column(
                *(form({"Network": row(self.model, other)}), self.ends),
                *(row(self.random_button, self.reset_button, self.gallery_button), self.tasks),
                Folded("Mix its labs, in place of the target", self._weights_box),
                Folded("Attributes", sliders),
            )
        )
        self._list_domains()
        self.model.currentIndexChanged.connect(self._follow_model)
        self.ends.toggled.connect(self._announce)
        for slider in self.attributes:
            slider.changed.connect(self._announce)

    @property
    def settings(self) -> GanSettings:
        weights = tuple(slider.value for slider in self.weights)
        attribute = tuple(slider.value for slider in self.attributes)
        model, config = self._models[self.model.currentIndex()]
        return GanSettings(model, config, weights if any(weights) else None, attribute)

    def follow_target(self, *_: object) -> None:
        _set_quietly(self.weights, [0] * len(self.weights))

    def choose(self, model: Path) -> None:
        def select(config: GanConfig) -> None:
            self._models.append((model, config))
            self.model.addItem(model.name)
            self.model.setCurrentIndex(len(self._models) - 1)

        cached_gan.cache_clear()
        self.tasks.start(
            "Loading", single_step("Loading", lambda: cached_gan(model).config), select
        )

    def _list_domains(self) -> None:
        config = self._models[self.model.currentIndex()][1]
        if old := self._weights_box.layout().takeAt(0):
            old.widget().deleteLater()
        self.weights = [
            Slider(0, tip="This lab’s share in HistAuGAN’s pane.") for _ in config.domains
        ]
        self._weights_box.layout().addWidget(
            form(dict(zip(config.domains, self.weights, strict=True)))
        )
        for slider in self.weights:
            slider.changed.connect(self._announce)

    def _follow_model(self, *_: object) -> None:
        self._list_domains()
        self.model_changed.emit()

    def _reset(self) -> None:
        self.follow_target()
        self._set_attribute([0] * ATTRIBUTES)

    def _announce(self, *_: object) -> None:
        self.changed.emit()

    def _set_attribute(self, values: Iterable[float]) -> None:
        _set_quietly(self.attributes, values)
        self.changed.emit()

    def _draw_style(self) -> None:
        self._draws += 1
        self._set_attribute(random_attribute(self._draws))

    def _browse_folder(self) -> None:
        if name := QFileDialog.getExistingDirectory(self, "A HistAuGAN's folder"):
            self.choose(Path(name))

    def _browse_weights(self) -> None:
        kinds = "Weights (*.pth)"
        if name := QFileDialog.getOpenFileName(self, "The authors' weights", "", kinds)[0]:
            self.choose(Path(name))


def _set_quietly(sliders: list[Slider], values: Iterable[float]) -> None:
    for slider, value in zip(sliders, values, strict=True):
        slider.set_quietly(value)
