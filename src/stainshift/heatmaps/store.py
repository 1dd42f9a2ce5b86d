"""A heatmap as a zarr store."""

from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import zarr
from numpy.typing import NDArray
from pydantic import BaseModel, BeforeValidator

from stainshift.core.documents import read_document, up_to_version
from stainshift.core.errors import DataError, one_line
from stainshift.heatmaps.heatmap import Heatmap
from stainshift.heatmaps.layers import LAYERS
from stainshift.slides.geometry import Box
from stainshift.slides.grid import MAX_CELLS, PatchGrid

_CHUNK_CELLS = 512
_ARRAYS = "probabilities", "status", "tissue_mm2"


def _names(layers: object) -> object:
    return list(layers) if isinstance(layers, dict) else layers


class _Description(BaseModel):
    format: Literal["heatmap"] = "heatmap"
    version: Annotated[int, up_to_version(2)] = 2
    grid: PatchGrid
    classes: list[str]
    bounds: Box
    votes: bool
    provenance: dict[str, Any]
    layers: Annotated[list[str], BeforeValidator(_names)] = []


class _Attributes(BaseModel):
    stainshift: _Description


class _Group(BaseModel):
    attributes: _Attributes


def write_store(heatmap: Heatmap, path: Path) -> None:
    description = _Description.model_validate(heatmap, from_attributes=True)
    group = zarr.create_group(path, attributes={"stainshift": description.model_dump(mode="json")})
    areas = heatmap.cell_areas.astype(np.float32)
    arrays: list[NDArray[np.number]] = [heatmap.probabilities, heatmap.status, areas]
    for name, data in (*zip(_ARRAYS, arrays, strict=True), *heatmap.layers.items()):
        chunks = (_CHUNK_CELLS, _CHUNK_CELLS, *data.shape[2:])
        # With every chunk on disk, a missing one can only mean an incomplete copy.
        group.create_array(name, data=data, chunks=chunks, config={"write_empty_chunks": True})


def load_heatmap(path: str | PathLike[str]) -> Heatmap:
    """Reopen a saved heatmap."""
    path = Path(path)
    saved = read_document(path / "zarr.json", _Group, DataError).attributes.stainshift
    try:
        group = zarr.open_group(path, mode="r")
        # Version 1 has no areas: its cells count whole.
        known = [name for name in saved.layers if name in LAYERS]
        names = [*(_ARRAYS[:2] if saved.version == 1 else _ARRAYS), *known]
        arrays = [group[name] for name in names]
        shape = saved.grid.shape
        shapes = (*shape, len(saved.classes)), *[shape] * (len(arrays) - 1)
        if any(array.shape != each for array, each in zip(arrays, shapes, strict=True)):
            raise ValueError("its arrays do not match its grid")
        if shape[0] * shape[1] > MAX_CELLS:
            raise ValueError(f"it has more than {MAX_CELLS:,} patches")
        if any(array.nchunks_initialized < array.nchunks for array in arrays):
            raise ValueError("some of its files are missing")
        values, status = np.asarray(arrays[0][:], np.float32), np.asarray(arrays[1][:], np.uint8)
        layers = {
            n: np.asarray(a[:], np.float32) for n, a in zip(names[2:], arrays[2:], strict=True)
        }
    except (ArithmeticError, KeyError, OSError, RuntimeError, ValueError) as cause:
        raise DataError(f"{path} is a damaged heatmap: {one_line(cause)}.") from cause
    return Heatmap(
        saved.grid,
        saved.classes,
        values,
        status,
        saved.bounds,
        saved.votes,
        saved.provenance,
        layers.pop("tissue_mm2", None),
        layers,
    )
