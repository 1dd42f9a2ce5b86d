"""The map that takes a fitted source to a reference."""

from dataclasses import dataclass
from functools import lru_cache
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from stainshift.core.errors import OptionError, option, require_choice
from stainshift.slides.colours import White
from stainshift.stains import reinhard, tones
from stainshift.stains.cielab import to_lab
from stainshift.stains.glass import sparing_glass
from stainshift.stains.maps import (
    Colours,
    StainMap,
    TableMap,
    TonedMap,
    TwoStainMap,
    Unchanged,
    table_nodes,
)
from stainshift.stains.references import Reference, tones_of
from stainshift.stains.sample import StainSample
from stainshift.stains.unmixing import amounts
from stainshift.stains.vectors import HED, Floats

STAIN_NAMES = ("haematoxylin", "eosin")
_MAX_AMOUNT = 4


class DoseOptions(TypedDict, total=False):
    strength: float
    haematoxylin: float
    eosin: float
    only: str | None


@dataclass(frozen=True)
class Dose:
    """`strength` 0 is exactly the original. `haematoxylin` and `eosin` multiply the reference's
    amounts. `only` shows one stain alone."""

    strength: float = 1.0
    haematoxylin: float = 1.0
    eosin: float = 1.0
    only: str | None = None

    def __post_init__(self) -> None:
        for name, maximum in (("strength", 1), *((name, _MAX_AMOUNT) for name in STAIN_NAMES)):
            if not 0 <= getattr(self, name) <= maximum:
                raise OptionError(
                    f"{option(name)} must be from 0 to {maximum}, not {getattr(self, name):g}."
                )
        if self.only is not None:
            require_choice("stain", self.only, STAIN_NAMES)

    @property
    def amounts(self) -> Floats:
        return np.array([[self.haematoxylin], [self.eosin]])

    @property
    def shown(self) -> NDArray[np.bool_]:
        return np.array([[self.only in (None, name)] for name in STAIN_NAMES])


def match(source: StainSample, reference: Reference, method: str, dose: Dose) -> StainMap:
    if method == "reinhard":
        white = np.array(source.white, np.float32)[:, None]
        moved = reinhard.transfer(_nodes_in_lab(source.white), source.lab, reference.lab) * white
        colours = sparing_glass(table_nodes(), moved.T.reshape(table_nodes().shape), source.white)
        return dosed_table(colours, source.white, dose)
    if method == "macenko":
        return _match_tones(source, reference, dose)
    ours, theirs = source.stains(method), reference.stains(method)
    scale = np.divide(theirs.maxima, ours.maxima)[:, None]
    return _two_stains(source.white, np.array(ours.vectors), scale, np.array(theirs.vectors), dose)


def _match_tones(source: StainSample, reference: Reference, dose: Dose) -> StainMap:
    vectors, ours = source.thinned.vectors("macenko"), np.array(source.tones)
    theirs = np.array(tones_of(reference))
    target = tones.turned(vectors, ours, np.array(reference.stains("macenko").vectors), theirs)
    gains = tones.gains(vectors, ours, target, theirs)
    if dose.only or dose.strength == 0:
        return _two_stains(source.white, vectors, gains[1], target, dose)
    target *= dose.amounts
    limits = source.pigment_limits
    return TonedMap(source.white, vectors, target, ours, gains, limits, dose.strength)


def _two_stains(
    white: White, vectors: Floats, scale: Floats, new_vectors: Floats, dose: Dose
) -> StainMap:
    if dose.strength == 0 and dose.only is None:
        return Unchanged()
    target = dose.strength * dose.amounts * scale * new_vectors
    if dose.only is None:
        return TwoStainMap(white, vectors, target, kept=1 - dose.strength)
    return TwoStainMap(white, vectors, (target + (1 - dose.strength) * vectors) * dose.shown)


@lru_cache(4)
def _nodes_in_lab(white: White) -> Floats:
    return to_lab(table_nodes().reshape(-1, 3).T / np.array(white, np.float32)[:, None])


def dosed_table(colours: Colours, white: White, dose: Dose) -> TableMap:
    """For methods that know no stains: amounts are changed along the textbook stains."""
    if (dose.amounts != 1).any():
        colours = _reweighed(colours, white, dose.amounts - 1, kept=1)
    if dose.strength != 1:
        colours = table_nodes() + dose.strength * (colours - table_nodes())
    return TableMap(_reweighed(colours, white, dose.shown, kept=0) if dose.only else colours)


def _reweighed(
    colours: Colours, white: White, factors: Floats | NDArray[np.bool_], kept: float
) -> Colours:
    light = np.array(white, np.float32)[:, None]
    density = np.log(light / colours.reshape(-1, 3).T.clip(0.25))
    stained = (factors * HED[:2]).T.astype(np.float32) @ amounts(density.clip(0), HED[:2])
    density = stained + kept * density.clip(0) + density.clip(None, 0)
    return (light * np.exp(-density)).T.reshape(colours.shape)
