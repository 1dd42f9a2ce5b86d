"""Cutting patches at a model's scale."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from stainshift.slides.geometry import Box
from stainshift.slides.grid import MIN_TISSUE
from stainshift.slides.levels import Level
from stainshift.slides.pixels import DAMAGED, RGB, resized
from stainshift.slides.pyramid import best_level
from stainshift.slides.quality import Status
from stainshift.slides.slide import Slide


class _ModelInput(Protocol):
    patch_size_pixels: int
    spacing_um_px: float

    @property
    def input_size(self) -> tuple[int, int]: ...


@dataclass(frozen=True)
class PatchShape:
    """A patch is `microns` wide, is read with at least `detail` pixels, and resampled to `size`."""

    microns: float
    detail: int
    size: tuple[int, int]
    min_tissue: float = MIN_TISSUE

    @classmethod
    def of(cls, config: _ModelInput) -> "PatchShape":
        side = config.patch_size_pixels
        return cls(side * config.spacing_um_px, side, config.input_size)


class Patches(NamedTuple):
    """`status` is PENDING for each one that is fit to be used, or else says why it is not."""

    rgb: RGB
    status: NDArray[np.uint8]

    @classmethod
    def of(cls, rgb: RGB) -> "Patches":
        return cls(rgb, np.full(len(rgb), Status.PENDING, np.uint8))

    @property
    def usable(self) -> RGB:
        return self.rgb[self.status == Status.PENDING]


def read_patches(
    slide: Slide, corners: NDArray[np.intp], side: int, detail: int, size: tuple[int, int]
) -> Patches:
    """Squares of `side` level-0 pixels, from their x and y, resampled to `size` (height, width).

    They are read from the coarsest stored level on which they are at least `detail` pixels wide.
    """
    level, boxes = best_level(slide.levels, side / detail), corners.tolist()
    if level.downsample == 1:
        rgb = np.empty((len(boxes), side, side, 3), np.uint8)
        gaps = [
            level.read_into(Box(x, y, side, side), patch)
            for (x, y), patch in zip(boxes, rgb, strict=True)
        ]
        is_damaged = [each is not None and bool((each == DAMAGED).any()) for each in gaps]
        rgb = resized_patches(rgb, size)
    else:
        rgb, is_damaged = np.empty((len(boxes), *size, 3), np.uint8), [False] * len(boxes)
        for index, (x, y) in enumerate(boxes):
            rgb[index], is_damaged[index] = _read_between_pixels(level, Box(x, y, side, side), size)
    return Patches(rgb, np.where(is_damaged, Status.DAMAGED, Status.PENDING).astype(np.uint8))


def read_field(slide: Slide, box: Box, detail: int, size: tuple[int, int]) -> tuple[RGB, bool]:
    """One level-0 box of any shape, with any damage in grey, and whether there is some."""
    return _read_between_pixels(best_level(slide.levels, box.width / detail), box, size)


def _read_between_pixels(level: Level, box: Box, size: tuple[int, int]) -> tuple[RGB, bool]:
    """On a reduced level, a level-0 box need not end on whole pixels."""
    left, top = box.x / level.downsample, box.y / level.downsample
    right, bottom = box.right / level.downsample, box.bottom / level.downsample
    x, y = math.floor(left), math.floor(top)
    pixels = level.read(Box(x, y, math.ceil(right) - x, math.ceil(bottom) - y))
    return resized(pixels.rgb, *size, (left - x, top - y, right - x, bottom - y)), pixels.is_damaged


def resized_patches(patches: RGB, size: tuple[int, int], mode: str = "bilinear") -> RGB:
    """Pillow's antialiased filter, within a grey level, in a seventh of its time."""
    if patches.shape[1:3] == size or not len(patches):
        return patches.reshape(-1, *size, 3)
    import torch

    images = torch.from_numpy(np.require(patches, requirements=["C", "W"])).permute(0, 3, 1, 2)
    images = torch.nn.functional.interpolate(images, size, mode=mode, antialias=True)
    return images.permute(0, 2, 3, 1).contiguous().numpy()


def box_picture(slide: Slide, box: Box, side: int) -> RGB:
    """A level-0 square, resampled to `side` pixels."""
    return np.asarray(
        read_patches(slide, np.array([box[:2]]), box.width, side, (side, side)).rgb[0]
    )
