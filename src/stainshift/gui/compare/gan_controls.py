"""Choosing a HistAuGAN and its style."""

from collections.abc import Iterable
from pathlib import Path

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QCheckBox, QFileDialog, QMenu, QPushButton, QWidget

from stainshift.compare.panes import GanRecipe, cached_gan
from stainshift.core.bundled import DEFAULT_GAN
from stainshift.gui.parts import Folded, Slider, button, choice, column, form, row
from stainshift.gui.tasks import TaskBar, single_step
from stainshift.histaugan.config import ATTRIBUTES, GanConfig, find_gan
from stainshift.histaugan.styles import Style, random_attribute

_ATTRIBUTE_RANGE = 3


class GanControls(QWidget):
    """The weights follow domain A, domain B and the position between them until one is moved."""

    changed = Signal()
    refit_needed = Signal()

    def __init__(self, position: Slider) -> None:
        super().__init__()
        self._position, self._draws = position, 0
        self._models: list[tuple[str | Path, GanConfig]] = [(DEFAULT_GAN, find_gan(DEFAULT_GAN)[1])]
        self._is_between = True
        self.model, self.domain_a, self.domain_b = choice([(DEFAULT_GAN, None)]), choice(), choice()
        self.tasks, self.ends = TaskBar(interval_ms=20), QCheckBox("Also show domains A and B")
        self.weights: list[Slider] = []
        self.attributes = [
            Slider(
                0,
                -_ATTRIBUTE_RANGE,
                _ATTRIBUTE_RANGE,
                "Standard deviations from the typical look.",
                "σ",
            )
            for _ in range(ATTRIBUTES)
        ]
        other, self.style_button = QPushButton("Other"), QPushButton("Style")
        other.setMenu(menu := QMenu(other))
        menu.addAction("From a folder…", self._browse_folder)
        menu.addAction("From the authors’ gan_weights.pth…", self._browse_weights)
        self.style_button.setMenu(menu := QMenu(self.style_button))
        menu.addAction("Typical for the domain", lambda: self._set_attribute([0] * ATTRIBUTES))
        menu.addAction("Like an image…", self._browse_image)
        self.random_button = button("New random style", self._draw_style)
        self.gallery_button = QPushButton("Gallery…")
        self._weights_box = QWidget()
        self._weights_box.setLayout(column())
        sliders = form({f"Attribute {n}": each for n, each in enumerate(self.attributes, 1)})
        fields = {
            "HistAuGAN": row(self.model, other),
            "Domain A": self.domain_a,
            "Domain B": self.domain_b,
        }
        self.setLayout(
            column(
                *(
                    form(fields),
                    self.ends,
                    row(self.random_button, self.style_button, self.gallery_button),
                ),
                *(
                    self.tasks,
                    Folded("Mix all domains", self._weights_box),
                    Folded("Attributes", sliders),
                ),
            )
        )
        self._list_domains()
        self.model.currentIndexChanged.connect(self._follow_model)
        self.ends.toggled.connect(lambda _: self.refit_needed.emit())
        for signal in (self.domain_a.currentIndexChanged, self.domain_b.currentIndexChanged):
            signal.connect(self._follow_domains)
        position.changed.connect(self._go_between)
        for slider in self.attributes:
            slider.changed.connect(self._announce)

    @property
    def recipe(self) -> GanRecipe:
        model, config = self._models[self.model.currentIndex()]
        weights = tuple(slider.value for slider in self.weights)
        return GanRecipe(
            model,
            config,
            self.domain_a.currentText(),
            self.domain_b.currentText(),
            None if self._is_between or not any(weights) else weights,
            tuple(slider.value for slider in self.attributes),
        )

    def choose(self, model: Path) -> None:
        def select(config: GanConfig) -> None:
            self._models.append((model, config))
            self.model.addItem(model.name)
            self.model.setCurrentIndex(len(self._models) - 1)

        cached_gan.cache_clear()
        self.tasks.start(
            "Loading", single_step("Loading", lambda: cached_gan(model).config), select
        )

    def imitate(self, image: Path) -> None:
        model = self.recipe.model

        def adopt(style: Style) -> None:
            if model == self.recipe.model:
                self._is_between = False
                _set_quietly(self.weights, style.weights)
                self._set_attribute(style.attribute)

        work = single_step("Measuring", lambda: cached_gan(model).style(like=image))
        self.tasks.start("Measuring its style", work, adopt)

    def _list_domains(self) -> None:
        config = self._models[self.model.currentIndex()][1]
        for box, name in zip((self.domain_a, self.domain_b), config.usual_pair, strict=True):
            box.blockSignals(True)
            box.clear()
            box.addItems(config.domains)
            box.setCurrentText(name)
            box.blockSignals(False)
        if old := self._weights_box.layout().takeAt(0):
            old.widget().deleteLater()
        self.weights = [Slider(0) for _ in config.domains]
        self._weights_box.layout().addWidget(
            form(dict(zip(config.domains, self.weights, strict=True)))
        )
        for slider in self.weights:
            slider.changed.connect(self._follow_weights)
        self._go_between()

    def _go_between(self, *_: object) -> None:
        self._is_between = True
        _set_quietly(self.weights, self.recipe.style(self._position.value).weights)

    def _follow_domains(self, *_: object) -> None:
        self._go_between()
        self.changed.emit()

    def _follow_weights(self, *_: object) -> None:
        self._is_between = False
        self.changed.emit()

    def _follow_model(self, *_: object) -> None:
        self._list_domains()
        self.refit_needed.emit()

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
        if name := QFileDialog.getOpenFileName(self, "The authors' weights", "", "Weights (*.pth)")[
            0
        ]:
            self.choose(Path(name))

    def _browse_image(self) -> None:
        if name := QFileDialog.getOpenFileName(self, "A slide or image to imitate")[0]:
            self.imitate(Path(name))


def _set_quietly(sliders: list[Slider], values: Iterable[float]) -> None:
    for slider, value in zip(sliders, values, strict=True):
        slider.set_quietly(value)
