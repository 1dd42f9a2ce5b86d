"""The files that take a pyramid's tiles, in any order. Any thread or worker may `encode`."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import imagecodecs
import numpy as np
import simplejpeg
import tifffile

from stainshift.core.provenance import software
from stainshift.slides.geometry import Box
from stainshift.slides.pixels import RGB
from stainshift.slides.restain_record import KEY, TIFF_TAG, RestainRecord, covering_boxes

if TYPE_CHECKING:
    from zarr.types import AnyArray

_MIN_FULL_COLOUR_QUALITY = 90


@dataclass(frozen=True)
class Layout:
    width: int
    height: int
    mpp: float | None
    tile: int

    @property
    def extents(self) -> list[Box]:
        """Each level is half of the one before, rounded up, down to a single tile."""
        boxes = [Box(0, 0, self.width, self.height)]
        while max(boxes[-1].width, boxes[-1].height) > self.tile:
            boxes.append(Box(0, 0, -(-boxes[-1].width // 2), -(-boxes[-1].height // 2)))
        return boxes


@dataclass(frozen=True)
class TiffEncoder:
    side: int
    quality: int | None

    def __call__(self, level: int, box: Box, rgb: RGB) -> bytes:
        if rgb.shape[:2] != (self.side, self.side):
            margins = (0, self.side - box.height), (0, self.side - box.width), (0, 0)
            rgb = np.pad(rgb, margins, "edge")
        rgb = np.ascontiguousarray(rgb)
        if self.quality is None:
            return bytes(imagecodecs.deflate_encode(imagecodecs.delta_encode(rgb, axis=1), level=3))
        if self._is_ycbcr:
            return simplejpeg.encode_jpeg(rgb, self.quality, colorsubsampling="420")
        return bytes(
            imagecodecs.jpeg8_encode(rgb, self.quality, colorspace="rgb", outcolorspace="rgb")
        )

    @property
    def _is_ycbcr(self) -> bool:
        """Colour at full resolution must be RGB: Bio-Formats shows YCbCr 4:4:4 in magenta."""
        return self.quality is not None and self.quality < _MIN_FULL_COLOUR_QUALITY

    @property
    def tags(self) -> dict[str, object]:
        if self.quality is None:
            return {"compression": "zlib", "predictor": True, "photometric": "rgb"}
        if self._is_ycbcr:
            return {"compression": "jpeg", "photometric": "ycbcr", "subsampling": (2, 2)}
        as_rgb = {"outcolorspace": "rgb"}
        return {"compression": "jpeg", "photometric": "rgb", "compressionargs": as_rgb}


class TiffStore:
    """TIFF wants one level after the other, so encoded tiles wait in a scratch file."""

    def __init__(self, path: Path, layout: Layout, quality: int | None) -> None:
        self._path, self._layout, self.encode = path, layout, TiffEncoder(layout.tile, quality)
        self._spool = tempfile.TemporaryFile(dir=path.parent)  # noqa: SIM115
        self._spans = [
            np.zeros((-(-box.height // layout.tile), -(-box.width // layout.tile), 2), np.int64)
            for box in layout.extents
        ]
        white = np.full((layout.tile, layout.tile, 3), 255, np.uint8)
        self._white = self._spooled(self.encode(0, Box(0, 0, layout.tile, layout.tile), white))

    def keep(self, level: int, box: Box, data: bytes) -> None:
        side = self._layout.tile
        self._spans[level][box.y // side, box.x // side] = self._spooled(data)

    def _spooled(self, data: bytes) -> tuple[int, int]:
        """Its offset and length."""
        return self._spool.tell(), self._spool.write(data)

    def _encoded(self, level: int) -> Iterator[bytes]:
        for offset, length in self._spans[level].reshape(-1, 2):
            self._spool.seek(offset)
            yield self._spool.read(length)

    def _fill_empty_sides(self) -> None:
        """OpenSlide takes the box around the stored tiles for the bounds, and QuPath then
        measures from its corner. One white tile keeps each side where it is."""
        spans = self._spans[0]
        for end in (0, -1):
            if not (spans[end, :, 1].any() and spans[:, end, 1].any()):
                spans[end, end] = self._white

    def _fill_unscanned(self, record: RestainRecord) -> RestainRecord:
        """Bio-Formats shows a missing tile black. Unscanned ones are stored white, and recorded."""
        side = self._layout.tile
        unscanned = covering_boxes(self._spans[0][..., 1] == 0)
        for level, spans in enumerate(self._spans):
            is_unscanned, step = spans[..., 1] == 0, side << level
            for box in record.damaged:
                rows = slice(box.y // step, -(-box.bottom // step))
                is_unscanned[rows, box.x // step : -(-box.right // step)] = False
            spans[is_unscanned] = self._white
        return replace(record, unscanned=tuple(box.scaled(side) for box in unscanned))

    def commit(self, record: RestainRecord | None) -> None:
        layout = self._layout
        is_ome = self._path.stem.lower().endswith(".ome")
        if is_ome and record:
            record = self._fill_unscanned(record)
        self._fill_empty_sides()
        with tifffile.TiffWriter(self._path, bigtiff=True, ome=is_ome) as tiff:
            for level, box in enumerate(layout.extents):
                options = self.encode.tags | {"metadata": None, "subfiletype": int(level > 0)}
                if record and not level:
                    options["extratags"] = [(TIFF_TAG, "s", 0, record.to_json(), True)]
                if layout.mpp:
                    per_cm = 1e4 / (layout.mpp * 2**level)
                    options |= {"resolution": (per_cm, per_cm), "resolutionunit": "CENTIMETER"}
                if is_ome and not level:
                    sizes = dict.fromkeys(["PhysicalSizeX", "PhysicalSizeY"], layout.mpp)
                    options["metadata"] = {"axes": "YXS", **(sizes if layout.mpp else {})}
                    options["subifds"] = len(layout.extents) - 1
                tiff.write(
                    self._encoded(level),
                    shape=(box.height, box.width, 3),
                    dtype=np.uint8,
                    tile=(layout.tile, layout.tile),
                    software=software(),
                    **options,
                )

    def close(self) -> None:
        self._spool.close()


class ZarrStore:
    """OME-Zarr 0.4, since QuPath does not read 0.5. A chunk that is left out shows white."""

    def __init__(self, path: Path, layout: Layout) -> None:
        import zarr

        self._group = zarr.create_group(path, zarr_format=2, attributes=_ome_metadata(layout))
        arrays = [
            self._group.create_array(
                str(level),
                shape=(3, box.height, box.width),
                chunks=(3, layout.tile, layout.tile),
                dtype="uint8",
                fill_value=255,
                compressors={"id": "blosc", "cname": "zstd", "clevel": 1, "shuffle": 0},
                chunk_key_encoding={"name": "v2", "separator": "/"},
            )
            for level, box in enumerate(layout.extents)
        ]
        self.encode = partial(_write_chunk, arrays)

    def keep(self, level: int, box: Box, data: bytes) -> None:
        """Whoever encodes a tile has written it."""

    def commit(self, record: RestainRecord | None) -> None:
        if record:
            self._group.attrs[KEY] = json.loads(record.to_json())

    def close(self) -> None:
        """Nothing is held open."""


def _write_chunk(arrays: "Sequence[AnyArray]", level: int, box: Box, rgb: RGB) -> bytes:
    arrays[level][:, box.y : box.bottom, box.x : box.right] = np.moveaxis(rgb, -1, 0)
    return b""


def _ome_metadata(layout: Layout) -> dict[str, object]:
    from yaozarrs import v04

    unit = {"unit": "micrometer"} if layout.mpp else {}
    steps = [(layout.mpp or 1.0) * 2**level for level in range(len(layout.extents))]
    window = {"min": 0, "max": 255, "start": 0, "end": 255}
    colours = {"red": "FF0000", "green": "00FF00", "blue": "0000FF"}
    multiscale = {
        "version": "0.4",
        "axes": [
            {"name": "c", "type": "channel"},
            *({"name": name, "type": "space", **unit} for name in "yx"),
        ],
        "datasets": [
            {
                "path": str(level),
                "coordinateTransformations": [{"type": "scale", "scale": [1.0, step, step]}],
            }
            for level, step in enumerate(steps)
        ],
    }
    channels = [
        {"label": label, "color": colour, "window": window, "active": True}
        for label, colour in colours.items()
    ]
    image = v04.Image.model_validate(
        {"multiscales": [multiscale], "omero": {"channels": channels, "rdefs": {"model": "color"}}}
    )
    return image.model_dump(mode="json", exclude_none=True)
