"""One slide's features in the user's cache, as a zarr group that fills chunk by chunk.

Nothing in it is compressed, so a chunk is read and written as a plain file.
"""

import os
import shutil
import time
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Literal, NamedTuple
from uuid import uuid4

import numpy as np
from numpy.typing import DTypeLike, NDArray
from pydantic import BaseModel

from stainshift.core.documents import Version, read_document
from stainshift.core.errors import DataError, OptionError, OutputError
from stainshift.core.output import atomic_output
from stainshift.slides.grid import Cells, PatchGrid
from stainshift.slides.quality import CellQuality

CHUNK_ROWS = 128
_BLOCK_ROWS, _BLOCK_COLUMNS = 8, 16  # of the cells in a chunk, so that it is compact
_LIMIT_VARIABLE, _DEFAULT_GB = "STAINSHIFT_FEATURES_GB", 50
_PRUNE_SECONDS = 60


class Chunk(NamedTuple):
    """`features` is NaN wherever `status` is not SCORED."""

    cells: Cells
    status: NDArray[np.uint8]
    features: NDArray[np.float32]


class Description(BaseModel):
    """`colour` and `sharpness` are of the patches whose features are in the array `sample`."""

    format: Literal["features"] = "features"
    version: Version = 1
    encoder: str
    width: int
    precision: str
    grid: PatchGrid
    count: int
    sampled: int
    colour: tuple[float, float, float] | None
    sharpness: float | None


class _Attributes(BaseModel):
    stainshift: Description


class _Group(BaseModel):
    attributes: _Attributes


class FeatureStore:
    """A chunk counts once its `status` is written, which comes after its `features`."""

    def __init__(self, path: Path) -> None:
        """Raises a DataError if there is no whole store."""
        self.path = path
        self.about = about = read_document(
            path / "zarr.json", _Group, DataError
        ).attributes.stainshift
        try:
            self.cells = self._read("cells", 0, np.int64, about.count, 2).astype(np.intp)
            self.sample = self._read("sample", 0, np.float32, about.sampled, about.width)
            status = self._read("quality", 0, np.uint8, *about.grid.shape)
            areas = self._read("tissue_mm2", 0, np.float32, *about.grid.shape)
        except (OSError, ValueError) as cause:
            raise DataError(f"{path} is incomplete.") from cause
        self.quality = CellQuality(about.grid, status, areas)
        self.chunks = range(-(-about.count // CHUNK_ROWS))
        with suppress(OSError):
            os.utime(path)

    @classmethod
    def create(
        cls, path: Path, about: Description, quality: CellQuality, sample: NDArray[np.float32]
    ) -> "FeatureStore":
        import zarr

        _prune(path.parent, time.monotonic() // _PRUNE_SECONDS)
        rows, columns = (cells := quality.usable).T
        cells = cells[np.lexsort((rows // _BLOCK_ROWS, columns // _BLOCK_COLUMNS))]
        whole: dict[str, NDArray[np.generic]] = {
            "cells": cells.astype(np.int64),
            "sample": sample,
            "quality": quality.status,
            "tissue_mm2": quality.tissue_mm2.astype(np.float32),
        }
        filling = {"features": (about.width, np.float32), "status": (1, np.uint8)}
        try:
            with atomic_output(path) as draft:
                group = zarr.create_group(draft, attributes={"stainshift": about.model_dump()})
                options = {"compressors": None, "config": {"write_empty_chunks": True}}
                for name, data in whole.items():
                    chunks = tuple(max(1, side) for side in data.shape)
                    group.create_array(name, data=data, chunks=chunks, **options)
                for name, (width, kind) in filling.items():
                    shapes = {"shape": (about.count, width), "chunks": (CHUNK_ROWS, width)}
                    group.create_array(name, dtype=kind, **shapes, **options)
                    (draft / name / "c").mkdir()
        except OutputError:
            if not (path / "zarr.json").is_file():  # Or another run has just made the same.
                raise
        return cls(path)

    def cells_of(self, index: int) -> Cells:
        return self.cells[index * CHUNK_ROWS : (index + 1) * CHUNK_ROWS]

    def index_of(self, cells: Cells) -> int:
        """Of the chunk that starts with the first of these."""
        return self._indices[tuple(cells[0].tolist())]

    @cached_property
    def _indices(self) -> dict[tuple[int, ...], int]:
        return {tuple(cell): n for n, cell in enumerate(self.cells[::CHUNK_ROWS].tolist())}

    def missing(self) -> list[int]:
        return [n for n in self.chunks if not os.path.exists(f"{self.path}/status/c/{n}/0")]

    def read(self, index: int) -> Chunk | None:
        """None if it is not there yet, or was cut short."""
        with suppress(OSError, ValueError):
            if (status := self.status(index)) is not None:
                features = self._read("features", index, np.float32, CHUNK_ROWS, self.about.width)
                return Chunk(self.cells_of(index), status, features[: len(status)])
        return None

    def read_rows(self, rows: NDArray[np.integer]) -> NDArray[np.float32]:
        """A few features, without the rest of their chunks. They are NaN if they are not there."""
        found = np.full((len(rows), self.about.width), np.nan, np.float32)
        for values, row in zip(found, rows.tolist(), strict=True):
            path = f"{self.path}/features/c/{row // CHUNK_ROWS}/0"
            with suppress(OSError), open(path, "rb", buffering=0) as file:
                file.seek(row % CHUNK_ROWS * values.nbytes)
                file.readinto(values.data)
        return found

    def status(self, index: int) -> NDArray[np.uint8] | None:
        with suppress(OSError, ValueError):
            return self._read("status", index, np.uint8, CHUNK_ROWS)[: len(self.cells_of(index))]
        return None

    def write(self, index: int, chunk: Chunk) -> None:
        """If the disk is full or the store was dropped, the chunk is just encoded again later."""
        with suppress(OSError):
            for name, data in (("features", chunk.features), ("status", chunk.status[:, None])):
                (folder := self.path / name / "c" / str(index)).mkdir(exist_ok=True)
                draft = folder / uuid4().hex
                np.pad(data, ((0, CHUNK_ROWS - len(data)), (0, 0))).tofile(draft)
                draft.replace(folder / "0")

    def _read(self, name: str, index: int, kind: DTypeLike, *shape: int) -> NDArray:  # type: ignore[type-arg]
        if not all(shape):
            return np.empty(shape, kind)
        return np.fromfile(f"{self.path}/{name}/c/{index}/0", kind).reshape(shape)


@lru_cache(1)
def _prune(folder: Path, _minute: float) -> None:
    """Past the size limit, drop the stores that were used longest ago."""
    try:
        room = 2**30 * float(os.environ.get(_LIMIT_VARIABLE, _DEFAULT_GB))
    except ValueError as cause:
        raise OptionError(f"{_LIMIT_VARIABLE} must be a number of gigabytes.") from cause
    stores = []
    for path in folder.glob("*.zarr"):
        with suppress(DataError, OSError):
            about = read_document(path / "zarr.json", _Group, DataError).attributes.stainshift
            stores.append((path.stat().st_mtime, 4 * about.count * about.width, path))
    for _, size, path in sorted(stores, reverse=True):
        if (room := room - size) < 0:
            shutil.rmtree(path, ignore_errors=True)
