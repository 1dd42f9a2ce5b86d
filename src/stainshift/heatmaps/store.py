"""A heatmap as a zarr store."""

from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
import zarr
from pydantic import BaseModel

from stainshift.core.documents import Version, read_document
from stainshift.core.errors import DataError, one_line
from stainshift.heatmaps.heatmap import Heatmap
from stainshift.slides.geometry import Box
from stainshift.slides.grid import MAX_CELLS, PatchGrid

_CHUNK_CELLS = 512


class _Description(BaseModel):
    format: Literal["heatmap"] = "heatmap"
    version: Version = 1
    grid: PatchGrid
    classes: list[str]
    bounds: Box
    votes: bool
    provenance: dict[str, Any]


class _Attributes(BaseModel):
    stainshift: _Description


class _Group(BaseModel):
    attributes: _Attributes


def write_store(heatmap: Heatmap, path: Path) -> None:
    description = _Description.model_validate(heatmap, from_attributes=True)
    group = zarr.create_group(path, attributes={"stainshift": description.model_dump(mode="json")})
    for name in ("probabilities", "status"):
        data = getattr(heatmap, name)
        chunks = (_CHUNK_CELLS, _CHUNK_CELLS, *data.shape[2:])
        # With every chunk on disk, a missing one can only mean an incomplete copy.
        group.create_array(name, data=data, chunks=chunks, config={"write_empty_chunks": True})


def load_heatmap(path: str | PathLike[str]) -> Heatmap:
    """Reopen a saved heatmap."""
    path = Path(path)
    saved = read_document(path / "zarr.json", _Group, DataError).attributes.stainshift
    try:
        group = zarr.open_group(path, mode="r")
        probabilities, status = group["probabilities"], group["status"]
        shape = saved.grid.shape
        if (probabilities.shape, status.shape) != ((*shape, len(saved.classes)), shape):
            raise ValueError("its arrays do not match its grid")
        if status.size > MAX_CELLS:
            raise ValueError(f"it has more than {MAX_CELLS:,} patches")
        if any(array.nchunks_initialized < array.nchunks for array in (probabilities, status)):
            raise ValueError("some of its files are missing")
        arrays = np.asarray(probabilities[:], np.float32), np.asarray(status[:], np.uint8)
    except (ArithmeticError, KeyError, OSError, RuntimeError, ValueError) as cause:
        raise DataError(f"{path} is a damaged heatmap: {one_line(cause)}.") from cause
    return Heatmap(saved.grid, saved.classes, *arrays, saved.bounds, saved.votes, saved.provenance)
