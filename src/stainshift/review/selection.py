"""Which patches' labels would teach a model most. It goes by features and probabilities alone."""

import numpy as np

from stainshift.data.patch_sets import Indices
from stainshift.models.components import Components
from stainshift.models.engine import Features
from stainshift.models.head import Probabilities

_TEMPERATURE = 1.5  # In a new lab, a model is surer than it should be.
_FEW_PATCHES = 10
_PRIOR_SPREAD = 2.0
_CONFIRMING_SHARE = 0.1


def choose_patches(
    features: Features, probabilities: Probabilities, count: int, rng: np.random.Generator
) -> Indices:
    """Greedy V-optimal design (Cohn 1996; Schein and Ungar 2007), in a random order.

    Each patch is the one whose label would most reduce the variance of a logistic head over all
    the uncertain patches. Each called class weighs the same there, so that a rare one is found.
    A few of each class's most probable patches come first, to show whether it is there at all.
    """
    softened = np.maximum(probabilities, 1e-9, dtype=np.float64) ** (1 / _TEMPERATURE)
    softened /= softened.sum(1, keepdims=True)
    calls, uncertainty = softened.argmax(1), np.maximum(1 - (softened**2).sum(1), 1e-6)
    weights = uncertainty / (np.bincount(calls)[calls] + _FEW_PATCHES)
    points = Components.of(features)(features)
    points = np.column_stack([_PRIOR_SPREAD * points, np.ones(len(points))])
    # Each row times the head's covariance, and that times the uncertain patches' second moment.
    spread, reach = points.copy(), points @ (points.T @ (points * weights[:, None]))
    count, chosen = min(count, len(points)), list[int]()
    per_class = round(_CONFIRMING_SHARE * count / softened.shape[1])
    first = np.unique(np.argsort(-softened, axis=0)[:per_class])
    for turn in range(count):
        variance = 1 / uncertainty + np.einsum("nd,nd->n", spread, points)
        gains = np.einsum("nd,nd->n", reach, spread) / variance
        gains[chosen] = -np.inf
        chosen.append(best := int(first[turn] if turn < len(first) else gains.argmax()))
        explained = (spread @ points[best] / variance[best])[:, None]
        reach -= explained * reach[best]
        spread -= explained * spread[best]
    return rng.permutation(chosen)
