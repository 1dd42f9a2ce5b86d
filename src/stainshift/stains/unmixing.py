"""Optical density as amounts of two stains. Arrays of pixels have their colour axis first."""

from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.typing import NDArray

from stainshift.stains.vectors import Floats, unit_rows

if TYPE_CHECKING:
    from torch import Tensor

Array = TypeVar("Array", Floats, "Tensor")

SPARSITY = 0.01


def unmixing(vectors: Floats, sparsity: float = SPARSITY) -> tuple[NDArray[np.float64], float]:
    """The 2 x 4 affine map from density to unconstrained amounts, and the stains' cosine."""
    overlap = min(float(vectors[0] @ vectors[1]), 0.9999)
    inverse = np.array([[1, -overlap], [-overlap, 1]]) / (1 - overlap**2)
    return inverse @ np.array([[*row, -sparsity] for row in vectors.tolist()]), overlap


def constrained(free: Array, other: Array, overlap: Array | float) -> Array:
    """The exact non-negative lasso for two stains: where one would be negative, it is 0 and the
    other takes up its part. Works on numpy arrays and torch tensors alike."""
    return (free + overlap * other.clip(None, 0)).clip(0, None)


def amounts(density: NDArray[np.float32], vectors: Floats, sparsity: float = SPARSITY) -> Floats:
    """(3, N) densities to (2, N) amounts."""
    matrix, overlap = unmixing(vectors, sparsity)
    matrix32 = matrix.astype(np.float32)
    free = matrix32[:, :3] @ density + matrix32[:, 3:]
    return constrained(free, free[::-1], overlap)


def may_be_haematoxylin(red: float, green: float) -> bool:
    """Eosin absorbs less red than this for each unit of green."""
    return red >= 0.38 * green


def haematoxylin_first(vectors: Floats) -> NDArray[np.float64]:
    """Haematoxylin absorbs more red and less blue. Red alone swaps them where they are alike,
    and blue does in a pool of labs, where one lab's eosin may absorb almost none."""
    unit = unit_rows(np.maximum(vectors, 0) + 1e-12)
    first, second = (
        (may_be_haematoxylin(red, green), red - blue / 2) for red, green, blue in unit.tolist()
    )
    return unit if first >= second else unit[[1, 0]]


def degrees_apart(first: Floats, second: Floats) -> Floats:
    return np.degrees(np.arccos((first * second).sum(axis=-1).clip(-1, 1)))


def percentiles(values: Floats, shares: tuple[float, ...]) -> Floats:
    """Along the last axis, by nearest rank. Several times faster than numpy's on small arrays."""
    ranks = [round(share * (values.shape[-1] - 1)) for share in shares]
    return np.sort(values).take(ranks, axis=-1)
