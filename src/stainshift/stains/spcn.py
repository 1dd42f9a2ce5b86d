"""Vahadane et al., "Structure-preserving color normalization and sparse stain separation" (2016).

The paper's objective, lowered by a fixed number of exact alternating steps from a fixed start. So
the result is the same on every run and machine, which that of the authors' online solver is not.
Like that solver, it stops early: where the objective is nearly flat, further steps turn the two
directions away from the stains.
"""

import numpy as np
from numpy.typing import NDArray

from stainshift.stains.unmixing import amounts
from stainshift.stains.vectors import unit_rows

_SPARSITY = 0.1
_ROUNDS = 12
# The start lies either side of the tissue's mean colour: one bluer, one pinker.
_SPLIT = np.array([[0.04, -0.02, -0.04], [-0.04, 0.02, 0.04]])


def estimate(density: NDArray[np.float32]) -> NDArray[np.float64]:
    """Sparse non-negative factorisation of the (3, N) densities into two stains."""
    # Very pale tissue would lie wholly under the penalty, and give no direction at all.
    sparsity = min(_SPARSITY, float(np.linalg.norm(density.mean(axis=1))) / 4)
    vectors = unit_rows((unit_rows(density.mean(axis=1)) + _SPLIT).clip(0))
    for _ in range(_ROUNDS):
        vectors = _improved(vectors, density, sparsity)
    return vectors


def _improved(
    vectors: NDArray[np.float64], density: NDArray[np.float32], sparsity: float
) -> NDArray[np.float64]:
    found = amounts(density, vectors, sparsity)
    together, explained = found @ found.T, found @ density.T
    for stain in range(2):
        row = (explained[stain] - together[stain, 1 - stain] * vectors[1 - stain]).clip(0)
        if row.any():
            vectors[stain] = row / np.sqrt(row @ row)
    return vectors
