"""Which patches an audit asks about."""

import numpy as np
from numpy.typing import NDArray

# Only these tell the models apart. The rest is needed for each model's own accuracy.
DISAGREEING_SHARE = 0.7


def draw_audit(
    disagrees: NDArray[np.bool_], patients: NDArray[np.intp], count: int, rng: np.random.Generator
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """The drawn patches in a random order, and the chance that each had.

    Each patient gets their proportional part of each kind, rounded at random. So every patch has
    the same known chance as the others of its kind, even with more patients than labels.
    """
    differing, same = np.flatnonzero(disagrees), np.flatnonzero(~disagrees)
    wanted = min(len(differing), max(round(DISAGREEING_SHARE * count), count - len(same)))
    drawn, chances = [], []
    for members, size in ((differing, wanted), (same, min(len(same), count - wanted))):
        if size:
            drawn.append(members[_systematic(patients[members], size, rng)])
            chances.append(np.full(size, size / len(members)))
    order = rng.permutation(sum(map(len, drawn)))
    return np.concatenate(drawn)[order], np.concatenate(chances)[order]


def _systematic(
    patients: NDArray[np.intp], size: int, rng: np.random.Generator
) -> NDArray[np.intp]:
    numbers = np.unique(patients, return_inverse=True)[1]
    line = np.lexsort((rng.random(len(numbers)), rng.permutation(numbers.max() + 1)[numbers]))
    return line[(rng.integers(len(line)) + np.arange(size) * len(line)) // size]
