"""Macenko's stains, scaled so that pale, middle and dark tissue each take the reference's colour.

The textbook scales each stain by its 99th percentile, and gives it the colour of the reference's
extreme. Extremes say little about the rest. Where the two stains lie close together, dark nuclei
set the percentile of eosin, and stroma comes out as dark as they are. Where blood or pure eosin
sets the extreme, ordinary stroma comes out as vivid.
"""

import numpy as np
from numpy.typing import NDArray

from stainshift.stains.cielab import from_lab
from stainshift.stains.pigments import PigmentLimits, is_pigment
from stainshift.stains.profile import StainProfile, Tones
from stainshift.stains.unmixing import unmixing
from stainshift.stains.vectors import Floats

# Of the tissue's pixels, from light to dark.
_BANDS = ((0.0, 0.5), (0.5, 0.9), (0.95, 1.0))
_MIN_DENSITY = 0.01
_MAX_FLATTENING = 1.25
# How much the difference in hue between the two stains may shrink or grow.
_MIN_STRETCH, _MAX_STRETCH = 0.7, 1.3
# The pale and the middle tone of typical H&E: L* in deviations from its mean, and shares of chroma.
_TYPICAL_LIGHTNESS, _TYPICAL_CHROMA = (0.82, -0.68), (0.85, 1.15)


def measure(density: NDArray[np.float32], limits: PigmentLimits) -> Tones:
    """From the (3, N) densities of a slide's tissue."""
    is_stain = ~is_pigment(density, limits)
    order = np.where(is_stain, density.sum(axis=0), np.inf).argsort()
    count = max(int(np.count_nonzero(is_stain)), len(order) // 2)
    edges = (np.array(_BANDS) * (count - 1)).astype(np.intp)
    sums = np.add.reduceat(density.take(order, axis=1), edges.ravel(), axis=1)[:, ::2]
    return as_tones((sums / np.maximum(edges[:, 1] - edges[:, 0], 1)).T)


def estimated(profile: StainProfile) -> Tones:
    """For a profile of 0.1.0, which has none."""
    lightness, *chroma = profile.lab.mean
    lightnesses = lightness + profile.lab.deviation[0] * np.array(_TYPICAL_LIGHTNESS)
    lab = np.vstack([lightnesses, np.outer(chroma, _TYPICAL_CHROMA)])
    nuclei = np.multiply(profile.spcn.vectors[0], max(profile.spcn.maxima))
    return as_tones(np.vstack([-np.log(from_lab(lab).clip(1 / 255)).T, nuclei]))


def as_tones(densities: Floats) -> Tones:
    pale, middle, dark = np.maximum(densities, _MIN_DENSITY).tolist()
    return tuple(pale), tuple(middle), tuple(dark)


def turned(vectors: Floats, tones: Floats, new_vectors: Floats, new_tones: Floats) -> Floats:
    """The (2, 3) stain `vectors`, turned so that their usual mixture has the reference's hue."""
    (_, coordinates, width), (axes, _, new_width) = (
        _plane(vectors, tones),
        _plane(new_vectors, new_tones),
    )
    return coordinates * (1, min(max(new_width / width, _MIN_STRETCH), _MAX_STRETCH)) @ axes


def _plane(vectors: Floats, tones: Floats) -> tuple[Floats, Floats, float]:
    """Unit axes along the usual mixture and towards eosin, the stains on those, and their gap."""
    along, across = tones[0] + tones[1], vectors[1] - vectors[0]
    along /= (along @ along) ** 0.5
    across -= (across @ along) * along
    width = max(float(across @ across) ** 0.5, 1e-3)
    axes = np.array([along, across / width])
    return axes, vectors @ axes.T, width


def gains(vectors: Floats, tones: Floats, new_vectors: Floats, new_tones: Floats) -> Floats:
    """For each tone and channel: the factor that gives it the reference's density, once `vectors`
    have become `new_vectors`. No tone is scaled by much more than a darker one, so that a slide of
    pale stroma is not darkened towards its nuclei."""
    restained = tones + tones @ unmixing(vectors)[0][:, :3].T @ (new_vectors - vectors)
    depths = new_tones.sum(axis=1) / tones.sum(axis=1)
    allowed = np.minimum(_MAX_FLATTENING * np.minimum.accumulate(depths[::-1])[::-1] / depths, 1)
    return allowed[:, None] * new_tones / np.maximum(restained, _MIN_DENSITY)
