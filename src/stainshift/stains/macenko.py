"""Macenko et al., "A method for normalizing histology slides for quantitative analysis" (2009)."""

import numpy as np
from numpy.typing import NDArray

from stainshift.stains.unmixing import percentiles


def estimate(density: NDArray[np.float32]) -> NDArray[np.float64]:
    """The two directions that enclose 98 % of the (3, N) densities, within their main plane."""
    mean = density.sum(axis=1) / density.shape[1]
    centred = density - mean[:, None]
    plane = np.linalg.eigh((centred @ centred.T).astype(np.float64))[1].T[:0:-1].copy()
    # With the first axis along the tissue's colour, no angle comes near the cut at 180°.
    plane[0] *= np.copysign(1, plane[0] @ mean)
    along, across = plane.astype(np.float32) @ density
    angles = percentiles(np.arctan2(across, along), (0.01, 0.99))
    return np.array([np.cos(angles), np.sin(angles)]).T @ plane
