"""Spoiling a tile on purpose, to see whether the rater notices."""

import numpy as np
from scipy import ndimage

from stainshift.slides.pixels import RGB

_BLOTS_ACROSS = 4


def damaged(rgb: RGB, rng: np.random.Generator) -> RGB:
    """The faults of a bad generator: a third is smeared, and a third is tissue from elsewhere."""
    side = len(rgb)
    blots = ndimage.zoom(rng.normal(size=(_BLOTS_ACROSS + 1,) * 2), side / (_BLOTS_ACROSS + 1))
    low, high = np.quantile(blots, (1 / 3, 2 / 3))
    smeared = ndimage.gaussian_filter(rgb, (side / 40, side / 40, 0))
    result = np.where((blots < low)[..., None], smeared, rgb)
    return np.where((blots > high)[..., None], np.rot90(rgb), result)
