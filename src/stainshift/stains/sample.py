"""The tissue pixels that a method is fitted on, and what is estimated from them."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from stainshift.core.errors import NoTissueError, StainError
from stainshift.slides.colours import PURE_WHITE, White, density_table
from stainshift.slides.pixels import RGB
from stainshift.stains import macenko, reinhard, spcn, staintools, tones
from stainshift.stains.cielab import TO_RELATIVE_XYZ, linear_light
from stainshift.stains.names import TEXTBOOK_MACENKO
from stainshift.stains.pigments import PigmentLimits, find_limits
from stainshift.stains.profile import LabColours, StainProfile, Stains, Tones
from stainshift.stains.unmixing import (
    amounts,
    degrees_apart,
    haematoxylin_first,
    may_be_haematoxylin,
    percentiles,
)
from stainshift.stains.vectors import Floats

MAX_PIXELS = 2**16
MIN_PIXELS = 64
_THINNED_PIXELS, _MAX_THINNING = 768, 9
_MIN_AMOUNT = 0.02
_MIN_DEGREES = 4.0
_LUMINANCE_AT_L80, _LUMINANCE_AT_L90 = 0.5668, 0.7630

_ESTIMATORS: dict[str, Callable[[NDArray[np.float32]], NDArray[np.float64]]] = {
    "spcn": spcn.estimate,
    "staintools-macenko": partial(staintools.estimate, "MacenkoStainExtractor"),
    "staintools-vahadane": partial(staintools.estimate, "VahadaneStainExtractor"),
}


class StainSample:
    """(N, 3) tissue pixels without glass or pen. `glass` is None if none was in sight."""

    def __init__(self, name: str, pixels: RGB, glass: White | None) -> None:
        self.name, self.pixels, self.glass = name, pixels, glass
        self.white = glass or PURE_WHITE
        self._stains: dict[str, Stains] = {}

    @classmethod
    def pooled(cls, name: str, samples: Sequence["StainSample"]) -> "StainSample":
        """Each gives the same share of its pixels, rescaled to the common white."""
        seen = [sample.glass for sample in samples if sample.glass]
        white = np.median(seen, axis=0).round() if seen else np.array(PURE_WHITE)
        step = max(1, -(-sum(len(sample.pixels) for sample in samples) // MAX_PIXELS))
        parts = [each.pixels[::step] * (white / (each.glass or white)) for each in samples]
        pixels = np.rint(np.concatenate(parts)).clip(0, 255).astype(np.uint8)
        return cls(name, pixels, tuple(white.tolist()) if seen else None)

    @cached_property
    def density(self) -> NDArray[np.float32]:
        """(3, N)."""
        if len(self.pixels) < MIN_PIXELS:
            raise NoTissueError(f"{self.name} has too little tissue to fit its stains on.")
        return self._looked_up(density_table(self.white))

    @cached_property
    def lab(self) -> LabColours:
        return reinhard.estimate(self.density)

    @cached_property
    def thinned(self) -> "StainSample":
        """Enough of the pixels for averages."""
        step = min(max(1, len(self.pixels) // _THINNED_PIXELS), _MAX_THINNING)
        return StainSample(self.name, self.pixels[::step], self.glass)

    @cached_property
    def pigment_limits(self) -> PigmentLimits:
        return find_limits(self.thinned.density)

    @cached_property
    def tones(self) -> Tones:
        return tones.measure(self.thinned.density, self.pigment_limits)

    def stains(self, method: str) -> Stains:
        if method not in self._stains:
            vectors = self.vectors(method)
            maxima = percentiles(amounts(self.density, vectors), (0.99,))[:, 0].clip(_MIN_AMOUNT)
            self._stains[method] = Stains(vectors=vectors.tolist(), maxima=maxima.tolist())
        return self._stains[method]

    def profile(self) -> StainProfile:
        return StainProfile(
            macenko=self.stains("macenko"), spcn=self.stains("spcn"), lab=self.lab, tones=self.tones
        )

    def vectors(self, method: str) -> NDArray[np.float64]:
        """Macenko's extremes show whether there are two stains at all, and stand in for a method
        that finds the same stain twice."""
        density = self._well_stained()
        extremes = haematoxylin_first(macenko.estimate(density))
        if degrees_apart(*extremes) < _MIN_DEGREES or not may_be_haematoxylin(*extremes[0, :2]):
            raise StainError(
                f"{self.name} shows only one stain, so haematoxylin and eosin cannot be told "
                "apart. Fit on a larger area, or use the reinhard method."
            )
        if method in ("macenko", TEXTBOOK_MACENKO):
            return extremes
        found = haematoxylin_first(_ESTIMATORS[method](density))
        return found if degrees_apart(*found) >= _MIN_DEGREES / 2 else extremes

    def _looked_up(self, tables: Floats) -> NDArray[np.float32]:
        return np.array([tables[channel].take(self.pixels[:, channel]) for channel in range(3)])

    def _well_stained(self) -> NDArray[np.float32]:
        """Faint pixels have no reliable hue, so those with L* under 80 count. On a pale slide that
        would leave nuclei alone: the limit rises to 90 to keep most of the tissue, and further
        to keep a fifth."""
        density, light = self.density, self._looked_up(_light_table(self.white))
        luminance = TO_RELATIVE_XYZ[1] @ light
        fifth, upper_quartile = percentiles(luminance, (0.2, 0.75))
        limit = max(fifth, min(max(upper_quartile, _LUMINANCE_AT_L80), _LUMINANCE_AT_L90))
        return density.compress(luminance <= limit, axis=1)


@lru_cache(64)
def _light_table(white: White) -> Floats:
    return linear_light(np.exp(-density_table(white)))
