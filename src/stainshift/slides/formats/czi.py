"""CZI files that OpenSlide refuses, most of all those in JPEG XR, through Zeiss's own library."""

import os
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from stainshift.core.errors import SlideError, one_line
from stainshift.slides.fluorescence import names_fluorescence
from stainshift.slides.formats.resolution import plausible_mpp
from stainshift.slides.formats.samples import as_8_bit, spread_samples, used_bits
from stainshift.slides.geometry import Box
from stainshift.slides.levels import TiledLevel
from stainshift.slides.pixels import Pixels, Samples
from stainshift.slides.pyramid import OVERVIEW_SIDE
from stainshift.slides.slide import Scan

# A camera's field is larger still, and is decoded whole for any tile that touches it.
_TILE_SIZE = 1024, 1024
_CACHE_BYTES = 128 * 2**20


class _Reader:
    """All scenes on one slide, as OpenSlide lays them out. It is renewed after a fork."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._open()
        self.area = Box(*self.file.total_bounding_rectangle_no_pyramid)

    def _open(self) -> None:
        from pylibCZIrw.czi import CacheOptions, CacheType, CziReader

        cache = CacheOptions(CacheType.Standard, _CACHE_BYTES)
        self.file, self._process = CziReader(str(self._path), cache_options=cache), os.getpid()

    def samples(self, step: int, tile: Box) -> Samples:
        if self._process != os.getpid():
            self._open()
        box = tile.scaled(step)
        box = box._replace(x=box.x + self.area.x, y=box.y + self.area.y)
        return self.file.read(box, zoom=1 / step, background_pixel=(1, 1, 1))[..., ::-1]

    def decode(self, bits: int, step: int, tile: Box) -> Pixels:
        return Pixels(np.ascontiguousarray(as_8_bit(self.samples(step, tile), bits)))


def scan(path: Path, refusal: Exception) -> Scan:
    if not find_spec("pylibCZIrw"):
        raise SlideError(
            f"{path} cannot be read by OpenSlide: {one_line(refusal)}. It reads neither JPEG XR "
            'nor fluorescence. For JPEG XR, run: pip install "napari-stainshift[czi]"'
        )
    from defusedxml.ElementTree import fromstring

    reader = _Reader(path)
    metadata, kinds = fromstring(reader.file.raw_metadata), list(reader.file.pixel_types.values())
    if kinds[0] not in ("Bgr24", "Bgr48"):
        raise SlideError(
            f"{path} has {len(kinds)} channel(s) of {kinds[0]}, as fluorescence images do. "
            "Only brightfield CZI files in colour can be read."
        )
    sizes = {1: (reader.area.width, reader.area.height)}
    while max(sizes[step := max(sizes)]) > OVERVIEW_SIDE:
        sizes[4 * step] = -(-sizes[step][0] // 4), -(-sizes[step][1] // 4)
    bits = 8
    if kinds[0] == "Bgr48":
        bits = used_bits(spread_samples(partial(reader.samples, step), sizes[step], _TILE_SIZE))
    levels = [
        TiledLevel(path, size, step, _TILE_SIZE, partial(reader.decode, bits, step))
        for step, size in sizes.items()
    ]
    x, y = (metadata.findtext(f".//Scaling/Items/Distance[@Id='{axis}']/Value") for axis in "XY")
    method = metadata.findtext(".//Dimensions/Channels/Channel/ContrastMethod")
    mpp, is_fluorescence = plausible_mpp(x, y, "m"), names_fluorescence([method])
    return Scan(levels, "zeiss", mpp, is_fluorescence=is_fluorescence)
