"""Frozen maps from colour to colour. They are the same on every tile, and cannot move a nucleus."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stainshift.parallel.threads import run_all
from stainshift.slides.colours import White, density_table
from stainshift.slides.pixels import RGB
from stainshift.stains import kernels
from stainshift.stains.arrays import as_rgb
from stainshift.stains.pigments import PigmentLimits
from stainshift.stains.restainer import Restainer
from stainshift.stains.unmixing import unmixing
from stainshift.stains.vectors import Floats

Colours = NDArray[np.float32]  # (..., 3), from 0 to 255

_BYTES_PER_JOB = 3 * 2**17
_STEP_DENSITIES = np.r_[0, np.arange(1.5, kernels.DENSITY_STEPS)] / kernels.STEPS_PER_DENSITY
_TRANSMISSION = np.exp(-_STEP_DENSITIES).astype(np.float32)


class StainMap(Restainer):
    def __call__(self, rgb: ArrayLike) -> RGB:
        source = np.ascontiguousarray(as_rgb(rgb))
        result = np.empty_like(source)
        # One signature for the kernels, whether or not the caller's array is writable.
        flat_source, flat_result = source.reshape(-1), result.reshape(-1)
        flat_source.flags.writeable = False
        jobs = [slice(at, at + _BYTES_PER_JOB) for at in range(0, source.size, _BYTES_PER_JOB)]
        run_all(lambda job: self._apply(flat_source[job], flat_result[job]), jobs)
        return result

    @abstractmethod
    def _apply(self, source: NDArray[np.uint8], result: NDArray[np.uint8]) -> None: ...


@dataclass(frozen=True)
class Unchanged(StainMap):
    def _apply(self, source: NDArray[np.uint8], result: NDArray[np.uint8]) -> None:
        result[:] = source


@dataclass(frozen=True, eq=False)
class TwoStainMap(StainMap):
    """Unmixes a pixel into amounts of the two `source` stains. Its new optical density is those
    amounts times `target`, plus the share `kept` of its old one. Glass keeps its colour."""

    white: White
    source: Floats
    target: Floats
    kept: float = 0.0

    @cached_property
    def _numbers(self) -> kernels.Numbers:
        steps = kernels.STEPS_PER_DENSITY
        return _remixing(self.source, steps * self.target, steps * self.kept)

    def _apply(self, source: NDArray[np.uint8], result: NDArray[np.uint8]) -> None:
        density, light = _tables(self.white)
        kernels.two_stains(source, result, density, self._numbers, light, None)


@dataclass(frozen=True, eq=False)
class TonedMap(StainMap):
    """Swaps the two `source` stains for `target`, and keeps what they do not explain. Each channel
    is then scaled by `gains`, which has a row for each of the source's `tones`. Glass, blood and
    pigment keep their colour."""

    white: White
    source: Floats
    target: Floats
    tones: Floats
    gains: Floats
    pigment_limits: PigmentLimits
    strength: float

    @cached_property
    def _numbers(self) -> tuple[kernels.Numbers, kernels.Numbers]:
        # Tones of the same depth would leave nothing to interpolate over.
        depths = self.tones.sum(axis=1) + 1e-3 * np.arange(3)
        curve = np.array(
            [*depths.tolist(), *self.gains.T.ravel().tolist(), self.strength], np.float32
        )
        return _remixing(self.source, self.target - self.source, 1), tuple(curve)

    def _apply(self, source: NDArray[np.uint8], result: NDArray[np.uint8]) -> None:
        (density, light), (numbers, curve) = _tables(self.white), self._numbers
        kernels.two_stains(source, result, density, numbers, light, (curve, self.pigment_limits))


def _remixing(source: Floats, target: Floats, kept: float) -> kernels.Numbers:
    matrix, overlap = unmixing(source)
    return tuple(
        np.array([*matrix.ravel().tolist(), *target.ravel().tolist(), overlap, kept], np.float32)
    )


@lru_cache(64)
def _tables(white: White) -> tuple[NDArray[np.float32], NDArray[np.uint8]]:
    """From 8-bit values to density, and from steps of density back."""
    light = (np.array(white, np.float32)[:, None] * _TRANSMISSION + 0.5).astype(np.uint8)
    return density_table(white), light


@cache
def table_nodes() -> Colours:
    """The (33, 33, 33, 3) colours at which a `TableMap` is known."""
    nodes = (
        np.moveaxis(np.indices((kernels.TABLE_SIDE,) * 3), 0, -1).astype(np.float32, order="C") * 8
    )
    nodes.flags.writeable = False
    return nodes


class TableMap(StainMap):
    """Any smooth function of colour, interpolated between `table_nodes`."""

    def __init__(self, colours: Colours) -> None:
        self._table = kernels.packed(colours)

    def _apply(self, source: NDArray[np.uint8], result: NDArray[np.uint8]) -> None:
        kernels.colour_table(source, result, self._table, kernels.TETRAHEDRA)
