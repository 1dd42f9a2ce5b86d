"""Labelled tiles as patches at a model's scale."""

import statistics
from collections.abc import Sequence

import numpy as np

from stainshift.core.errors import DataError
from stainshift.data.items import Item
from stainshift.slides.pixels import RGB, resized
from stainshift.slides.slide import Slide


def typical_tile(items: Sequence[Item]) -> tuple[int, float]:
    """The median side, in pixels, and the µm/px at which that side is measured."""
    tiles = [item.open() for item in items[:: max(1, len(items) // 200)]]
    mpp = statistics.median_low(tile.require_mpp() for tile in tiles)
    microns = statistics.median_low(min(t.width, t.height) * t.require_mpp() for t in tiles)
    return round(microns / mpp), mpp


def common_mpp(slides: Sequence[Slide]) -> float | None:
    """The median, or None if no image has one. A mixture would let the scale tell images apart."""
    if all(slide.mpp is None for slide in slides):
        return None
    return statistics.median_low(slide.require_mpp() for slide in slides)


def read_tile(tile: Slide, microns: float, size: tuple[int, int]) -> RGB:
    """The central `microns` of a tile, resampled to `size`. A smaller tile is mirrored outward."""
    side = max(1, round(microns / tile.require_mpp()))
    if 2 * min(tile.width, tile.height) < side:
        raise DataError(
            f"{tile.path} shows less than half of the model's {microns:.0f} µm patch at "
            f"{tile.mpp:g} µm/px. Check the resolution."
        )
    pixels = tile.levels[0].read(tile.levels[0].extent)
    if pixels.is_damaged:
        raise DataError(f"{tile.path} is damaged.")
    lacking = [max(0, side - have) for have in (tile.height, tile.width)]
    rgb = np.pad(pixels.rgb, [*((n // 2, n - n // 2) for n in lacking), (0, 0)], "symmetric")
    top, left = (rgb.shape[0] - side) // 2, (rgb.shape[1] - side) // 2
    return resized(rgb[top : top + side, left : left + side], *size)
