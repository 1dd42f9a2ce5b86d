"""Spoiling a tile on purpose, to see whether the rater compares with care."""

import numpy as np

from stainshift.slides.pixels import RGB

_SPOTS, _CANDIDATES = 3, 24
_SPOT_SHARE = 0.22  # of the tile's side


def damaged(rgb: RGB, rng: np.random.Generator) -> RGB:
    """A generator's worst fault: in a few spots, other cells stand where the true ones were.
    They are as sharp and as dark as the rest, so the picture looks sound by itself."""
    side, result = round(_SPOT_SHARE * len(rgb)), rgb.astype(np.float32)
    across = np.linspace(-1, 1, side)
    disc = ((1 - np.hypot(across, across[:, None])) / 0.15).clip(0, 1)[..., None]
    spots = [
        np.s_[y : y + side, x : x + side]
        for y, x in rng.integers(len(rgb) - side + 1, size=(_CANDIDATES, 2))
    ]
    is_taken = np.zeros(rgb.shape[:2], bool)
    donors = [np.rot90(rgb[spot], turns) for spot in spots for turns in (1, 2, 3)]
    for _ in range(_SPOTS):
        free = [spot for spot in spots if not is_taken[spot].any()] or spots
        spot = max(free, key=lambda each: rgb[each][..., 1].std())  # On cells, not on glass.
        is_taken[spot], own = True, result[spot]
        seams = [np.sum(disc * (1 - disc) * (donor - own) ** 2) for donor in donors]
        own += disc * (donors[int(np.argmin(seams))] - own)
    return result.round().astype(np.uint8)
