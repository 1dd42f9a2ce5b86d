"""Finding folds on a slide's overview.

Where a section lies on itself, optical densities add. So a fold is a long band that has the same
tissue on both sides, that tissue's hue, and two or three times its density. Lymphoid follicles are
not long, and epithelium and blood differ in hue from what lies beside them.
"""

from collections.abc import Iterator
from functools import reduce
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from stainshift.slides.colours import White, density_table
from stainshift.slides.morphology import crowded, dilated
from stainshift.slides.pixels import RGB

Densities = NDArray[np.float32]

_PIXEL_MICRONS = 16
# In such pixels. A band is tested in segments, each against two strips that lie a gap away.
_WIDTHS, _GAP, _STRIP = (2, 4, 7, 10, 14, 19), 2, 2
_SEGMENT, _SEGMENTS, _REACH = 5, 4, 10
_LENGTH, _MARGIN = _SEGMENT * _SEGMENTS, _GAP + _STRIP
_SLOPES = np.tan(np.radians(np.linspace(-45, 45, 9)))

_MIN_DENSITY, _MAX_DENSITY = 0.4, 4.0
_NOT_TISSUE = 1000.0  # a density that fails every test
# Ratios of densities. A fold must be certain somewhere, and goes on as far as it is likely.
_MIN_SEGMENT_RATIO = 1.35
_LIKELY_RATIO, _CERTAIN_RATIO, _MAX_RATIO = 1.5, 1.65, 4.0
_LIKELY_HUE_RATIO, _CERTAIN_HUE_RATIO = 1.25, 1.13
_MAX_SIDE_RATIO, _MIN_ROW_RATIO = 1.6, 1.25
_LIKELY, _CERTAIN = 1, 2


def find_folds(rgb: RGB, tissue: NDArray[np.bool_], mpp: float, white: White) -> NDArray[np.bool_]:
    """Within `tissue`. Both it and `rgb` are at `mpp`."""
    factor = max(1, round(_PIXEL_MICRONS / mpp))
    is_tissue = tissue[::factor, ::factor]
    if max(is_tissue.shape) < _LENGTH:
        return np.zeros_like(tissue)
    reduced = np.asarray(Image.fromarray(rgb).reduce(factor))
    table = density_table(white).clip(0.02, _MAX_DENSITY)
    grades = np.zeros(is_tissue.shape, np.uint8)
    pieces, _ = ndimage.label(is_tissue)
    for number, window in enumerate(ndimage.find_objects(pieces), 1):
        if max(pieces[window].shape) >= _LENGTH:
            density = np.stack([table[at].take(reduced[window][..., at]) for at in range(3)])
            density[:, pieces[window] != number] = _NOT_TISSUE
            grades[window] |= _grades(density) | _grades(density.swapaxes(1, 2)).T
    if not (grades & _CERTAIN).any():
        return np.zeros_like(tissue)
    bands, _ = ndimage.label(grades, np.ones((3, 3)))
    folds = crowded(np.isin(bands, bands[grades & _CERTAIN > 0]), 3, 0.5)
    folds = _with_ends(folds, table[1].take(reduced[..., 1]))
    return folds.repeat(factor, 0).repeat(factor, 1)[: len(tissue), : tissue.shape[1]] & tissue


def _with_ends(folds: NDArray[np.bool_], green: Densities) -> NDArray[np.bool_]:
    """Where a fold nears the tissue's edge it has no strips, so it is followed by its density."""
    bands, _ = ndimage.label(folds)
    for number, spans in enumerate(ndimage.find_objects(bands), 1):
        window = tuple(slice(max(0, span.start - _REACH), span.stop + _REACH) for span in spans)
        fold = grown = bands[window] == number
        is_dense = crowded(green[window] > 0.85 * np.median(green[window][fold]), 3, 0.6)
        for _ in range(_REACH):
            grown = fold | (dilated(grown, 3) & is_dense)
        folds[window] |= grown
    return folds


def _grades(density: Densities) -> NDArray[np.uint8]:
    """_LIKELY and _CERTAIN as bits, for folds within 45° of the rows of (3, H, W) densities."""
    height, width = density.shape[1:]
    if width < _LENGTH:
        return np.zeros((height, width), np.uint8)
    # Each slope is made level by rolling the columns. The added rows keep their ends apart.
    density = np.concatenate([density, np.full((3, _GAP + 1, width), _NOT_TISSUE, np.float32)], 1)
    grades = np.zeros(density.shape[1:], np.uint8)
    shifts = np.rint(_SLOPES[:, None] * np.arange(width)).astype(np.intp) % len(grades)
    for band, (slopes, segments, tops) in _dense_bands(density[1], shifts):
        columns = (segments[:, None] * _SEGMENT + np.arange(_LENGTH))[:, None]
        rows = tops[:, None, None] + np.arange(band + 2 * _MARGIN)[:, None]
        rows = (rows + shifts[slopes[:, None, None], columns]) % len(grades)
        bands, columns = density[:, rows, columns], np.broadcast_to(columns, rows.shape)
        # A band can lie askew on its fold, so only its dense pixels are marked.
        strips = (bands[1, :, :_STRIP] + bands[1, :, -_STRIP:]).mean((1, 2), keepdims=True) / 2
        is_dense = bands[1] > _MIN_SEGMENT_RATIO * strips
        is_dense[:, :_STRIP] = is_dense[:, -_STRIP:] = False
        for grade, verdict in zip((_LIKELY, _CERTAIN), _judged(bands), strict=True):
            chosen = is_dense & verdict[:, None, None]
            grades[rows[chosen], columns[chosen]] |= grade
    return grades[:height]


def _dense_bands(
    green: Densities, shifts: NDArray[np.intp]
) -> Iterator[tuple[int, tuple[NDArray[np.intp], ...]]]:
    """For each width, the slope, first segment and first row of the bands that are denser than
    both their strips in every segment."""
    height, width = green.shape
    reach = height + _WIDTHS[-1] + 2 * _MARGIN
    columns = green.T.take(np.arange(height + reach), axis=1, mode="wrap") / _SEGMENT
    rolls = np.lib.stride_tricks.sliding_window_view(columns, reach, axis=1)
    starts = np.arange(width // _SEGMENT) * _SEGMENT
    means = reduce(np.add, (rolls[starts + at, shifts[:, starts + at]] for at in range(_SEGMENT)))
    strips = sum(means[..., at : reach - _STRIP + at] for at in range(_STRIP))
    floors = np.maximum(strips * np.float32(_MIN_SEGMENT_RATIO / _STRIP), _MIN_DENSITY)
    inner, runs = np.zeros_like(means[..., :height]), len(starts) - _SEGMENTS + 1
    for narrower, band in pairwise((0, *_WIDTHS)):
        for row in range(_MARGIN + narrower, _MARGIN + band):
            inner += means[..., row : row + height]
        floor = np.maximum(floors[..., :height], floors[..., _MARGIN + band + _GAP :][..., :height])
        is_dense = (inner > band * floor) & (inner <= band * _MAX_DENSITY)
        is_long = reduce(np.logical_and, (is_dense[:, at : at + runs] for at in range(_SEGMENTS)))
        if band > 0.75 * _LENGTH:  # So wide a band must be twice as long, not to be a blob.
            beside = np.pad(is_long, ((0, 0), (_SEGMENTS, _SEGMENTS), (0, 0)))
            is_long = is_long & (beside[:, :runs] | beside[:, -runs:])
        found = np.flatnonzero(is_long)
        for start in range(0, len(found), 4096):
            yield band, np.unravel_index(found[start : start + 4096], is_long.shape)


def _judged(density: Densities) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which bands are likely and which certain folds, from (3, N, across, along) with strips."""
    parts = slice(_STRIP), slice(_MARGIN, -_MARGIN), slice(-_STRIP, None)
    profiles = density.mean(axis=3)
    above, inner, below = (profiles[..., part].mean(axis=2) for part in parts)
    ratios = 2 * inner / (above + below)
    ratio, hue_ratio = ratios[1], ratios.max(axis=0) / ratios.min(axis=0)
    above_rows, inner_rows, below_rows = (profiles[1][:, part] for part in parts)
    is_likely = (
        (ratio > _LIKELY_RATIO)
        & (ratio < _MAX_RATIO)
        & (hue_ratio < _LIKELY_HUE_RATIO)
        & (np.maximum(above / below, below / above).max(axis=0) < _MAX_SIDE_RATIO)
        & (inner_rows.min(axis=1) > _MIN_ROW_RATIO * np.maximum(above_rows, below_rows).max(axis=1))
    )
    above, inner, below = (density[1][:, part].mean(axis=1) for part in parts)
    is_unbroken = (inner > _MIN_SEGMENT_RATIO * np.maximum(above, below)).mean(axis=1) >= 0.9
    are_sides_alike = np.abs(np.log(above / below)).mean(axis=1) < np.log(_MAX_SIDE_RATIO)
    is_doubled = (ratio > _CERTAIN_RATIO) & (hue_ratio < _CERTAIN_HUE_RATIO)
    return is_likely, is_likely & is_doubled & is_unbroken & are_sides_alike
