"""Telling glass, stain and pen by colour."""

import math

import numpy as np
from numpy.typing import NDArray

from stainshift.slides.pixels import RGB

GLASS, STAIN, INK = 0, 1, 2

White = tuple[float, float, float]
PURE_WHITE: White = (255.0, 255.0, 255.0)

# The least optical density by which green must exceed the weakest channel.
_FAINTEST_STAIN = 0.022
_FAINTEST_INK = 0.15
_GLASS_BLOCK = 4


def density_table(white: White) -> NDArray[np.float32]:
    """Optical density of each 8-bit value, shape (3, 256). Negative where brighter than white."""
    return np.log(np.array(white)[:, None] / np.arange(256).clip(1)).astype(np.float32)


def classify_colours(rgb: RGB, white: White) -> NDArray[np.uint8]:
    """GLASS, STAIN or INK for each pixel.

    Haematoxylin and eosin both absorb green most, or nearly so. Blue and green pens absorb red
    most, black absorbs all alike, and red absorbs blue as much as green but hardly any red.
    """
    table = density_table(white)
    red, green, blue = (table[channel].take(rgb[..., channel]) for channel in range(3))
    least = np.minimum(red, blue)
    is_dark = np.maximum(np.maximum(red, green), blue) > _FAINTEST_INK
    is_blue_or_green = (red > 1.22 * green + 0.03) | (green < least - 0.02)
    is_black = (least > 0.45) & (np.maximum(red, green) < 1.1 * least + 0.03) & (blue < 1.3 * least)
    is_red = (blue > 0.8 * green) & (red < 0.22 * green) & (green > 0.7)
    kinds = (green - least > _FAINTEST_STAIN).astype(np.uint8)
    kinds[is_dark & (is_blue_or_green | is_black | is_red)] = INK
    return kinds


def find_white(rgb: RGB, is_scanned: NDArray[np.bool_] | None = None) -> White | None:
    """The colour of the glass, or None if none is in sight.

    Glass is the brightest thing on a slide, nearly grey, and smooth. Pale tissue can have the
    colour of tinted glass, so the more tint there is, the smoother it must be.
    """
    step = _GLASS_BLOCK * max(
        1, round(math.sqrt(rgb.shape[0] * rgb.shape[1] / 10_000) / _GLASS_BLOCK)
    )
    tops, lefts = (np.arange(0, side - _GLASS_BLOCK + 1, step) for side in rgb.shape[:2])
    inner_y, inner_x = np.indices((_GLASS_BLOCK, _GLASS_BLOCK)).reshape(2, -1, 1)
    is_bright = rgb[np.ix_(tops, lefts)][..., 1] > 170
    if is_scanned is not None:
        is_bright &= is_scanned[np.ix_(tops, lefts)]
    rows, columns = np.nonzero(is_bright)
    blocks = rgb[tops[rows] + inner_y, lefts[columns] + inner_x]
    red, green, blue = colours = blocks.mean(axis=0, dtype=np.float32).T
    tint = np.maximum(np.maximum(red, green), blue) - np.minimum(np.minimum(red, green), blue)
    is_glass = (tint < 16) & (np.ptp(blocks[..., 1], axis=0) <= np.where(tint < 8, 10, 3))
    # Scanners and converters fill skipped areas with pure white, which hides the real glass.
    for among in (green < 254.5, green > 0):
        if (is_glass & among).sum() >= max(2, 0.01 * is_bright.size):
            brightest = np.percentile(green[among], 95)
            glass = colours[:, is_glass & among & (green >= brightest - 6)]
            if glass.size:
                red_level, green_level, blue_level = np.median(glass, axis=1).round().tolist()
                return red_level, green_level, blue_level
    return None
