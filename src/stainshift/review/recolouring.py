"""Hiding which method made a copy, since each has colours of its own."""

import numpy as np
from numpy.typing import NDArray

from stainshift.slides.pixels import RGB

_LUMA = np.array([0.299, 0.587, 0.114])
_FITTED_PIXELS = 20_000
_GLASS_DENSITY = 0.02


def in_hues_of(original: RGB, copy: RGB) -> RGB:
    """The copy in the original's hues, with every pixel as dark as it was. So nuclei that have
    faded stay faded. It maps colour to colour, and so cannot bring lost structure back."""
    wanted, own = _density(original), _density(copy)
    terms = np.column_stack([np.ones(len(own)), own, own**2, own * np.roll(own, 1, axis=1)])
    some = slice(None, None, -(-len(own) // _FITTED_PIXELS))
    hues = (terms @ np.linalg.lstsq(terms[some], wanted[some], rcond=1e-4)[0]).clip(0)
    depth = (own @ _LUMA + _GLASS_DENSITY) / (hues @ _LUMA + _GLASS_DENSITY)
    rgb = 255 * np.exp(-hues * depth[:, None])
    rgb += ((copy.reshape(-1, 3) - rgb) @ _LUMA)[:, None]
    return np.asarray(rgb.clip(0, 255).round(), np.uint8).reshape(copy.shape)


def _density(rgb: RGB) -> NDArray[np.float64]:
    return np.asarray(-np.log((rgb.reshape(-1, 3) + 4.0) / 259))
