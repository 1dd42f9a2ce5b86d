"""Telling which patches are out of focus.

Along lines through a patch, the second difference over one step is compared with that over four.
The ratio does not depend on how dark the stain is. It is 0.5 for a sharp edge, and falls towards
1/16 with blur. Steps start at 1 µm, and double, because noise hides strong blur at small steps.
"""

import numpy as np
from numpy.typing import NDArray

from stainshift.slides.pixels import RGB

_FINEST_STEP_MICRONS = 1.0
_STEP_COUNT, _LONG_LAG, _SHORTEST_LINE = 3, 4, 16
_BLURRED_BELOW, _SURELY_SHARP_ABOVE = 0.19, 0.3
_QUICK_LINES, _LINES = 2, 12
# Grey levels. A plain area, such as glass or the inside of a fat cell, cannot show blur.
_MIN_CONTRAST = 2.0


def out_of_focus(patches: RGB, mpp: float, scan_mpp: float | None = None) -> NDArray[np.bool_]:
    """For (N, H, W, 3) patches at `mpp`, cut from a slide that was scanned at `scan_mpp`."""
    step = max(1, round(max(_FINEST_STEP_MICRONS, scan_mpp or mpp) / mpp))
    green, is_blurred = patches[..., 1], np.zeros(len(patches), bool)
    if min(green.shape[1:]) < _SHORTEST_LINE * step:
        return is_blurred
    # Two lines settle most patches.
    quick = _sharpness([_lines(green, step, _QUICK_LINES)])
    doubtful = np.flatnonzero(~(quick > _SURELY_SHARP_ABOVE))
    if len(doubtful):
        lines = [_lines(each, step, _LINES, doubtful) for each in (green, green.swapaxes(1, 2))]
        is_blurred[doubtful] = _sharpness(lines) < _BLURRED_BELOW
    return is_blurred


def _lines(
    images: NDArray[np.uint8], step: int, count: int, chosen: NDArray[np.intp] | None = None
) -> NDArray[np.float32]:
    """Evenly spaced rows of the means of `step` x `step` blocks, as (length, N, count)."""
    height, width = images.shape[1:]
    tops = ((np.arange(count) + 0.5) * (height - step) / count).astype(np.intp)
    which = slice(None) if chosen is None else chosen[:, None]
    rows = sum(images[which, tops + down].astype(np.float32) for down in range(step))
    rows = np.moveaxis(rows, -1, 0)[: width // step * step]
    means = np.ascontiguousarray(sum(rows[across::step] for across in range(step)))
    return means / np.float32(step**2)


def _sharpness(directions: list[NDArray[np.float32]]) -> NDArray[np.float32]:
    """The lowest ratio of any step, or NaN if there is no contrast at any."""
    ratios = []
    while len(ratios) < _STEP_COUNT and min(map(len, directions)) >= _SHORTEST_LINE:
        fine, coarse = (
            sum(_curvature(lines, lag) for lines in directions) / len(directions)
            for lag in (1, _LONG_LAG)
        )
        ratios.append(np.sqrt(fine / np.where(coarse > _MIN_CONTRAST**2, coarse, np.nan)))
        directions = [(lines[:-1:2] + lines[1::2]) / 2 for lines in directions]
    return np.fmin.reduce(ratios)


def _curvature(lines: NDArray[np.float32], lag: int) -> NDArray[np.float32]:
    slopes = lines[lag:] - lines[:-lag]
    return np.square(slopes[lag:] - slopes[:-lag]).mean(axis=0).mean(axis=-1)
