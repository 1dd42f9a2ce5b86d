"""OME-Zarr 0.4 and 0.5."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from yaozarrs import v04, v05

from stainshift.core.errors import SlideError
from stainshift.slides.formats.resolution import plausible_mpp
from stainshift.slides.geometry import Box
from stainshift.slides.levels import TiledLevel
from stainshift.slides.pixels import Pixels, from_samples, require_brightfield
from stainshift.slides.slide import Scan


def _image_group(path: Path) -> tuple[Any, dict[str, Any]]:
    group: Any = zarr.open_group(path, mode="r")
    if "bioformats2raw.layout" in group.attrs.get("ome", group.attrs):
        # The first series can be the label or the macro image. The slide is the largest.
        series = [each for name, each in group.groups() if name.isdigit()]
        group = max(series, key=lambda each: max(a.size for _, a in each.arrays()), default=group)
    return group, dict(group.attrs.get("ome", group.attrs))


def is_image(path: Path) -> bool:
    return "multiscales" in _image_group(path)[1]


def scan(path: Path) -> Scan:
    group, attributes = _image_group(path)
    if "multiscales" not in attributes:
        raise SlideError(f"{path} is a zarr store, but not an OME-Zarr image.")
    version: Any = v05 if "ome" in group.attrs else v04
    image = version.Multiscale.model_validate(attributes["multiscales"][0])
    kinds = [axis.type for axis in image.axes]
    channel = kinds.index("channel") if "channel" in kinds else None
    arrays = [group[dataset.path] for dataset in image.datasets]
    channels = 1 if channel is None else arrays[0].shape[channel]
    require_brightfield(path, arrays[0].dtype, channels)
    if channels == 2:
        raise SlideError(f"{path} has two channels. Only grey or RGB images can be read.")
    height, width = arrays[0].shape[-2:]
    levels = [
        TiledLevel(
            path,
            (array.shape[-1], array.shape[-2]),
            (width / array.shape[-1] + height / array.shape[-2]) / 2,
            (array.chunks[-1], array.chunks[-2]),
            partial(_read_chunk, array, channel),
        )
        for array in arrays
    ]
    scale = np.ones(len(image.axes))
    transforms = image.datasets[0].coordinateTransformations
    for transform in [*transforms, *(image.coordinateTransformations or [])]:
        scale = scale * getattr(transform, "scale", 1)
    return Scan(levels, "ome-zarr", plausible_mpp(scale[-1], scale[-2], image.axes[-1].unit))


def _read_chunk(array: Any, channel: int | None, tile: Box) -> Pixels | None:
    leading = [slice(None) if axis == channel else 0 for axis in range(array.ndim - 2)]
    samples = array[(*leading, slice(tile.y, tile.bottom), slice(tile.x, tile.right))]
    # A chunk that was never written reads as zeros.
    if not samples.any():
        return None
    return from_samples(samples[..., None] if channel is None else np.moveaxis(samples, 0, -1))
