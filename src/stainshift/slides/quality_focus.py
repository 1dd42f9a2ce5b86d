"""Telling which patches are out of focus.

Along lines through a patch, the second difference over one step is compared with that over four.
The ratio does not depend on how dark the stain is. It is 0.5 for a sharp edge, and falls towards
1/16 with blur. Steps start at 1 µm, and double, because noise hides strong blur at small steps.
"""

from functools import reduce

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
    side = min(patches.shape[1:3])
    green, is_blurred = patches[:, :side, :side, 1], np.zeros(len(patches), bool)
    if not len(patches) or side < _SHORTEST_LINE * step:
        return is_blurred
    # Two lines settle most patches.
    quick = _sharpness(_lines(green, step, _QUICK_LINES))
    doubtful = np.flatnonzero(~(quick > _SURELY_SHARP_ABOVE))
    if len(doubtful):
        lines = [_lines(each, step, _LINES, doubtful) for each in (green, green.swapaxes(1, 2))]
        is_blurred[doubtful] = _sharpness(np.concatenate(lines, axis=1)) < _BLURRED_BELOW
    return is_blurred


def _lines(
    images: NDArray[np.uint8], step: int, count: int, chosen: NDArray[np.intp] | None = None
) -> NDArray[np.float32]:
    """Evenly spaced rows of the means of `step` x `step` blocks, as (N, count, length)."""
    height, width = images.shape[1:]
    tops = ((np.arange(count) + 0.5) * (height - step) / count).astype(np.intp)
    which = slice(None) if chosen is None else chosen[:, None]
    rows = reduce(np.add, (images[which, tops + down].astype(np.float32) for down in range(step)))
    columns = (rows[..., across : width // step * step : step] for across in range(step))
    return reduce(np.add, columns) / np.float32(step**2)


def _sharpness(lines: NDArray[np.float32]) -> NDArray[np.float32]:
    """The lowest ratio of any step, or NaN if there is no contrast at any."""
    energies: list[tuple[NDArray[np.float32], NDArray[np.float32]]] = []
    while len(energies) < _STEP_COUNT and lines.shape[-1] >= _SHORTEST_LINE:
        energies.append((_curvature(lines, 1), _curvature(lines, _LONG_LAG)))
        lines = (lines[..., :-1:2] + lines[..., 1::2]) / 2
    fine, coarse = np.array(energies).swapaxes(0, 1)
    return np.sqrt(np.fmin.reduce(fine / np.where(coarse > _MIN_CONTRAST**2, coarse, np.nan)))


def _curvature(lines: NDArray[np.float32], lag: int) -> NDArray[np.float32]:
    """The mean square of each patch's second differences."""
    slopes = lines[..., lag:] - lines[..., :-lag]
    bends = slopes[..., lag:] - slopes[..., :-lag]
    return np.einsum("nij,nij->n", bends, bends) / bends[0].size
