"""Seeded synthetic H&E slides of any size."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from stainshift.core.errors import require_choice
from stainshift.core.progress import finish
from stainshift.samples.anatomy import Specimen, grow_specimen
from stainshift.slides.geometry import Box
from stainshift.slides.levels import Level, assemble
from stainshift.slides.pixels import RGB, Pixels
from stainshift.slides.write import write_pyramid

# A slide larger than this repeats its specimen, like serial sections on one glass.
_LARGEST_SPECIMEN = 4096

Colour = tuple[float, float, float]


@dataclass(frozen=True)
class Lab:
    """Optical densities of a full amount of each stain, and the scanner's white."""

    haematoxylin: Colour
    eosin: Colour
    white: Colour

    def stain(self, stains: NDArray[np.uint8]) -> RGB:
        density = stains @ (np.array([self.haematoxylin, self.eosin], np.float32) / 255)
        return np.asarray(np.rint(np.array(self.white, np.float32) * np.exp(-density)), np.uint8)


LABS = {
    "lab-a": Lab((1.50, 1.85, 0.85), (0.16, 1.30, 0.52), (244, 243, 245)),
    "lab-b": Lab((0.62, 0.95, 0.45), (0.05, 0.95, 0.48), (249, 246, 245)),
    "lab-c": Lab((2.55, 2.50, 1.00), (0.48, 1.15, 0.30), (232, 233, 240)),
}


class SyntheticLevel(Level):
    def __init__(self, width: int, height: int, specimen: Specimen, lab: str) -> None:
        super().__init__(width, height, 1.0)
        self._rgb = LABS[require_choice("lab", lab, LABS)].stain(specimen.stains)

    def _read_inside(self, box: Box) -> Pixels:
        height, width = self._rgb.shape[:2]

        def read_part(part: Box) -> Pixels:
            x, y = part.x % width, part.y % height
            return Pixels(self._rgb[y : y + part.height, x : x + part.width])

        return assemble(box, list(box.split(width, height)), read_part)


def write_synthetic_slide(
    path: str | PathLike[str],
    width: int = 2048,
    height: int = 1536,
    *,
    mpp: float = 1.0,
    lab: str = "lab-a",
    high_grade_share: float = 0.4,
    seed: int = 0,
    quality: int | None = 80,
) -> Specimen:
    """Write a pyramid of H&E-like glands. The same arguments give the same pixels."""
    sides = min(width, _LARGEST_SPECIMEN), min(height, _LARGEST_SPECIMEN)
    specimen = grow_specimen(*sides, mpp, seed, high_grade_share)
    level = SyntheticLevel(width, height, specimen, lab)
    finish(write_pyramid(level, Path(path), mpp, quality=quality))
    return specimen
