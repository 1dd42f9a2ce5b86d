"""The patches that a HistAuGAN is trained on."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from stainshift.core.errors import DataError, NoTissueError
from stainshift.core.identity import digest_of
from stainshift.core.progress import Progress
from stainshift.core.spacing import evenly
from stainshift.data.items import Item
from stainshift.data.patch_sets import PatchSet, cut_patches
from stainshift.histaugan.calibration import SlideColours
from stainshift.histaugan.config import TissueColour
from stainshift.histaugan.presets import Preset
from stainshift.histaugan.rendering import to_tensor
from stainshift.parallel.threads import map_ahead
from stainshift.slides.colours import White
from stainshift.slides.patches import PatchShape
from stainshift.slides.pixels import RGB
from stainshift.stains.sample import MIN_PIXELS, StainSample
from stainshift.stains.sampling import sample_slide

_KEPT_CONTEXT = 2048
_PIXELS_PER_ROW = 256
_STAIN_SPREAD, _HUE_SPREAD = 0.08, 0.3


@dataclass(frozen=True)
class Source:
    """One tile or slide: its patches in the cache, and a sample of all its tissue."""

    patches: PatchSet
    context: RGB
    white: White

    def sample(self) -> StainSample:
        return StainSample("A training image", self.context, self.white)


class DomainPatches:
    def __init__(self, preset: Preset) -> None:
        self._preset = preset
        self.sources: list[list[Source]] = []

    def read(
        self, domains: Mapping[str, Sequence[Item]], mpp: float | None
    ) -> Iterator[Progress[dict[str, float]]]:
        side, budget = self._preset.patch, self._preset.patches_per_domain
        shape = PatchShape(side * (mpp or 1.0), side, (side, side))
        for name, items in domains.items():
            chosen, sources = evenly(items, budget), []
            with suppress(NoTissueError):
                patches = yield from cut_patches(chosen, shape, None, budget, cuts_tiles=True)
                for index, sample in enumerate(map_ahead(lambda i: sample_slide(i.open()), chosen)):
                    own = patches.subset(patches.items == index)
                    if len(own) and len(sample.pixels) >= MIN_PIXELS:
                        context = np.array(evenly(sample.pixels, _KEPT_CONTEXT))
                        sources.append(Source(own, context, sample.white))
                    yield Progress(f"Reading {name}", index + 1, len(chosen), {})
            if not sources:
                raise DataError(
                    f"The lab '{name}' has no tissue patch of {side} pixels, as in {items[0].path}."
                )
            self.sources.append(sources)

    @property
    def digest(self) -> str:
        return digest_of([[source.patches.digest for source in lab] for lab in self.sources])

    def tissue_colours(self) -> list[TissueColour]:
        """For each domain, the mean colour of its images. Those with few nuclei say little about
        how crisp nuclei are, so the contrast is that of the upper quartile."""
        labs = (
            np.array([SlideColours.of(each.sample()).tissue_colour() for each in lab])
            for lab in self.sources
        )
        return [
            TissueColour(*lab.mean(axis=0).tolist())._replace(
                contrast=float(np.quantile(lab[:, -1], 0.75))
            )
            for lab in labs
        ]

    def batch(self, domains: Tensor, as_colours: bool) -> Tensor:
        """For each domain a random image of it, and a random crop of that. `as_colours` gives the
        rows of pixels that the fast preset takes."""
        rng, crop, images = (
            np.random.default_rng(int(torch.randint(2**31, ()))),
            self._preset.crop,
            [],
        )
        for domain in domains.tolist():
            source = self.sources[domain][rng.integers(len(self.sources[domain]))]
            patch = source.patches.read([rng.integers(len(source.patches))])[0]
            if as_colours:
                pools = patch.reshape(-1, 3), source.context
                rows = [pool[rng.integers(len(pool), size=_PIXELS_PER_ROW)] for pool in pools]
                images.append(_varied(np.stack(rows) / np.array(source.white, np.float32), rng))
            else:
                top, left = rng.integers(len(patch) - crop + 1, size=2)
                images.append(
                    patch[top : top + crop, left : left + crop][:, :: rng.choice([1, -1])]
                )
        return to_tensor(np.stack(images))


def _varied(colours: NDArray[np.floating], rng: np.random.Generator) -> NDArray[np.float32]:
    """A lab's slides differ more than its few training images show: in the depth of each channel,
    and in how far their hues spread. Takes colours from 0 to 1, and gives them from 0 to 255."""
    density = -np.log(colours.clip(1 / 255))
    usual = density[-1].mean(axis=0)
    plain = density.mean(axis=-1, keepdims=True) * usual / usual.mean()
    density = plain + (density - plain) * np.exp(rng.normal(0, _HUE_SPREAD))
    return (255 * np.exp(-density * np.exp(rng.normal(0, _STAIN_SPREAD, 3)))).astype(np.float32)
