"""Where on a slide the tissue is."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from stainshift.slides.colours import INK, PURE_WHITE, STAIN, White, classify_colours, find_white
from stainshift.slides.levels import KEPT_SIDE
from stainshift.slides.pixels import DAMAGED
from stainshift.slides.pyramid import level_near
from stainshift.slides.slide import Slide

Mask = NDArray[np.bool_]

_MASK_MPP = 8.0
_LARGEST_HOLE = 1000  # mask pixels: about 0.06 mm², a few fat cells or a lumen
_BAND_ROWS = 128


@dataclass(frozen=True)
class Tissue:
    """Masks at `downsample` level-0 pixels per pixel, and the colour of the glass, if seen."""

    mask: Mask
    ink: Mask
    folds: Mask
    downsample: float
    white: White | None


def find_tissue(slide: Slide) -> Tissue:
    longest = max(slide.width, slide.height)
    wanted = min(_MASK_MPP / slide.mpp if slide.mpp else 16, longest / 64)
    level = level_near(slide.pyramid, max(wanted, longest / KEPT_SIDE, 1))
    pixels = level.read(level.extent)
    white = find_white(pixels.rgb, None if pixels.gaps is None else pixels.gaps == 0)
    kinds = np.concatenate(
        [
            classify_colours(pixels.rgb[top : top + _BAND_ROWS], white or PURE_WHITE)
            for top in range(0, level.height, _BAND_ROWS)
        ]
    )
    # A stroke is solid and has a blurred rim. Lone pixels of its colour are blood or nuclei.
    ink = ndimage.maximum_filter(ndimage.minimum_filter(kinds == INK, 3), 5)
    mask = _fill_holes(_close((kinds == STAIN) & ~ink)) & ~ink
    if pixels.gaps is not None:
        # What is damaged here may be whole at another level; reading the patch will tell.
        mask = np.where(pixels.gaps == 0, mask, pixels.gaps == DAMAGED)
    return Tissue(mask, ink, np.zeros_like(ink), level.downsample, white)


def _close(stained: Mask) -> Mask:
    """Drop specks, and join the thin walls of fat cells."""
    is_crowded = ndimage.uniform_filter(stained.astype(np.uint8) * 250, 5) >= 40
    return np.asarray(ndimage.minimum_filter(ndimage.maximum_filter(stained & is_crowded, 5), 5))


def _fill_holes(mask: Mask) -> Mask:
    holes, count = ndimage.label(~mask)
    bands = [slice(top, top + _BAND_ROWS) for top in range(0, len(mask), _BAND_ROWS)]
    sizes = sum(np.bincount(holes[band].ravel(), minlength=count + 1) for band in bands)
    is_filled = np.asarray(sizes) <= _LARGEST_HOLE
    for edge in (holes[0], holes[-1], holes[:, 0], holes[:, -1]):
        is_filled[edge] = False
    return mask | np.concatenate([is_filled[holes[band]] for band in bands])
