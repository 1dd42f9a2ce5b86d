"""Leaving glass as it is, for methods that would tint it."""

from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.typing import NDArray

from stainshift.slides.colours import White

if TYPE_CHECKING:
    from torch import Tensor

Floats = NDArray[np.floating]
Values = TypeVar("Values", Floats, "Tensor")

GLASS_DENSITY, TISSUE_DENSITY = 0.05, 0.22
_UNTINTED_DENSITY = 0.7


def tissue_share(density: Values) -> Values:
    """From 0 for glass to 1 for tissue, by the largest channel's density. For numpy or torch."""
    return ((density - GLASS_DENSITY) / (TISSUE_DENSITY - GLASS_DENSITY)).clip(0, 1)


def sparing_glass(old: NDArray[np.number], new: NDArray[np.number], white: White) -> Floats:
    """The (..., 3) `new` colours, faded back to the `old` ones where those are glass."""
    red, green, blue = (old[..., channel] / np.float32(white[channel]) for channel in range(3))
    density = -np.log(np.minimum(np.minimum(red, green), blue).clip(1e-3))
    return old + tissue_share(density)[..., None] * (new.astype(np.float32, copy=False) - old)


def relit(relative: Values, depth: Values, white: Values) -> Values:
    """Colours `relative` to the glass, as shares of pure white again. Tissue takes a domain's own
    colour, so the tint of the glass fades out as the optical density, `depth`, grows."""
    return relative * (white + (depth / _UNTINTED_DENSITY).clip(0, 1) * (1 - white))
