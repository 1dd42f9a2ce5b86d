"""Frozen maps from colour to colour. They are the same on every tile, and cannot move a nucleus."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stainshift.parallel.threads import run_all
from stainshift.slides.colours import White, density_table
from stainshift.slides.pixels import RGB
from stainshift.stains import kernels
from stainshift.stains.arrays import as_rgb
from stainshift.stains.restainer import Restainer
from stainshift.stains.unmixing import unmixing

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
    source: NDArray[np.float64]
    target: NDArray[np.float64]
    kept: float = 0.0

    @cached_property
    def _tables(self) -> tuple[NDArray[np.float32], tuple[np.float32, ...], NDArray[np.uint8]]:
        matrix, overlap = unmixing(self.source)
        steps = kernels.STEPS_PER_DENSITY
        numbers = [*matrix.ravel(), *(steps * self.target).ravel(), overlap, steps * self.kept]
        light = (np.array(self.white, np.float32)[:, None] * _TRANSMISSION + 0.5).astype(np.uint8)
        return density_table(self.white).clip(0), tuple(np.array(numbers, np.float32)), light

    def _apply(self, source: NDArray[np.uint8], result: NDArray[np.uint8]) -> None:
        kernels.two_stains(source, result, *self._tables)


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
