"""OME-Zarr 0.4 and 0.5."""

import math
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray
from pydantic import ValidationError
from yaozarrs import v04, v05

from stainshift.core.documents import first_problem
from stainshift.core.errors import SlideError
from stainshift.slides.formats.resolution import plausible_mpp
from stainshift.slides.formats.samples import as_8_bit, require_one_or_three, rgb_order, used_bits
from stainshift.slides.geometry import Box
from stainshift.slides.levels import TiledLevel, downsample_between, require_readable
from stainshift.slides.pixels import Pixels, from_samples, require_brightfield
from stainshift.slides.slide import Scan

# An overview reads the whole coarsest level, and no chunk needs to exist for a store to claim any
# size. Both limits are beyond a whole glass slide at 40x.
_MAX_COARSEST_PIXELS, _MAX_COARSEST_CHUNKS = 10**11, 10**7


class _Plane:
    """The first time point and focal plane of one level's array."""

    def __init__(self, array: Any, x: int, y: int, channel: int | None, order: list[int]) -> None:
        self._array, self._x, self._y, self._channel, self._order = array, x, y, channel, order
        self.size = array.shape[x], array.shape[y]
        self.tile_size = array.chunks[x], array.chunks[y]

    def samples(self, tile: Box) -> NDArray[Any] | None:
        window = {self._y: slice(tile.y, tile.bottom), self._x: slice(tile.x, tile.right)}
        if self._channel is not None:
            window[self._channel] = slice(None)
        samples = self._array[tuple(window.get(axis, 0) for axis in range(self._array.ndim))]
        # A chunk that was never written reads as the fill value, which is mostly zero.
        if not self._array.fill_value and not samples.any():
            return None
        samples = np.atleast_3d(samples.transpose([sorted(window).index(axis) for axis in window]))
        return samples if self._order == sorted(self._order) else samples[..., self._order]

    def decode(self, bits: int, tile: Box) -> Pixels | None:
        samples = self.samples(tile)
        return None if samples is None else from_samples(as_8_bit(samples, bits))


def _image_group(path: Path) -> tuple[Any, dict[str, Any]]:
    group: Any = zarr.open(path, mode="r")
    if "bioformats2raw.layout" in group.attrs.get("ome", group.attrs):
        # The first series can be the label or the macro image. The slide is the largest.
        series = [each for name, each in group.groups() if name.isdigit()]
        group = max(series, key=_largest_plane, default=group)
    return group, dict(group.attrs.get("ome", group.attrs))


def _largest_plane(group: Any) -> int:
    return max((math.prod(array.shape[-2:]) for _, array in group.arrays()), default=0)


def is_image(path: Path) -> bool:
    """A broken store counts, so that opening it can say what is wrong."""
    try:
        return "multiscales" in _image_group(path)[1]
    except Exception:  # Broken metadata can raise anything inside zarr.
        return True


def scan(path: Path) -> Scan:
    group, attributes = _image_group(path)
    if "multiscales" not in attributes:
        raise SlideError(f"{path} is a zarr store, but not an OME-Zarr image.")
    version: Any = v05 if "ome" in group.attrs else v04
    try:
        image = version.Multiscale.model_validate(attributes["multiscales"][0])
    except ValidationError as cause:
        raise SlideError(f"{path} is not OME-Zarr 0.4 or 0.5: {first_problem(cause)}.") from cause
    names, kinds = [axis.name.lower() for axis in image.axes], [axis.type for axis in image.axes]
    # The format only recommends that the last two axes be y and x.
    y, x = map(names.index, "yx") if {"y", "x"} <= set(names) else range(len(names))[-2:]
    channel = kinds.index("channel") if "channel" in kinds else None
    arrays = [group[dataset.path] for dataset in image.datasets]
    channels = 1 if channel is None else arrays[0].shape[channel]
    require_brightfield(path, arrays[0].dtype, channels)
    require_one_or_three(path, channels)
    shown = (attributes.get("omero") or {}).get("channels", [])
    order = rgb_order([str(each.get("color")) for each in shown]) if channels == 3 else [0]
    planes = [_Plane(array, x, y, channel, order) for array in arrays]
    _require_possible(path, planes)
    top = planes[-1]
    bits = 8 if arrays[0].dtype.itemsize == 1 else used_bits(top.samples, top.size, top.tile_size)
    levels = [
        TiledLevel(
            path,
            plane.size,
            downsample_between(planes[0].size, plane.size),
            plane.tile_size,
            partial(plane.decode, bits),
        )
        for plane in planes
    ]
    scale = np.ones(len(image.axes))
    transforms = image.datasets[0].coordinateTransformations
    for transform in [*transforms, *(image.coordinateTransformations or [])]:
        scale = scale * getattr(transform, "scale", 1)
    mpp = plausible_mpp(scale[x], scale[y], image.axes[x].unit, image.axes[y].unit)
    return Scan(levels, "ome-zarr", mpp)


def _require_possible(path: Path, planes: list[_Plane]) -> None:
    for plane in planes:
        require_readable(path, plane.size, plane.tile_size)
    (width, height), chunk = planes[-1].size, planes[-1].tile_size
    if width * height > min(_MAX_COARSEST_PIXELS, _MAX_COARSEST_CHUNKS * math.prod(chunk)):
        raise SlideError(
            f"{path} claims {width} x {height} pixels in its smallest level, in chunks of "
            f"{chunk[0]} x {chunk[1]}. That is too much to read. Save it as a pyramid."
        )
