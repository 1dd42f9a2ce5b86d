"""The directions in which a lab's features vary. A few labels can teach a head only these."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.extmath import randomized_svd

from stainshift.models.engine import Features

Matrix = NDArray[np.float64]
_COUNT = 96
_WHITENING = 0.35  # 0 keeps each component's spread, and 1 makes them all alike.
_NOISE = 1e-4


@dataclass(frozen=True, eq=False)
class Components:
    """Principal components, partly whitened. A patch's mean squared length is 1."""

    mean: Matrix
    axes: Matrix  # (features, components)

    @classmethod
    def of(cls, features: Features) -> "Components":
        mean = features.mean(0, np.float64)
        count = min(_COUNT, *features.shape)
        _, spreads, axes = randomized_svd(features - mean, count, n_iter=2, random_state=0)
        spreads /= np.sqrt(len(features))
        kept = spreads > _NOISE * max(spreads[0], np.abs(mean).max())
        wanted = spreads[kept] ** (1 - _WHITENING)
        return cls(mean, axes[kept].T * (wanted / np.linalg.norm(wanted) / spreads[kept]))

    def __call__(self, features: Features) -> Matrix:
        return (features - self.mean) @ self.axes
