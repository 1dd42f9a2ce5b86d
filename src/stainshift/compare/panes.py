"""What each pane of a comparison shows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from stainshift.compare.targets import ReferenceView, Target
from stainshift.core.errors import require_choice
from stainshift.histaugan.config import GanConfig, TissueColour
from stainshift.histaugan.styles import TYPICAL, Style
from stainshift.methods import COLOUR_AUGMENTATIONS, NORMALISERS, colour_steps
from stainshift.slides.geometry import Box
from stainshift.slides.slide import Slide
from stainshift.stains.maps import Colours, Unchanged, table_nodes
from stainshift.stains.matching import Dose, dosed_table, match
from stainshift.stains.references import Between, Reference
from stainshift.stains.restainer import RestainedSlide, Restainer
from stainshift.stains.sample import StainSample
from stainshift.stains.sampling import sample_slide

if TYPE_CHECKING:
    from stainshift.histaugan.model import HistAuGAN
    from stainshift.histaugan.rendering import Fitted

ORIGINAL, REFERENCE, AUGMENTED = "original", "reference", "augmented"
GAN_A, GAN_MIX, GAN_B = "histaugan-a", "histaugan", "histaugan-b"
GAN_PANES = (GAN_A, GAN_MIX, GAN_B)
PANES = {
    ORIGINAL: "Original",
    REFERENCE: "Reference",
    **NORMALISERS,
    **dict.fromkeys(GAN_PANES, "HistAuGAN"),
    AUGMENTED: "Augmented",
}
DEFAULT_PANES = (ORIGINAL, REFERENCE, "macenko", "spcn", GAN_MIX)
SLIDERS = {
    "strength": "Strength",
    "position": "Blend",
    "haematoxylin": "Haematoxylin",
    "eosin": "Eosin",
}


@lru_cache(2)
def cached_gan(model: str | Path) -> "HistAuGAN":
    from stainshift.histaugan.model import load_histaugan

    return load_histaugan(model)


@dataclass(frozen=True)
class GanSettings:
    """`weights` of its domains take the place of the target. `attribute` moves the style from the
    target's own."""

    model: str | Path
    config: GanConfig
    weights: tuple[float, ...] | None = None
    attribute: tuple[float, ...] = TYPICAL

    def knows(self, target: Target) -> bool:
        """Whether the target is among the labs that it was trained on."""
        domain = target.domain
        return domain is not None and (target.reference is None or domain in self.config.domains)


@dataclass(frozen=True)
class PaneSettings:
    """Every control's state. `position` runs from the target (0) to the second one (1)."""

    target: Target
    second: Target
    position: float = 0.0
    dose: Dose = field(default_factory=Dose)
    augmentation: str = "stain-strong"
    draw: int = 0
    gan: GanSettings | None = None

    def shares(self, pane: str = "") -> list[tuple[Target, float]]:
        """The targets that this pane aims at."""
        position = {GAN_A: 0, GAN_B: 1}.get(pane, self.position)
        pairs = (self.target, 1 - position), (self.second, position)
        return [(target, share) for target, share in pairs if share > 0]

    @property
    def pictured(self) -> Target | None:
        """The nearer of the targets that have pixels."""
        targets = [self.target, self.second][:: -1 if self.position > 0.5 else 1]
        return next((target for target in targets if target.picture), None)

    def with_slider(self, slider: str, value: float) -> "PaneSettings":
        if require_choice("slider", slider, SLIDERS) == "position":
            return replace(self, position=value, gan=self.gan and replace(self.gan, weights=None))
        return replace(self, dose=replace(self.dose, **{slider: value}))  # type: ignore[arg-type]

    def label(self, pane: str, is_network: bool = False) -> str:
        """The pane's method and its target."""
        if pane == REFERENCE and self.pictured:
            return f"Reference: {self.pictured.short_name}"
        parts = [COLOUR_AUGMENTATIONS[self.augmentation] if pane == AUGMENTED else PANES[pane]]
        names = [target.short_name for target, _ in self.shares(pane)]
        if pane in GAN_PANES and (gan := self.gan):
            names = [f"{'near ' * (not gan.knows(t))}{t.short_name}" for t, _ in self.shares(pane)]
            if gan.weights and pane == GAN_MIX:
                names = [n for n, w in zip(gan.config.domains, gan.weights, strict=True) if w]
            parts += ["varied"] * any(gan.attribute)
            parts += ["network" if is_network else "colour preview"] * (
                gan.config.preset == "paper"
            )
        if pane not in (ORIGINAL, AUGMENTED):
            parts[0] += f" → {' + '.join(dict.fromkeys(names))}"
        return ", ".join(parts + [f"{self.dose.only} only"] * bool(self.dose.only))


class Comparison:
    """One slide, fitted once. After a pane's first call, its next restainer takes a few ms."""

    def __init__(self, slide: Slide) -> None:
        self.slide = slide
        self._augmented = lru_cache(4)(self._augment_nodes)
        self._fitted: dict[int, Fitted] = {}
        self._styles: dict[tuple[Target, int], Style] = {}
        self._references: dict[tuple[Target, int], Reference] = {}

    @cached_property
    def sample(self) -> StainSample:
        return sample_slide(self.slide)

    def restainers(
        self, panes: Sequence[str], settings: PaneSettings, view: Box
    ) -> dict[str, Restainer]:
        """The reference's pane is placed in `view`, and left out if no target has pixels."""
        found: dict[str, Restainer] = {}
        for pane in panes:
            if pane != REFERENCE:
                found[pane] = self.restainer(pane, settings)
            elif target := settings.pictured:
                found[pane] = ReferenceView.of(target, self.slide.mpp, view)
        return found or {ORIGINAL: self.restainer(ORIGINAL, settings)}

    def restainer(self, pane: str, settings: PaneSettings) -> Restainer:
        dose = settings.dose
        if require_choice("pane", pane, PANES) == AUGMENTED:
            colours = self._augmented(settings.augmentation, settings.draw)
            return dosed_table(colours, self.sample.white, dose)
        if pane in GAN_PANES:
            assert settings.gan
            return self.fitted_gan(settings.gan).colour_map(self.style(pane, settings), dose)
        if pane != ORIGINAL:
            return match(self.sample, self.reference(settings), pane, dose)
        if dose.only is None:
            return Unchanged()
        return match(self.sample, self.sample, "macenko", Dose(0, only=dose.only))

    def network(self, pane: str, settings: PaneSettings) -> Restainer:
        """What an export of this HistAuGAN pane would hold; `restainer` is its colour preview."""
        assert settings.gan
        return self.fitted_gan(settings.gan).restainer(self.style(pane, settings), settings.dose)

    def reference(self, settings: PaneSettings) -> Reference:
        ends = [self._reference_of(target, settings.gan) for target, _ in settings.shares()]
        return Between(ends[0], ends[-1], settings.position)

    def style(self, pane: str, settings: PaneSettings) -> Style:
        gan = settings.gan
        assert gan
        if gan.weights and pane == GAN_MIX:
            weights = dict(zip(gan.config.domains, gan.weights, strict=True))
            return Style.of(gan.config, weights, gan.attribute)
        targets, shares = zip(*settings.shares(pane), strict=True)
        styles = [self._style_of(target, gan) for target in targets]
        mix = np.dot(shares, [style.weights for style in styles])
        attribute = np.dot(shares, [style.attribute for style in styles]) + gan.attribute
        tissue = None
        if (known := gan.config.tissue_colours) and any(style.tissue for style in styles):
            # A lab that it was not trained on keeps its own colour and contrast.
            colours = [style.tissue or np.dot(style.weights, known) for style in styles]
            tissue = TissueColour(*np.dot(shares, np.array(colours)).tolist())
        return Style(tuple(mix.tolist()), tuple(attribute.tolist()), tissue, gan.attribute)

    def nearest_domains(self, settings: PaneSettings) -> list[str]:
        """Of the two targets."""
        assert settings.gan
        styles = self.style(GAN_A, settings), self.style(GAN_B, settings)
        return [settings.gan.config.domains[np.argmax(style.weights)] for style in styles]

    def fitted_gan(self, gan: GanSettings) -> "Fitted":
        """By the config's identity, since a folder can be trained again under the same name."""
        if id(gan.config) not in self._fitted:
            model = cached_gan(gan.model)
            self._fitted[id(gan.config)] = model.fitted_to(self.slide, self.sample)
        return self._fitted[id(gan.config)]

    def _style_of(self, target: Target, gan: GanSettings) -> Style:
        """For a lab that it was not trained on, it imitates this slide in that lab's stain."""
        if gan.knows(target):
            return Style.of(gan.config, target.domain or {})
        if (key := (target, id(gan.config))) not in self._styles:
            assert target.reference
            like = match(self.sample, target.reference, "reinhard", Dose())
            self._styles[key] = cached_gan(gan.model).style(like=RestainedSlide(self.slide, like))
        return self._styles[key]

    def _reference_of(self, target: Target, gan: GanSettings | None) -> Reference:
        """A lab that only HistAuGAN knows has the stains of this slide as HistAuGAN renders it."""
        if target.reference is not None:
            return target.reference
        assert gan
        if (key := (target, id(gan.config))) not in self._references:
            restain = self.fitted_gan(gan).colour_map(self._style_of(target, gan), Dose())
            pixels = restain(self.sample.pixels[None])[0]
            self._references[key] = StainSample(target.name, pixels, self.sample.glass)
        return self._references[key]

    def _augment_nodes(self, name: str, seed: int) -> Colours:
        """The table's colours ride below the tissue, from which the steps take their statistics."""
        import torch

        from stainshift.stains.augment.pipeline import Augmentation

        nodes = table_nodes().reshape(-1, 33, 3)
        glass = np.full((len(self.sample.pixels) // 200, 33, 3), self.sample.white)
        tissue = np.resize(self.sample.pixels, (len(self.sample.pixels) // 33 + 1, 33, 3))
        image = np.concatenate([tissue, glass, nodes]).clip(0, 255).astype(np.float32) / 255
        augment, batch = (
            Augmentation(colour_steps(name), seed),
            torch.from_numpy(image).permute(2, 0, 1),
        )
        # Some augmentations leave an image alone by chance. A preview of that would show nothing.
        for _ in range(20):
            if not torch.equal(result := augment(batch, len(tissue) + len(glass)), batch):
                break
        return result.permute(1, 2, 0)[-len(nodes) :].numpy().reshape(table_nodes().shape) * 255
