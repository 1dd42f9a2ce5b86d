"""Reinhard et al., "Color transfer between images" (2001), in CIELAB and on tissue alone."""

import numpy as np

from stainshift.stains.cielab import from_lab, to_lab
from stainshift.stains.profile import LabColours
from stainshift.stains.vectors import Floats

# A channel that hardly varies holds noise, which must not be stretched without end.
_MIN_DEVIATION = 0.5


def estimate(density: Floats) -> LabColours:
    lab = to_lab(np.exp(-density))
    deviation = lab.std(axis=1).clip(_MIN_DEVIATION)
    return LabColours(mean=lab.mean(axis=1).tolist(), deviation=deviation.tolist())


def transfer(lab: Floats, source: LabColours, target: LabColours) -> Floats:
    """From (3, N) CIELAB colours to RGB from 0 to 1, both relative to white."""
    mean, deviation, new_mean, new_deviation = np.array(
        [source.mean, source.deviation, target.mean, target.deviation], np.float32
    )[..., None]
    return from_lab((lab - mean) * (new_deviation / deviation) + new_mean)
