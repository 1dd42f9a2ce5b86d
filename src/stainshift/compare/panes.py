"""What each pane of a comparison shows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from stainshift.core.errors import require_choice
from stainshift.histaugan.config import GanConfig
from stainshift.histaugan.styles import TYPICAL, Style
from stainshift.methods import COLOUR_AUGMENTATIONS, NORMALISERS, colour_steps
from stainshift.slides.slide import Slide
from stainshift.stains.maps import Colours, Unchanged, table_nodes
from stainshift.stains.matching import Dose, dosed_table, match
from stainshift.stains.references import Between, Reference
from stainshift.stains.restainer import Restainer
from stainshift.stains.sample import StainSample
from stainshift.stains.sampling import sample_slide

if TYPE_CHECKING:
    from stainshift.histaugan.model import HistAuGAN
    from stainshift.histaugan.rendering import Fitted

ORIGINAL, AUGMENTED = "original", "augmented"
GAN_A, GAN_MIX, GAN_B = "histaugan-a", "histaugan", "histaugan-b"
GAN_PANES = {GAN_A: "HistAuGAN A", GAN_MIX: "HistAuGAN", GAN_B: "HistAuGAN B"}
PANES = {ORIGINAL: "Original", **NORMALISERS, **GAN_PANES, AUGMENTED: "Augmented"}
DEFAULT_PANES = (ORIGINAL, "macenko", "spcn")
SLIDERS = {
    "strength": "Strength",
    "position": "A to B",
    "haematoxylin": "Haematoxylin",
    "eosin": "Eosin",
}


@lru_cache(2)
def cached_gan(model: str | Path) -> "HistAuGAN":
    from stainshift.histaugan.model import load_histaugan

    return load_histaugan(model)


@dataclass(frozen=True)
class GanRecipe:
    """Without `weights`, the mix lies between the two domains."""

    model: str | Path
    config: GanConfig
    domain_a: str
    domain_b: str
    weights: tuple[float, ...] | None = None
    attribute: tuple[float, ...] = TYPICAL

    def style(self, position: float, pane: str = GAN_MIX) -> Style:
        if self.weights and pane == GAN_MIX:
            return Style.of(
                self.config,
                dict(zip(self.config.domains, self.weights, strict=True)),
                self.attribute,
            )
        position = {GAN_A: 0, GAN_B: 1}.get(pane, position)
        return Style.between(self.config, self.domain_a, self.domain_b, position, self.attribute)


@dataclass(frozen=True)
class Recipe:
    """Every control's state. `position` runs from A (0) to B (1), in references and domains."""

    reference_a: Reference
    reference_b: Reference
    position: float = 0.0
    dose: Dose = field(default_factory=Dose)
    augmentation: str = "stain-strong"
    draw: int = 0
    gan: GanRecipe | None = None

    @property
    def reference(self) -> Reference:
        return Between(self.reference_a, self.reference_b, self.position)

    def with_slider(self, slider: str, value: float) -> "Recipe":
        if require_choice("slider", slider, SLIDERS) == "position":
            return replace(self, position=value, gan=self.gan and replace(self.gan, weights=None))
        return replace(self, dose=replace(self.dose, **{slider: value}))  # type: ignore[arg-type]

    def with_sliders_of(self, other: "Recipe") -> "Recipe":
        """Takes from `other` all that needs no slow fitting."""
        dose = replace(other.dose, only=self.dose.only)
        is_same_gan = self.gan and other.gan and self.gan.config is other.gan.config
        gan = other.gan if is_same_gan else self.gan
        return replace(other, dose=dose, augmentation=self.augmentation, draw=self.draw, gan=gan)

    def label(self, pane: str, is_network: bool = False) -> str:
        parts = [COLOUR_AUGMENTATIONS[self.augmentation] if pane == AUGMENTED else PANES[pane]]
        if pane in GAN_PANES and self.gan:
            weights = self.gan.style(self.position, pane).weights
            parts[0] += (
                f" ({self.gan.config.domains[weights.index(1)]})" if 1 in weights else " (mix)"
            )
            if self.gan.config.preset == "paper":
                parts.append("network" if is_network else "colour preview")
        return ", ".join(parts + [f"{self.dose.only} only"] * bool(self.dose.only))


class Comparison:
    """One slide, fitted once. After a pane's first call, its next restainer takes a few ms."""

    def __init__(self, slide: Slide) -> None:
        self.slide = slide
        self._augmented = lru_cache(4)(self._augment_nodes)
        self._fitted: dict[int, Fitted] = {}

    @cached_property
    def sample(self) -> StainSample:
        return sample_slide(self.slide)

    def prepare(self, panes: Sequence[str], recipe: Recipe) -> None:
        """Fit what these panes need, and load their compiled kernels."""
        for pane in panes:
            self.restainer(pane, recipe.with_slider("strength", 1))(np.zeros((1, 1, 3), np.uint8))

    def restainer(self, pane: str, recipe: Recipe) -> Restainer:
        if require_choice("pane", pane, PANES) == AUGMENTED:
            colours = self._augmented(recipe.augmentation, recipe.draw)
            return dosed_table(colours, self.sample.white, recipe.dose)
        if pane in GAN_PANES:
            assert recipe.gan
            style = recipe.gan.style(recipe.position, pane)
            return self.fitted_gan(recipe.gan).colour_map(style, recipe.dose)
        if pane != ORIGINAL:
            return match(self.sample, recipe.reference, pane, recipe.dose)
        if recipe.dose.only is None:
            return Unchanged()
        return match(self.sample, self.sample, "macenko", Dose(0, only=recipe.dose.only))

    def network(self, pane: str, recipe: Recipe) -> Restainer:
        """What an export of this HistAuGAN pane would hold; `restainer` is its colour preview."""
        assert recipe.gan
        return self.fitted_gan(recipe.gan).restainer(
            recipe.gan.style(recipe.position, pane), recipe.dose
        )

    def fitted_gan(self, gan: GanRecipe) -> "Fitted":
        """By the config's identity, since a folder can be trained again under the same name."""
        if id(gan.config) not in self._fitted:
            model = cached_gan(gan.model)
            self._fitted[id(gan.config)] = model.fitted_to(self.slide, self.sample)
        return self._fitted[id(gan.config)]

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
