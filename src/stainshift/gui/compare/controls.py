"""The ticks and sliders that make a `Recipe`, and the swatches of the fitted stains."""

from importlib.util import find_spec

import numpy as np
from napari import Viewer
from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QCheckBox, QLabel, QWidget

from stainshift.compare.panes import (
    AUGMENTED,
    DEFAULT_PANES,
    GAN_A,
    GAN_B,
    GAN_MIX,
    PANES,
    SLIDERS,
    Recipe,
)
from stainshift.gui.compare.gan_controls import GanControls
from stainshift.gui.parts import Slider, button, choice, column, form, grid, row
from stainshift.gui.reference_picker import ReferencePicker
from stainshift.gui.slide_picker import SlidePicker
from stainshift.methods import COLOUR_AUGMENTATIONS
from stainshift.stains.matching import STAIN_NAMES, Dose
from stainshift.stains.profile import Stains

_TICKS_PER_ROW = 3
_TIPS = {
    "macenko": "Separates haematoxylin from eosin, and gives each the reference’s colour.",
    "spcn": "Structure-preserving colour normalisation: Macenko’s idea, separated another way.",
    "reinhard": "Matches the reference’s average colour and its spread.",
    GAN_MIX: "A network that redraws the slide in the look of another lab.",
    AUGMENTED: "A random change of colour, as used in training.",
}


class Controls(QWidget):
    """`changed` needs only new numbers; `refit_needed` may need slow work first."""

    changed = Signal()
    refit_needed = Signal()

    def __init__(self, viewer: Viewer, slides: SlidePicker) -> None:
        super().__init__()
        self._draw = 0
        self.ticks = {
            pane: QCheckBox(name) for pane, name in PANES.items() if pane not in (GAN_A, GAN_B)
        }
        for pane, tick in self.ticks.items():
            tick.setChecked(pane in DEFAULT_PANES)
            tick.setToolTip(_TIPS.get(pane, ""))
            tick.toggled.connect(self._ask_refit)
        extra = [tick for pane, tick in self.ticks.items() if pane.startswith("staintools")]
        self.extra_ticks = grid(extra, 1)
        self.extra_ticks.setEnabled(find_spec("staintools") is not None)
        self.reference_a = ReferencePicker(viewer, slides, "centre-0")
        self.reference_b = ReferencePicker(viewer, slides, "centre-2")
        self.sliders = {
            "position": Slider(
                0, tip="From reference A to reference B, and from domain A to domain B."
            ),
            "strength": Slider(1, tip="0 % is exactly the original."),
            **{name: Slider(1, 0, 2, f"The amount of {name}.") for name in STAIN_NAMES},
        }
        self.only = choice(
            [("Both stains", None), *((f"{n.capitalize()} only", n) for n in STAIN_NAMES)]
        )
        self.augmentation = choice((text, name) for name, text in COLOUR_AUGMENTATIONS.items())
        self.draw_button = button("Shuffle", self._draw_again, "A new random augmentation.")
        self.swatches, self.gan = Swatches(), GanControls(self.sliders["position"])
        self.gan.hide()
        self.ticks[GAN_MIX].toggled.connect(self.gan.setVisible)
        self.gan.changed.connect(self.changed)
        self.gan.refit_needed.connect(self.refit_needed)
        fields = {
            "Reference A": self.reference_a,
            "Reference B": self.reference_b,
            **{SLIDERS[name]: slider for name, slider in self.sliders.items()},
            "Show": self.only,
            "Augment": row(self.augmentation, self.draw_button),
        }
        ticks = grid([tick for tick in self.ticks.values() if tick not in extra], _TICKS_PER_ROW)
        self.setLayout(column(ticks, form(fields), self.swatches, self.gan))
        for slider in self.sliders.values():
            slider.changed.connect(self._announce)
        self.reference_a.changed.connect(self.changed)
        self.reference_b.changed.connect(self.changed)
        self.only.currentIndexChanged.connect(self._ask_refit)
        self.augmentation.currentIndexChanged.connect(self._draw_again)

    @property
    def panes(self) -> list[str]:
        ticked = [pane for pane, tick in self.ticks.items() if tick.isChecked()]
        ticked += [GAN_A, GAN_B] * (GAN_MIX in ticked and self.gan.ends.isChecked())
        return [pane for pane in PANES if pane in ticked]

    @property
    def recipe(self) -> Recipe:
        values = {name: slider.value for name, slider in self.sliders.items()}
        return Recipe(
            self.reference_a.profile,
            self.reference_b.profile,
            values.pop("position"),
            Dose(**values, only=self.only.currentData()),
            self.augmentation.currentData(),
            self._draw,
            self.gan.recipe,
        )

    def _draw_again(self, *_: object) -> None:
        self._draw += 1
        if self.ticks[AUGMENTED].isChecked():
            self.refit_needed.emit()
        self.ticks[AUGMENTED].setChecked(True)

    def _announce(self, *_: object) -> None:
        self.changed.emit()

    def _ask_refit(self, *_: object) -> None:
        self.refit_needed.emit()


class Swatches(QWidget):
    """Each fitted stain at its 99th percentile: this slide's, and the reference's."""

    def __init__(self) -> None:
        super().__init__()
        self.title = QLabel()
        self.squares = [QLabel(letter) for letter in "HEHE"]
        for square in self.squares:
            square.setFixedSize(26, 18)
            square.setAlignment(Qt.AlignmentFlag.AlignCenter)
        slide, reference = self.squares[:2], self.squares[2:]
        self.setLayout(column(row(self.title, *slide, QLabel("to"), *reference)))
        self.setToolTip("The stains found in this slide, and those that it is being given.")
        self.hide()

    def show_stains(self, method: str, slide: Stains, reference: Stains) -> None:
        self.title.setText(f"{PANES[method]} stains")
        densities = [
            np.array(each.vectors) * np.array(each.maxima)[:, None] for each in (slide, reference)
        ]
        for square, density in zip(self.squares, np.concatenate(densities), strict=True):
            colour = bytes((255 * np.exp(-density)).astype(np.uint8))
            style = f"background: #{colour.hex()}; color: {'black' if colour[1] > 130 else 'white'}"
            if style != square.styleSheet():
                square.setStyleSheet(style)
        self.show()
