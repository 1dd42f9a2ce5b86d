"""Levels at other scales, and an array as a level."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from stainshift.slides.geometry import Box
from stainshift.slides.levels import Level, RecentLevel, ReducedLevel
from stainshift.slides.pixels import RGB, Pixels, resized
from stainshift.slides.pyramid import best_level
from stainshift.slides.slide import Scan, Slide


class ArrayLevel(Level):
    def __init__(self, rgb: RGB) -> None:
        super().__init__(rgb.shape[1], rgb.shape[0], 1.0)
        self._rgb = rgb

    def _read_inside(self, box: Box) -> Pixels:
        return Pixels(self._rgb[box.within(self.extent)].copy())


def array_slide(rgb: RGB, mpp: float | None) -> Slide:
    return Slide(Path("The image"), Scan([ArrayLevel(rgb)], "array", mpp))


class ResampledLevel(Level):
    """Each read takes enough margin for the filter, so reads join without a seam."""

    def __init__(self, source: Level, width: int, height: int) -> None:
        super().__init__(width, height, source.downsample * source.width / width)
        self._source = source

    def _read_inside(self, box: Box) -> Pixels:
        across, down = self._source.width / self.width, self._source.height / self.height
        left, top, right, bottom = (
            box.x * across,
            box.y * down,
            box.right * across,
            box.bottom * down,
        )
        area = Box(int(left), int(top), math.ceil(right - left), math.ceil(bottom - top))
        area = area.grown(math.ceil(across) + 2).overlap(self._source.extent)
        right, bottom = min(right, area.right), min(bottom, area.bottom)
        window = left - area.x, top - area.y, right - area.x, bottom - area.y
        pixels = self._source.read(area)
        gaps = pixels.gaps
        if gaps is not None:
            size = box.width, box.height
            gaps = np.array(Image.fromarray(gaps).resize(size, Image.Resampling.NEAREST, window))
        return Pixels(resized(pixels.rgb, box.height, box.width, window).copy(), gaps)


def pane_pyramid(pyramid: Sequence[Level], coarsest_side: int) -> list[Level]:
    """In steps of √2, so that no pane restains more than twice the pixels that it shows."""
    levels = [finer := pyramid[0]]
    while max(finer.width, finer.height) > coarsest_side:
        width, height = (math.ceil(side / math.sqrt(2)) for side in (finer.width, finer.height))
        levels.append(ResampledLevel(finer, width, height))
        level = best_level(pyramid, 3 * finer.downsample)
        levels.append(
            finer := level if level.downsample > finer.downsample else ReducedLevel(finer, 2)
        )
    return [RecentLevel(level) for level in levels]
