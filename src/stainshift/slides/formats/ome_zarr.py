"""OME-Zarr 0.4 and 0.5."""

import math
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
import zarr
from numpy.typing import NDArray
from pydantic import ValidationError
from yaozarrs import v04, v05

from stainshift.core.documents import first_problem
from stainshift.core.errors import SlideError
from stainshift.slides.fluorescence import names_fluorescence
from stainshift.slides.formats.ome_xml import OmeImage, read_images
from stainshift.slides.formats.resolution import plausible_mpp
from stainshift.slides.formats.samples import (
    as_8_bit,
    bits_of_maximum,
    require_grey_or_rgb,
    rgb_order,
    spread_samples,
    used_bits,
)
from stainshift.slides.formats.scenes import chosen_scene, is_overview_name, is_unnamed_overview
from stainshift.slides.geometry import Box
from stainshift.slides.levels import TiledLevel, require_readable, unpadded
from stainshift.slides.pixels import Pixels, Samples, from_samples
from stainshift.slides.slide import Scan

# An overview reads the whole coarsest level, and no chunk needs to exist for a store to claim any
# size. Both limits are beyond a whole glass slide at 40x.
_MAX_COARSEST_PIXELS, _MAX_COARSEST_CHUNKS = 10**11, 10**7

Multiscale = v04.Multiscale | v05.Multiscale


class _Plane:
    """The first time point and focal plane of one level's array."""

    def __init__(
        self, array: zarr.Array, x: int, y: int, channel: int | None, order: list[int]
    ) -> None:
        self._array, self._x, self._y, self._channel, self._order = array, x, y, channel, order
        self.size = array.shape[x], array.shape[y]
        self.tile_size = array.chunks[x], array.chunks[y]

    def samples(self, tile: Box) -> Samples | None:
        window = {self._y: slice(tile.y, tile.bottom), self._x: slice(tile.x, tile.right)}
        if self._channel is not None:
            window[self._channel] = slice(None)
        samples = self._array[tuple(window.get(axis, 0) for axis in range(self._array.ndim))]
        # A chunk that was never written reads as the fill value, which is black or white.
        fill = self._array.fill_value or 0
        if fill in (0, 255) and (samples == fill).all():
            return None
        samples = np.atleast_3d(samples.transpose([sorted(window).index(axis) for axis in window]))
        return samples if self._order == sorted(self._order) else samples[..., self._order]

    def decode(self, bits: int, tile: Box) -> Pixels | None:
        samples = self.samples(tile)
        return None if samples is None else from_samples(as_8_bit(samples, bits))


def _ome(group: zarr.Group) -> zarr.core.attributes.Attributes:
    return group.attrs.get("ome", group.attrs)


def _scenes(path: Path) -> list[zarr.Group]:
    """bioformats2raw numbers its series, among which are the label and the macro image."""
    root = zarr.open(path, mode="r")
    if "bioformats2raw.layout" not in _ome(root):
        return [root]
    numbers = sorted(int(each.name) for each in path.iterdir() if each.name.isdigit())
    series = [root[str(number)] for number in numbers] or [root]
    described = _described_images(path)
    named = [(_description(g, described).name or _multiscale(g).get("name", ""), g) for g in series]
    named = [(name, group) for name, group in named if not is_overview_name(name)] or named
    main = max((group for _, group in named), key=_largest_plane)
    mpp, area = _mpp_of(main), _largest_plane(main) or 1
    return [
        group
        for name, group in named
        if not is_unnamed_overview(name, _mpp_of(group), mpp, _largest_plane(group) / area)
    ]


def _described_images(path: Path) -> list[OmeImage]:
    xml = path / "OME" / "METADATA.ome.xml"
    return read_images(xml.read_bytes()) if xml.is_file() else []


def _description(group: zarr.Group, described: list[OmeImage]) -> OmeImage:
    number = int(group.basename or 0)
    return described[number] if number < len(described) else OmeImage(Element("Image"))


def _multiscale(group: zarr.Group) -> zarr.core.attributes.Attributes:
    return (_ome(group).get("multiscales") or [{}])[0]


def _mpp_of(group: zarr.Group) -> float | None:
    try:
        return _find_mpp(_parse(group))
    except ValidationError:  # Opening it will say what is wrong.
        return None


def _parse(group: zarr.Group) -> Multiscale:
    return (v05 if "ome" in group.attrs else v04).Multiscale.model_validate(_multiscale(group))


def _y_and_x(image: Multiscale) -> list[int]:
    """The format only recommends that they be the last two axes."""
    names = [axis.name.lower() for axis in image.axes]
    return list(map(names.index, "yx") if {"y", "x"} <= set(names) else range(len(names))[-2:])


def _scale(image: Multiscale, level: int) -> NDArray[np.float64]:
    scale = np.ones(len(image.axes))
    transforms = image.datasets[level].coordinateTransformations
    for transform in [*transforms, *(image.coordinateTransformations or [])]:
        scale = scale * getattr(transform, "scale", 1)
    return scale


def _find_mpp(image: Multiscale) -> float | None:
    scale, (y, x) = _scale(image, 0), _y_and_x(image)
    return plausible_mpp(scale[x], scale[y], image.axes[x].unit, image.axes[y].unit)


def scene_count(path: Path) -> int:
    return len(_scenes(path))


def _largest_plane(group: zarr.Group) -> int:
    return max((math.prod(array.shape[-2:]) for _, array in group.arrays()), default=0)


def is_image(path: Path) -> bool:
    """A broken store counts, so that opening it can say what is wrong."""
    try:
        return "multiscales" in _ome(_scenes(path)[0])
    except Exception:  # Broken metadata can raise anything inside zarr.
        return True


def scan(path: Path, scene: int | None = None) -> Scan:
    scenes = _scenes(path)
    scene = chosen_scene(path, scene, [_largest_plane(group) for group in scenes])
    group = scenes[scene - 1]
    attributes = _ome(group)
    if "multiscales" not in attributes:
        raise SlideError(f"{path} is a zarr store, but not an OME-Zarr image.")
    try:
        image = _parse(group)
    except ValidationError as cause:
        raise SlideError(f"{path} is not OME-Zarr 0.4 or 0.5: {first_problem(cause)}.") from cause
    names, kinds = [axis.name.lower() for axis in image.axes], [axis.type for axis in image.axes]
    y, x = _y_and_x(image)
    # The format only recommends that an axis have a type.
    is_channel = [
        kind == "channel" or (kind != "space" and name in ("c", "ch", "channel", "channels", "rgb"))
        for name, kind in zip(names, kinds, strict=True)
    ]
    channel = is_channel.index(True) if any(is_channel) else None
    arrays = [group[dataset.path] for dataset in image.datasets]
    channels = 1 if channel is None else arrays[0].shape[channel]
    shown = (attributes.get("omero") or {}).get("channels", [])
    ome = _description(group, _described_images(path))
    is_fluorescence = ome.is_fluorescence or names_fluorescence(each.get("label") for each in shown)
    require_grey_or_rgb(path, arrays[0].dtype, channels, is_fluorescence)
    order = rgb_order([str(each.get("color")) for each in shown]) if channels == 3 else [0]
    planes = [_Plane(array, x, y, channel, order) for array in arrays]
    _require_possible(path, planes)
    top, bits = planes[-1], 8
    if arrays[0].dtype.itemsize > 1:
        maxima = [bits_of_maximum((each.get("window") or {}).get("max")) for each in shown]
        recorded = ome.bits or max(maxima, default=0)
        bits = used_bits(spread_samples(top.samples, top.size, top.tile_size), recorded)
    scales = [_scale(image, level)[x] for level in range(len(planes))]
    levels = [
        TiledLevel(
            path,
            *unpadded(planes[0].size, plane.size, plane.tile_size, scale / (scales[0] or 1)),
            plane.tile_size,
            partial(plane.decode, bits),
        )
        for plane, scale in zip(planes, scales, strict=True)
    ]
    return Scan(levels, "ome-zarr", _find_mpp(image), None, scene, len(scenes), is_fluorescence)


def _require_possible(path: Path, planes: list[_Plane]) -> None:
    for plane in planes:
        require_readable(path, plane.size, plane.tile_size)
    (width, height), chunk = planes[-1].size, planes[-1].tile_size
    if width * height > min(_MAX_COARSEST_PIXELS, _MAX_COARSEST_CHUNKS * math.prod(chunk)):
        raise SlideError(
            f"{path} claims {width} x {height} pixels in its smallest level, in chunks of "
            f"{chunk[0]} x {chunk[1]}. That is too much to read. Save it as a pyramid."
        )
