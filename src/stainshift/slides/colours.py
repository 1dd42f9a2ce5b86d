"""Telling glass, stain and pen by colour."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from stainshift.slides.pixels import RGB

GLASS, STAIN, INK = 0, 1, 2

White = tuple[float, float, float]
PURE_WHITE: White = (255.0, 255.0, 255.0)

# The smallest optical density by which green must exceed the weakest channel.
_FAINTEST_STAIN = 0.022
_FAINTEST_INK = 0.15
_GLASS_BLOCK = 4
# The spread between a glass's channels. Glass of a stain's hue is given less room.
_MAX_TINT, _MAX_PINK_TINT = 60, 35


@lru_cache(64)
def density_table(white: White) -> NDArray[np.float32]:
    """Optical density of each 8-bit value, shape (3, 256). It is 0 where brighter than white."""
    table = np.log(np.array(white)[:, None] / np.arange(256).clip(1)).astype(np.float32).clip(0)
    table.flags.writeable = False
    return table


def classify_colours(rgb: RGB, white: White) -> NDArray[np.uint8]:
    """GLASS, STAIN or INK for each pixel.

    Haematoxylin and eosin both absorb green most, or nearly so. Blue and green pens absorb red
    most, black absorbs all alike, and red absorbs blue as much as green but hardly any red.
    """
    table = density_table(white)
    red, green, blue = (table[channel].take(rgb[..., channel]) for channel in range(3))
    weakest = np.minimum(red, blue)
    is_dark = np.maximum(np.maximum(red, green), blue) > _FAINTEST_INK
    is_blue_or_green = (red > 1.22 * green + 0.03) | (green < weakest - 0.02)
    is_black = (
        (weakest > 0.45) & (np.maximum(red, green) < 1.1 * weakest + 0.03) & (blue < 1.3 * weakest)
    )
    is_red = (blue > 0.8 * green) & (red < 0.22 * green) & (green > 0.7)
    kinds = (green - weakest > _FAINTEST_STAIN).astype(np.uint8)
    kinds[is_dark & (is_blue_or_green | is_black | is_red)] = INK
    return kinds


def find_white(rgb: RGB, is_scanned: NDArray[np.bool_] | None = None) -> White | None:
    """The colour of the glass, or None if none is in sight.

    Glass is the brightest thing on a slide, and smooth. Pale tissue can have the colour of tinted
    glass, so that must also be even: much of the image has its colour, and little is just darker.
    """
    step = _GLASS_BLOCK * max(
        1, round(math.sqrt(rgb.shape[0] * rgb.shape[1] / 10_000) / _GLASS_BLOCK)
    )
    corners = tuple(slice(0, max(0, side - _GLASS_BLOCK + 1), step) for side in rgb.shape[:2])
    is_bright = rgb[corners][..., 1] > 170
    if is_scanned is not None:
        is_bright &= is_scanned[corners]
    if np.count_nonzero(is_bright) < 2:
        return None
    blocks = _blocks(rgb, step, is_bright)
    sums = blocks.sum(axis=0, dtype=np.uint16).T.astype(np.float32, order="C")
    red, green, blue = colours = sums / len(blocks)
    tint = np.maximum(np.maximum(red, green), blue) - np.minimum(np.minimum(red, green), blue)
    darkest = blocks.min(axis=0)[:, 1]
    grain = blocks.max(axis=0)[:, 1] - darkest
    is_grey = (tint < 16) & (grain <= np.where(tint < 8, 10, 3))
    is_pink = green <= np.minimum(red, blue)
    is_tinted = (grain <= 12) & (tint <= np.where(is_pink, _MAX_PINK_TINT, _MAX_TINT))
    # Scanners and converters fill skipped areas with pure white, which hides the real glass.
    for among in (np.minimum(np.minimum(red, green), blue) < 252.5, green > 0):
        for is_glass, min_share in ((is_grey, 0.01), (is_tinted, 0.03)):
            enough = max(2, min_share * is_bright.size)
            if np.count_nonzero(is_glass & among) < enough:
                continue
            # A block's darkest pixel is not brightened where it borders on such a fill.
            depth = _near_top(darkest[among]) - darkest.astype(np.float32)
            glass = colours[:, is_glass & among & (depth <= 6)]
            is_even = glass.shape[1] >= max(
                enough, 2 * np.count_nonzero((depth > 6) & (depth <= 14))
            )
            if is_even or (glass.size and is_glass is is_grey):
                ranked, middle = np.sort(glass), glass.shape[1] // 2
                median = (ranked[:, middle] + ranked[:, ~middle]) / 2  # np.median is far slower.
                red_level, green_level, blue_level = median.round().tolist()
                return red_level, green_level, blue_level
    return None


def _blocks(rgb: RGB, step: int, is_wanted: NDArray[np.bool_]) -> RGB:
    """(16, N, 3): the pixels of the wanted blocks, whose corners lie `step` apart."""
    rows, columns = np.divmod(np.flatnonzero(is_wanted), is_wanted.shape[1])
    inside = np.add.outer(np.arange(_GLASS_BLOCK) * rgb.shape[1], np.arange(_GLASS_BLOCK))
    return rgb.reshape(-1, 3).take(
        inside.reshape(-1, 1) + step * (rows * rgb.shape[1] + columns), 0
    )


def _near_top(values: NDArray[np.uint8]) -> float:
    """The 95th percentile."""
    index = round(0.95 * (len(values) - 1))
    return float(np.partition(values, index)[index])
