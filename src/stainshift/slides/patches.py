"""Cutting a patch at a model's scale."""

import math

from stainshift.slides.geometry import Box
from stainshift.slides.pixels import RGB, resized
from stainshift.slides.pyramid import best_level
from stainshift.slides.slide import Slide


def read_patch(slide: Slide, box: Box, detail: int, size: tuple[int, int]) -> RGB | None:
    """The level-0 `box`, resampled to `size` (height, width), or None if it is damaged.

    It is read from the coarsest stored level on which it is at least `detail` pixels wide.
    """
    rgb, is_damaged = read_field(slide, box, detail, size)
    return None if is_damaged else rgb


def read_field(slide: Slide, box: Box, detail: int, size: tuple[int, int]) -> tuple[RGB, bool]:
    """As `read_patch`, with any damage in grey, and whether there is some."""
    level = best_level(slide.levels, box.width / detail)
    left, top = box.x / level.downsample, box.y / level.downsample
    right, bottom = box.right / level.downsample, box.bottom / level.downsample
    x, y = math.floor(left), math.floor(top)
    pixels = level.read(Box(x, y, math.ceil(right) - x, math.ceil(bottom) - y))
    return resized(pixels.rgb, *size, (left - x, top - y, right - x, bottom - y)), pixels.is_damaged
