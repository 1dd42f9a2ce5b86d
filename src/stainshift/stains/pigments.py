"""Blood and pigment, whose colour is their own and not a stain's, so that restaining keeps it.

They are told from the slide's own tissue, since one lab's eosin is as red as another's blood.
"""

from typing import NamedTuple, TypeVar

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from stainshift.stains.unmixing import percentiles
from stainshift.stains.vectors import Floats

Density = TypeVar("Density", np.float32, Floats)

_MIN_REDNESS, _MIN_BROWNNESS = 0.22, 0.14
# A limit lies this many times as far above the median as the lower quartile lies below it. So it
# holds until half of the tissue is blood.
_SPREADS = 3
_FAINT, _BLACK = np.float32(0.01), np.float32(4)
_HALF, _ONE = np.float32(0.5), np.float32(1)


class PigmentLimits(NamedTuple):
    """`blue_share` is the tissue's blue density for each unit of green. Beyond the `redness` or the
    `brownness`, a colour begins to be kept."""

    blue_share: np.float32
    redness: np.float32
    brownness: np.float32


def find_limits(density: NDArray[np.float32]) -> PigmentLimits:
    """From the (3, N) densities of a slide's tissue."""
    _, green, blue = _damped(density.sum(axis=1) / density.shape[1])
    blue_share = blue / max(green, _FAINT)
    red, green, blue = density
    quartiles = percentiles(np.array(_scores(red, green, blue, blue_share)), (0.25, 0.5)).tolist()
    redness, brownness = (median + _SPREADS * (median - lower) for lower, median in quartiles)
    return PigmentLimits(
        blue_share,
        np.float32(max(redness, _MIN_REDNESS)),
        np.float32(max(brownness, _MIN_BROWNNESS)),
    )


def is_pigment(density: Floats, limits: PigmentLimits) -> NDArray[np.bool_]:
    red, green, blue = density
    return excess(red, green, blue, limits) > _HALF


@register_jitable
def excess(red: Density, green: Density, blue: Density, limits: PigmentLimits) -> Density:
    """Negative for stained tissue, and 1 at twice a limit."""
    redness, brownness = _scores(red, green, blue, limits.blue_share)
    return np.maximum(redness / limits.redness, brownness / limits.brownness) - _ONE


@register_jitable
def _scores(
    red: Density, green: Density, blue: Density, blue_share: np.float32
) -> tuple[Density, Density]:
    """Redness and brownness. Both count for less in dark nuclei, whose hue is mostly noise."""
    red, green, blue = _damped(red), _damped(green), _damped(blue)
    weight = _ONE / (_ONE + _HALF * red)
    return weight * (_HALF * (green + blue) - red), weight * (blue - blue_share * green)


@register_jitable
def _damped(density: Density) -> Density:
    """Near black, one grey level is a large step in density. This levels off there."""
    density = np.minimum(density, _BLACK)
    return density - density * density * (_HALF / _BLACK)
