"""What stains are fitted on, and what they are matched to."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stainshift.data.items import Item
from stainshift.data.loading import load_data
from stainshift.slides.colours import White
from stainshift.slides.formats import open_slide
from stainshift.slides.pixels import Pixels
from stainshift.slides.slide import Slide
from stainshift.stains.arrays import as_rgb
from stainshift.stains.profile import LabColours, StainProfile, Stains, Tones
from stainshift.stains.sample import StainSample
from stainshift.stains.sampling import sample_items, sample_pixels, sample_slide
from stainshift.stains.tones import as_tones, estimated
from stainshift.stains.vectors import Floats, unit_rows

if TYPE_CHECKING:
    from shapely import Geometry


@dataclass(frozen=True)
class Between:
    """A reference at `position` on the way from `first` (0) to `second` (1)."""

    first: "Reference"
    second: "Reference"
    position: float

    def _mixed(self, first: ArrayLike, second: ArrayLike) -> Floats:
        return (1 - self.position) * np.array(first) + self.position * np.array(second)

    def stains(self, method: str) -> Stains:
        a, b = self.first.stains(method), self.second.stains(method)
        vectors = unit_rows(self._mixed(a.vectors, b.vectors))
        return Stains(vectors=vectors.tolist(), maxima=self._mixed(a.maxima, b.maxima).tolist())

    @property
    def lab(self) -> LabColours:
        a, b = self.first.lab, self.second.lab
        mean, deviation = self._mixed([a.mean, a.deviation], [b.mean, b.deviation]).tolist()
        return LabColours(mean=mean, deviation=deviation)

    @property
    def tones(self) -> Tones:
        return as_tones(self._mixed(tones_of(self.first), tones_of(self.second)))


Reference = StainSample | StainProfile | Between
# A path is that of a slide, an image, a folder or a table.
StainSource = StainSample | Slide | str | PathLike[str] | Sequence[Item] | NDArray[np.generic]


def tones_of(reference: Reference) -> Tones:
    if isinstance(reference, StainProfile):
        return reference.tones or estimated(reference)
    return reference.tones


def as_sample(
    source: StainSource, white: White | None = None, area: "Geometry | None" = None
) -> StainSample:
    if isinstance(source, StainSample):
        return source
    if isinstance(source, list) and source and isinstance(source[0], Item):
        return sample_items(f"The set of tiles with {source[0].path}", source, white)
    if isinstance(source, str | PathLike):
        items = load_data(source)
        if area is None:
            return sample_items(str(source), items, white)
        source = open_slide(source)
    if isinstance(source, Slide):
        return sample_slide(source, area, white)
    rgb = as_rgb(np.asarray(source))
    return sample_pixels("The image", Pixels(rgb.reshape(-1, max(1, rgb.shape[-2]), 3)), white)
