"""The ticks and sliders that make `PaneSettings`, and the swatches of the fitted stains."""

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
    ORIGINAL,
    PANES,
    REFERENCE,
    SLIDERS,
    PaneSettings,
)
from stainshift.gui.compare.gan_controls import GanControls
from stainshift.gui.parts import Slider, button, choice, column, form, grid, row, stack
from stainshift.gui.reference_picker import ReferencePicker
from stainshift.methods import COLOUR_AUGMENTATIONS
from stainshift.stains.matching import STAIN_NAMES, Dose
from stainshift.stains.profile import Stains

_MAIN_TIPS = {
    "macenko": "Gives pale, middle and dark tissue the target’s colours. Blood and pigment keep "
    "their own.",
    "spcn": "Structure-preserving colour normalisation: separates the two stains, and gives each "
    "the target’s colour.",
    GAN_MIX: "A network that redraws the slide in the look of another lab. To a lab that it was "
    "not trained on, it can only come near.",
    "reinhard": "Matches the target’s average colour and its spread.",
}
_TIPS = {
    **_MAIN_TIPS,
    ORIGINAL: "The slide as it was scanned.",
    REFERENCE: "The target itself, if it is a slide or a picture. A saved profile has no pixels.",
    AUGMENTED: "A random change of colour, as used in training.",
    "textbook-macenko": "Macenko as published. It can look muddy or too vivid, and it changes the "
    "colour of blood.",
}


class Controls(QWidget):
    """The owner places `gan` and `more`, which are for those who know the methods."""

    changed = Signal()

    def __init__(self, viewer: Viewer) -> None:
        super().__init__()
        self._draw = 0
        self.ticks = {
            pane: QCheckBox(name) for pane, name in PANES.items() if pane not in (GAN_A, GAN_B)
        }
        for pane, tick in self.ticks.items():
            tick.setChecked(pane in DEFAULT_PANES)
            tick.setToolTip(
                _TIPS.get(pane, "The method as the staintools package has it, if installed.")
            )
            tick.setEnabled(pane in _TIPS or find_spec("staintools") is not None)
            tick.toggled.connect(self._announce)
        self.target = ReferencePicker(viewer, "centre-0")
        self.second = ReferencePicker(viewer, "centre-2")
        self.second.box.setToolTip("A second lab. The Blend slider moves every pane towards it.")
        self.sliders = {
            "position": Slider(0, tip="From the target (0 %) to the second target (100 %)."),
            "strength": Slider(1, tip="How far to restain. 0 % is exactly the original."),
            **{
                name: Slider(1, 0, 2, f"More or less {name} than the target.")
                for name in STAIN_NAMES
            },
        }
        self.only = choice(
            [("Both stains", None), *((f"{n.capitalize()} only", n) for n in STAIN_NAMES)],
            "Show one of the two stains alone.",
        )
        self.augmentation = choice(
            ((text, name) for name, text in COLOUR_AUGMENTATIONS.items()), _TIPS[AUGMENTED]
        )
        self.draw_button = button("Shuffle", self._draw_again, "A new random augmentation.")
        self.swatches, self.gan = Swatches(), GanControls()
        fields = {
            "Target": self.target,
            "Second target": self.second,
            **{SLIDERS[name]: slider for name, slider in self.sliders.items()},
        }
        self.setLayout(column(grid([self.ticks[pane] for pane in _MAIN_TIPS], 4), form(fields)))
        self.more = stack(
            form({"Show": self.only, "Augment": row(self.augmentation, self.draw_button)}),
            grid([tick for pane, tick in self.ticks.items() if pane not in _MAIN_TIPS], 2),
            self.swatches,
        )
        for signal in (self.target.changed, self.second.changed, self.sliders["position"].changed):
            signal.connect(self.gan.follow_target)
        signals = [self.target.changed, self.second.changed, self.gan.changed]
        for signal in signals + [slider.changed for slider in self.sliders.values()]:
            signal.connect(self._announce)
        self.gan.model_changed.connect(self._offer_domains)
        self.only.currentIndexChanged.connect(self._announce)
        self.augmentation.currentIndexChanged.connect(self._draw_again)

    @property
    def panes(self) -> list[str]:
        ticked = [pane for pane, tick in self.ticks.items() if tick.isChecked()]
        ticked += [GAN_A, GAN_B] * (GAN_MIX in ticked and self.gan.ends.isChecked())
        return [pane for pane in PANES if pane in ticked]

    @property
    def settings(self) -> PaneSettings:
        values = {name: slider.value for name, slider in self.sliders.items()}
        return PaneSettings(
            self.target.target,
            self.second.target,
            values.pop("position"),
            Dose(**values, only=self.only.currentData()),
            self.augmentation.currentData(),
            self._draw,
            self.gan.settings,
        )

    def _offer_domains(self) -> None:
        """Another HistAuGAN is tried on its own labs, unless the user has given a picture."""
        gan = self.gan.settings
        for picker, name in zip((self.target, self.second), gan.config.usual_pair, strict=True):
            picker.offer_domains(gan.config.domains)
            if picker.target.domain and picker.target.domain not in gan.config.domains:
                picker.select_domain(name)
        self.changed.emit()

    def _draw_again(self, *_: object) -> None:
        self._draw += 1
        self.ticks[AUGMENTED].setChecked(True)
        self.changed.emit()

    def _announce(self, *_: object) -> None:
        self.changed.emit()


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

    def show_stains(self, stains: dict[str, tuple[Stains, Stains]]) -> None:
        """The slide's and the target's, of the first method, if there is one."""
        self.setVisible(bool(stains))
        if not stains:
            return
        method, pair = next(iter(stains.items()))
        self.title.setText(f"{PANES[method]} stains")
        densities = [np.array(each.vectors) * np.array(each.maxima)[:, None] for each in pair]
        for square, density in zip(self.squares, np.concatenate(densities), strict=True):
            colour = bytes((255 * np.exp(-density)).astype(np.uint8))
            style = f"background: #{colour.hex()}; color: {'black' if colour[1] > 130 else 'white'}"
            if style != square.styleSheet():
                square.setStyleSheet(style)
