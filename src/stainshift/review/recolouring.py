"""Hiding which method made a copy, since each has colours of its own."""

import numpy as np
from numpy.typing import NDArray
from skimage.exposure import match_histograms

from stainshift.slides.pixels import RGB

_LUMA = np.array([0.299, 0.587, 0.114])
_FITTED_PIXELS = 20_000
_GLASS_DENSITY = 0.02
_KEPT_CONTRAST = (0.7, 0.85)  # Below, a copy keeps its own tones. Above, it takes the original's.


def in_colours_of(original: RGB, copy: RGB) -> RGB:
    """The copy in the original's hues and tones. It maps colour to colour, and keeps the order from
    dark to light, so it brings back neither lost structure nor lost nuclei."""
    wanted, own, grey = _density(original), _density(copy), _tones(original, copy)
    terms = np.column_stack([np.ones(len(own)), own, own**2, own * np.roll(own, 1, axis=1)])
    some = slice(None, None, -(-len(own) // _FITTED_PIXELS))
    hues = (terms @ np.linalg.lstsq(terms[some], wanted[some], rcond=1e-4)[0]).clip(0)
    depth = (_GLASS_DENSITY - np.log((grey + 4) / 259)) / (_GLASS_DENSITY + hues @ _LUMA)
    rgb = 259 * np.exp(-hues * depth[:, None]) - 4
    rgb += (grey - rgb @ _LUMA)[:, None]
    return np.asarray(rgb.clip(0, 255).round(), np.uint8).reshape(copy.shape)


def _tones(original: RGB, copy: RGB) -> NDArray[np.float64]:
    """A copy that has lost contrast stays as pale or dark as it is: the rater must judge that."""
    wanted, own = (rgb.reshape(-1, 3) @ _LUMA for rgb in (original, copy))
    matched = np.interp(own.std() / max(wanted.std(), 1), _KEPT_CONTRAST, (0, 1))
    return np.asarray(own + matched * (match_histograms(own, wanted) - own))


def _density(rgb: RGB) -> NDArray[np.float64]:
    return np.asarray(-np.log((rgb.reshape(-1, 3) + 4.0) / 259))
