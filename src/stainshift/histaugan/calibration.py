"""Bringing the `fast` generator's result to the colour and contrast that a domain was seen to have.

The generator alone is flatter than real tissue, tints blood like any other pink, and with a random
attribute often lands nearer to another domain. So it gives the hues, and the slide's own grey
levels give the structure. Colours are (3, N), as shares of the glass's.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stainshift.histaugan.config import TissueColour
from stainshift.slides.colours import White
from stainshift.stains import kernels
from stainshift.stains.cielab import from_lab, to_lab
from stainshift.stains.glass import tissue_share
from stainshift.stains.pigments import PigmentLimits, is_pigment
from stainshift.stains.sample import StainSample
from stainshift.stains.vectors import Floats

_GREY = np.array([0.299, 0.587, 0.114], np.float32)
_ROUNDS = 5
# Beyond these slopes, nuclei would fade, or even tissue would show its noise.
_MIN_SLOPE, _MAX_SLOPE = 0.5, 2.5
_MIN_SLOPE_AT_GLASS = 0.35
_TOE = 0.05  # The darkest colours bend away from black from about here, and keep their detail.
_MIN_ABSORBED = 0.01
_VISIBLE_DIFFERENCE = 3.0  # in CIELAB


class SlideColours:
    """Some of a slide's colours, with what calibration needs to know of each."""

    def __init__(self, colours: Floats, white: White, limits: PigmentLimits) -> None:
        self.colours, self.white, self.limits = colours, white, limits
        self.density = np.maximum(_density(colours), 0)
        self.share = tissue_share(self.density.max(axis=0))
        self.absorbed = np.maximum(1 - _GREY @ colours, 0)
        # What is nearly glass does not count towards the tissue's colour, and nor does blood.
        weights = self.share * ~is_pigment(self.density, limits) + 1e-6
        self.weights = weights / weights.sum()

    @classmethod
    def of(cls, sample: StainSample, step: int = 1) -> "SlideColours":
        return cls(np.exp(-sample.density[:, ::step]), sample.white, sample.pigment_limits)

    def tissue_colour(self, restained: Floats | None = None) -> TissueColour:
        lab = to_lab((self.colours if restained is None else restained) * _column(self.white) / 255)
        lightness, a, b = (lab @ self.weights).tolist()
        contrast = float(np.square(lab[0] - lightness) @ self.weights) ** 0.5
        return TissueColour(lightness, a, b, contrast)


@dataclass(frozen=True)
class Calibration:
    """A tone curve for the share of light that a pixel absorbs, relative to the tissue's `usual`
    share. It is straight, with `slope`, but for its ends. `gains` then scale each channel."""

    usual: float
    slope: float
    gains: Floats

    @classmethod
    def fitted(cls, slide: SlideColours, generated: Floats, wanted: TissueColour) -> "Calibration":
        goal = _absorbed(wanted, slide.white)
        usual = max(float(slide.absorbed @ slide.weights), _MIN_ABSORBED)
        found = cls(usual, 1, np.full_like(goal, _GREY @ goal))
        for _ in range(_ROUNDS):
            reached = slide.tissue_colour(found.apply(slide, generated))
            slope = found.slope * wanted.contrast / max(reached.contrast, 1)
            gains = found.gains * goal / _absorbed(reached, slide.white)
            found = replace(found, slope=min(max(slope, _MIN_SLOPE), _MAX_SLOPE), gains=gains)
        return found

    def apply(self, slide: SlideColours, generated: Floats) -> Floats:
        relative, hues = slide.absorbed / self.usual, np.maximum(1 - generated, _MIN_ABSORBED)
        power = min(3, (self.slope - _MIN_SLOPE_AT_GLASS) / max(self.slope - 1, 0.01))
        shoulder = (self.slope - 1) * np.maximum(1 - relative, 0) ** power
        tone = 1 + self.slope * (relative - 1) + shoulder
        straight = 1 - self.gains * hues * (tone / (_GREY @ hues))
        density = _density((straight + np.sqrt(straight * straight + 4 * _TOE**2)) / 2)
        kernels.keep_pigment(slide.density, density, slide.limits)
        return slide.colours + slide.share * (np.exp(-density) - slide.colours)


def wanted_colour(
    domains: Sequence[TissueColour], weights: Sequence[float], change: Floats
) -> TissueColour:
    """That of a mix of domains, with the `change` in CIELAB that an attribute makes."""
    table = np.array(domains)
    for index in np.flatnonzero(weights).tolist():
        table[index, :3] = _distinct(table[index, :3] + change, index, np.array(domains)[:, :3])
    return TissueColour(*(np.array(weights) @ table).tolist())


def _distinct(colour: Floats, index: int, means: Floats) -> Floats:
    """Moved, if need be, until it is visibly on its own domain's side of each other domain. Labs
    that look much alike are moved apart by no more than they differ."""
    for other in np.tile(np.delete(means, index, axis=0), (_ROUNDS, 1)):
        if distance := float(np.linalg.norm(means[index] - other)):
            away = (means[index] - other) / distance
            margin = (colour - other) @ away - distance / 2
            colour = colour + max(min(distance, _VISIBLE_DIFFERENCE) - margin, 0) * away
    return colour


def _column(values: Sequence[float]) -> Floats:
    return np.array(values, np.float32)[:, None]


def _density(colours: Floats) -> Floats:
    return -np.log(np.maximum(colours, 1e-3))


def _absorbed(tissue: TissueColour, white: White) -> Floats:
    return np.maximum(1 - 255 * from_lab(_column(tissue[:3])) / _column(white), _MIN_ABSORBED)
