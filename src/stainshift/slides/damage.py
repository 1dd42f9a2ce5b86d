"""When so much of a slide is unreadable that the rest cannot speak for it."""

import numpy as np
from numpy.typing import ArrayLike

# Shares of the tissue. One bad tile must not fail a small slide.
_MAX_DAMAGE, _MAX_DAMAGE_IN_ONE_TILE, _LARGEST_TILE = 0.1, 0.6, 512


def is_incomplete(share: float, corners: ArrayLike, patch: int = 0) -> bool:
    """`share` of what may be tissue is damaged. `corners` are the level-0 x and y of the damaged
    areas, or of the damaged patches that are `patch` wide."""
    if not share:
        return False
    is_one_tile = np.ptp(np.asarray(corners), axis=0).max() < _LARGEST_TILE + max(patch, 1)
    return share > (_MAX_DAMAGE_IN_ONE_TILE if is_one_tile else _MAX_DAMAGE)
