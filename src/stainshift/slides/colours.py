"""Telling glass, stain and pen by colour."""

import numpy as np
from numpy.typing import NDArray

from stainshift.slides.pixels import RGB

GLASS, STAIN, INK = 0, 1, 2

White = tuple[float, float, float]
PURE_WHITE: White = (255.0, 255.0, 255.0)

# The least optical density by which green must exceed the weakest channel.
_FAINTEST_STAIN = 0.022
_FAINTEST_INK = 0.15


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
    """The colour of the glass: what is bright, nearly grey and smooth. None if none is in sight."""
    rows = slice(None, None, max(1, rgb.shape[0] * rgb.shape[1] // 250_000))
    here, beside = rgb[rows, :-1].astype(np.int16), rgb[rows, 1:]
    red, green, blue = np.moveaxis(here, -1, 0)
    darkest = np.minimum(np.minimum(red, green), blue)
    tint = np.maximum(np.maximum(red, green), blue) - darkest
    is_glass = (darkest > 170) & (tint < 16) & (np.abs(green - beside[..., 1]) <= 2)
    if is_scanned is not None:
        is_glass &= is_scanned[rows, :-1]
    # Scanners and converters fill skipped areas with pure white, which hides the real glass.
    is_real = is_glass & (darkest < 255)
    for glass in (here[is_real], here[is_glass]):
        if len(glass) >= max(16, 0.01 * is_glass.size):
            brighter = glass[glass[:, 1] >= np.percentile(glass[:, 1], 40)]
            red_level, green_level, blue_level = np.median(brighter, axis=0).tolist()
            return red_level, green_level, blue_level
    return None
