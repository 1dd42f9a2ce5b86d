"""Telling which patches are out of focus."""

import numpy as np
from numpy.typing import NDArray

from stainshift.slides.pixels import RGB


def out_of_focus(patches: RGB, mpp: float, scan_mpp: float | None = None) -> NDArray[np.bool_]:
    """For (N, H, W, 3) patches at `mpp`, cut from a slide that was scanned at `scan_mpp`."""
    lag = max(1, round(max(1.0, scan_mpp or mpp) / mpp))
    rows = patches[:, ::8, :, 1].astype(np.float32)
    fine, coarse = (np.square(rows[..., n:] - rows[..., :-n]).sum((1, 2)) for n in (lag, 4 * lag))
    return np.asarray(fine < 0.075 * coarse)
