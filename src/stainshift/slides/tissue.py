"""Where on a slide the tissue is."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from stainshift.core.spacing import evenly
from stainshift.slides.colours import INK, PURE_WHITE, STAIN, White, classify_colours, find_white
from stainshift.slides.geometry import Box
from stainshift.slides.levels import KEPT_SIDE, Level, ReducedLevel
from stainshift.slides.morphology import Mask, closed, crowded, dilated, eroded
from stainshift.slides.pixels import DAMAGED, RGB, Pixels
from stainshift.slides.pyramid import best_level, level_near
from stainshift.slides.quality_folds import find_folds
from stainshift.slides.quality_pen import absorbs_too_much_red, find_strokes, follow_strokes

FULL_COVERAGE = 100

_MASK_MPP, _DETAIL_MPP = 8.0, 1.0
_USUAL_MPP = 0.5  # for a slide that records none
_LARGEST_HOLE = 1000  # mask pixels: about 0.06 mm², a few fat cells or a lumen
_FAT_CELL_MICRONS, _THICKEST_WALL_MICRONS, _WIDEST_STROKE_MICRONS = 120, 20, 2000
_GRAIN_FIELDS, _GRAIN_SIDE, _MAX_GLASS_GRAIN = 5, 24, 3.6
_BAND_ROWS, _MAX_WINDOW = 128, 63


@dataclass(frozen=True)
class Tissue:
    """Masks at `downsample` level-0 pixels per pixel, and the colour of the glass, if seen.

    `mask` is the tissue that is clear of `ink` and `folds`. `coverage` is how much of each pixel
    is any tissue, out of FULL_COVERAGE.
    """

    mask: Mask
    ink: Mask
    folds: Mask
    coverage: NDArray[np.uint8]
    downsample: float
    white: White | None

    @property
    def pixels(self) -> float:
        """Its area at level 0."""
        return float(self.coverage.sum()) / FULL_COVERAGE * self.downsample**2


def find_tissue(stored: Sequence[Level], pyramid: Sequence[Level], mpp: float | None) -> Tissue:
    """From a slide's `stored` levels and its whole `pyramid`."""
    longest, mpp = max(stored[0].width, stored[0].height), mpp or _USUAL_MPP
    level = level_near(pyramid, max(min(_MASK_MPP / mpp, longest / 64), longest / KEPT_SIDE, 1))
    pixels, mask_mpp = _overview(stored, level), mpp * level.downsample
    rgb, is_read = pixels.rgb, True if pixels.gaps is None else pixels.gaps == 0
    glass = _glass(stored[0], pixels, level.downsample)
    white = glass or PURE_WHITE
    bands = [rgb[top : top + _BAND_ROWS] for top in range(0, level.height, _BAND_ROWS)]
    kinds = np.concatenate([classify_colours(band, white) for band in bands])
    has_pen_colour = ((kinds == INK) | absorbs_too_much_red(rgb, kinds == STAIN, white)) & is_read
    detail = best_level(stored, _DETAIL_MPP / mpp)
    ink = find_strokes(has_pen_colour, level.downsample, mpp, detail, white)
    followed = follow_strokes(rgb, is_read, level.downsample, mpp, detail, white)
    # A stroke's blurred rim can have a stain's colour.
    hidden = dilated(ink | followed, 5)
    is_stained = (kinds == STAIN) | (has_pen_colour & (rgb[..., 1] < rgb[..., 0]))
    found = _fill_holes(_close(is_stained & ~hidden & is_read, mask_mpp))
    found = _trimmed(_continued(found, hidden, mask_mpp) & is_read, rgb[..., 1], white[1])
    folds = find_folds(rgb, found, mask_mpp, white)
    ink = followed | (ink & ~dilated(folds, 5))  # A fold of dark tissue is as black as a pen.
    coverage = _coverage(rgb[..., 1], found, hidden, white[1])
    mask = found & ~hidden & ~dilated(folds, 3)
    if pixels.is_damaged:
        # Any of it may be tissue.
        coverage[pixels.gaps == DAMAGED] = FULL_COVERAGE
        mask |= pixels.gaps == DAMAGED
    return Tissue(mask, ink, folds, coverage, level.downsample, glass)


def _overview(stored: Sequence[Level], level: Level) -> Pixels:
    """What is damaged in a stored reduced level is made from level 0, where it may be whole."""
    pixels = level.read(level.extent)
    if not pixels.is_damaged or best_level(stored, level.downsample) is stored[0]:
        return pixels
    assert pixels.gaps is not None
    spare = ReducedLevel(stored[0], round(level.downsample))
    for window in ndimage.find_objects(ndimage.label(pixels.gaps == DAMAGED)[0]):
        rows, columns = (
            ((np.arange(span.start, span.stop) + 0.5) * level.downsample / spare.downsample).astype(
                int
            )
            for span in window
        )
        x, y = int(columns[0]), int(rows[0])
        part = spare.read(Box(x, y, int(columns[-1]) + 1 - x, int(rows[-1]) + 1 - y))
        chosen = np.ix_(rows - y, columns - x)
        pixels.rgb[window] = part.rgb[chosen]
        pixels.gaps[window] = 0 if part.gaps is None else part.gaps[chosen]
    return pixels


def _glass(finest: Level, overview: Pixels, downsample: float) -> White | None:
    """In an overview, even and pale tissue looks like tinted glass. Up close, it has grain."""
    white = find_white(overview.rgb, None if overview.gaps is None else overview.gaps == 0)
    if white is None or max(white) - min(white) < 8:
        return white
    step = max(1, max(overview.rgb.shape) // 128)
    is_alike = (np.abs(overview.rgb[::step, ::step] - np.array(white)) <= 4).all(axis=-1)
    corners = (np.argwhere(is_alike)[:, ::-1] * step * downsample).astype(int).tolist()
    fields = [Box(x, y, _GRAIN_SIDE, _GRAIN_SIDE) for x, y in evenly(corners, _GRAIN_FIELDS)]
    grains = [finest.read(box.overlap(finest.extent)).rgb[..., 1].std() for box in fields]
    return white if not grains or np.median(grains) <= _MAX_GLASS_GRAIN else None


def _close(stained: Mask, mpp: float) -> Mask:
    """Drop specks, close cracks, and join the thin walls of fat cells."""
    mask = closed(stained & crowded(stained, 5, 0.16), 5)
    solid = eroded(stained, max(3, round(_THICKEST_WALL_MICRONS / mpp)) | 1)
    walls = stained & ~dilated(solid, max(7, round(2 * _THICKEST_WALL_MICRONS / mpp)) | 1)
    if not walls.any():
        return mask
    if max(mask.shape) * mpp < _FAT_CELL_MICRONS and walls.mean() > 0.005 and not solid.any():
        return np.ones_like(mask)  # A tile of fat can be too small to hold a whole cell.
    side = min(_MAX_WINDOW, round(_FAT_CELL_MICRONS / mpp)) | 1
    return mask | closed(walls & crowded(walls, side, 0.06), side)


def _trimmed(found: Mask, green: RGB, white: float) -> Mask:
    """Without the glass along solid tissue, into which JPEG bleeds its colour."""
    is_halo = (green > round(white) - 10) & dilated(eroded(green < round(white) - 30, 3), 9)
    for _ in range(3):
        found = found & ~(is_halo & dilated(~found, 3))
    return found


def _fill_holes(mask: Mask) -> Mask:
    holes, count = ndimage.label(~mask)
    bands = [slice(top, top + _BAND_ROWS) for top in range(0, len(mask), _BAND_ROWS)]
    sizes = sum(np.bincount(holes[band].ravel(), minlength=count + 1) for band in bands)
    is_filled = np.asarray(sizes) <= _LARGEST_HOLE
    for edge in (holes[0], holes[-1], holes[:, 0], holes[:, -1]):
        is_filled[edge] = False
    return mask | np.concatenate([is_filled[holes[band]] for band in bands])


def _continued(found: Mask, hidden: Mask, mpp: float) -> Mask:
    """What ink hides is taken to be what lies nearest beside the stroke."""
    if not hidden.any() or hidden.all():
        return found
    step = -(-max(found.shape) // 1024)
    distances, nearest = ndimage.distance_transform_edt(hidden[::step, ::step], return_indices=True)
    beside = found[::step, ::step][tuple(nearest)] & (
        distances * step * mpp < _WIDEST_STROKE_MICRONS / 2
    )
    return np.where(
        hidden, beside.repeat(step, 0).repeat(step, 1)[: len(found), : found.shape[1]], found
    )


def _coverage(green: RGB, found: Mask, hidden: Mask, white: float) -> NDArray[np.uint8]:
    """A pixel on the outline absorbs less than those within, by the share of it that is glass.
    Counted whole, such pixels would add a tenth to a thin biopsy."""
    coverage = found * np.uint8(FULL_COVERAGE)
    is_inner = eroded(found, 3)
    rows, columns = np.nonzero(found & ~is_inner & ~hidden)
    is_inner &= ~hidden
    absorbed, count = np.zeros((2, len(rows)), np.float32)
    is_inner, width = np.pad(is_inner, 2), found.shape[1] + 4
    inner_green, corners = np.pad(green, 2) * is_inner, rows * width + columns
    for down in range(5):
        near = corners + down * width + np.arange(5)[:, None]
        count += is_inner.take(near).sum(axis=0)
        absorbed -= inner_green.take(near).sum(axis=0)
    absorbed += white * count
    share = (white - green[rows, columns].astype(np.float32)) * count / absorbed.clip(1)
    # Above 1 for a dark pixel, which makes up for the pale ones. Fat is too pale to tell by.
    share = np.where(absorbed > 15 * count, share.clip(0, 2), 1)
    coverage[rows, columns] = np.rint(FULL_COVERAGE * share)
    return coverage
