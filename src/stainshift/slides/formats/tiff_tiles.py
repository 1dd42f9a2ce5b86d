"""Decoding the tiles and strips of a TIFF file straight from their bytes."""

import os
from contextlib import suppress
from pathlib import Path

import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TIFF, TiffPage

from stainshift.core.errors import SlideError
from stainshift.slides.formats.samples import as_8_bit
from stainshift.slides.geometry import Box
from stainshift.slides.levels import require_readable
from stainshift.slides.pixels import Pixels, Samples, from_samples

_RAW_STRIP_ROWS = 32
_HEADER_BYTES = 2048
_JFIF = b"\x00\x10JFIF\x00"
# Tells the decoder that the samples are RGB, not YCbCr. Only the TIFF tags say so.
_ADOBE_RGB_MARKER = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"


class TiffTiles:
    """One level: a single page, or one page for each colour."""

    def __init__(self, path: Path, pages: list[TiffPage]) -> None:
        if any(
            page is None or page.parent.filehandle.path != os.path.realpath(path) for page in pages
        ):
            raise SlideError(
                f"{path} is one part of an image in several files. Save it as one file."
            )
        page = self.page = pages[0].keyframe
        self.path = path
        self.size = int(page.imagewidth), int(page.imagelength)
        is_planar = page.planarconfig == PLANARCONFIG.SEPARATE
        planes = page.samplesperpixel if is_planar else 1
        self._samples = page.samplesperpixel // planes
        self._offsets = np.array([each.dataoffsets for each in pages], np.int64)
        self._lengths = np.array([each.databytecounts for each in pages], np.int64)
        self._offsets = self._offsets.reshape(len(pages) * planes, -1)
        self._lengths = self._lengths.reshape(self._offsets.shape)
        self._raw_dtype: np.dtype[np.uint8 | np.uint16] | None = None
        self.is_ycbcr = (
            page.photometric == PHOTOMETRIC.YCBCR
            and page.compression not in TIFF.IMAGE_COMPRESSIONS  # These codecs convert it.
        )
        if page.is_tiled:
            self.tile_size = int(page.tilewidth), int(page.tilelength)
        elif page.is_final and page.photometric != PHOTOMETRIC.YCBCR:
            self._cut_raw_strips()
        else:
            self.tile_size = self.size[0], min(int(page.rowsperstrip), self.size[1])
        require_readable(path, self.size, self.tile_size)
        self._columns = -(-self.size[0] // self.tile_size[0])
        self._check_layout()
        self._decode = page.decode
        self._jpeg_head = self._find_jpeg_head()
        self.is_ambiguous = self._may_hold_either()
        self._palette = None
        if page.photometric == PHOTOMETRIC.PALETTE:
            # TIFF asks for 16-bit colours. Some programs write 8, which libtiff accepts too.
            self._palette = as_8_bit(page.colormap.T, 8 if page.colormap.max() < 256 else 16)

    def _cut_raw_strips(self) -> None:
        """Uncompressed rows can be read from anywhere, even if the file is one huge strip."""
        width, height = self.size
        self._raw_dtype = dtype = self.page.dtype.newbyteorder(self.page.parent.byteorder)
        row_bytes = width * self._samples * dtype.itemsize
        if height * row_bytes > self.page.parent.filehandle.size:
            raise SlideError(
                f"{self.path} claims {width} x {height} pixels, more than the file holds. "
                "It may be an incomplete copy."
            )
        tops = np.arange(0, height, _RAW_STRIP_ROWS)
        self._offsets = self._offsets[:, :1] + tops * row_bytes
        lengths = np.minimum(_RAW_STRIP_ROWS, height - tops) * row_bytes
        self._lengths = np.broadcast_to(lengths, self._offsets.shape)
        self.tile_size = width, _RAW_STRIP_ROWS

    def _check_layout(self) -> None:
        compression = self.page.compression
        if compression not in TIFF.DECOMPRESSORS:
            name = getattr(compression, "name", compression)
            raise SlideError(f"{self.path} has a compression that cannot be decoded: {name}.")
        if self.is_ycbcr and self.page.subsampling != (1, 1):
            raise SlideError(f"{self.path} is subsampled YCbCr, which only JPEG tiles may be.")
        if self._offsets.shape[1] < self._columns * -(-self.size[1] // self.tile_size[1]):
            raise SlideError(f"{self.path} lists fewer tiles than its size needs.")
        if self._lengths.max() > self.page.parent.filehandle.size and self._raw_dtype is None:
            raise SlideError(
                f"{self.path} lists a tile larger than the file. It may be an incomplete copy."
            )

    def _find_jpeg_head(self) -> bytes | None:
        """What goes before a tile's bytes to make a whole JPEG, if it is a plain one."""
        page = self.page
        if (page.compression, page.bitspersample) != (COMPRESSION.JPEG, 8) or self._samples not in (
            1,
            3,
        ):
            return None
        marker = _ADOBE_RGB_MARKER if page.photometric == PHOTOMETRIC.RGB else b""
        return b"\xff\xd8" + marker + bytes(page.jpegtables or b"")[2:-2]

    def _may_hold_either(self) -> bool:
        """libvips' JPEG 2000 and Bio-Formats' JPEG planes are RGB or YCbCr under the same tags.
        A JFIF marker says YCbCr, but OpenSlide goes by the tags, and so do scanners."""
        page = self.page
        if (page.samplesperpixel, page.bitspersample) != (3, 8):
            return False
        if page.compression != COMPRESSION.JPEG:
            return bool(page.compression == COMPRESSION.JPEG_2000_LOSSY and not page.is_svs)
        if self._samples == 1:
            return bool(page.photometric == PHOTOMETRIC.YCBCR)
        if page.photometric != PHOTOMETRIC.RGB:
            return False
        first = self._lengths[0].astype(bool).argmax()
        with suppress(ValueError):
            return _JFIF in bytes(page.jpegtables or b"") + self._read(
                self._offsets.item(0, first), 64
            )
        return False

    def box_of(self, row: int, column: int) -> Box:
        width, height = self.tile_size
        return Box(column * width, row * height, width, height).overlap(Box(0, 0, *self.size))

    def fullest_tile(self) -> Box:
        """The tile that compressed worst, and so likely holds tissue."""
        return self.box_of(*divmod(int(self._lengths[0].argmax()), self._columns))

    def missing(self) -> NDArray[np.bool_]:
        """By row and column, the tiles that the scanner left out."""
        return self._on_grid(self._lengths == 0)

    def cut_off(self) -> NDArray[np.bool_]:
        ends = self._offsets + self._lengths
        return self._on_grid((self._lengths > 0) & (ends > self.page.parent.filehandle.size))

    def _on_grid(self, planes: NDArray[np.bool_]) -> NDArray[np.bool_]:
        rows = -(-self.size[1] // self.tile_size[1])
        return np.reshape(planes[:, : rows * self._columns].any(axis=0), (rows, self._columns))

    def samples(self, tile: Box) -> Samples | None:
        index = tile.y // self.tile_size[1] * self._columns + tile.x // self.tile_size[0]
        planes = []
        for plane in range(len(self._offsets)):
            length = self._lengths.item(plane, index)
            if not length:
                return None
            data = self._read(self._offsets.item(plane, index), length)
            planes.append(self._decode_plane(data, index))
        return planes[0] if len(planes) == 1 else np.concatenate(planes, axis=-1)

    def decode(self, bits: int, tile: Box) -> Pixels | None:
        if (stored := self.samples(tile)) is None:
            return None
        if self._palette is not None:
            return from_samples(self._palette[stored[..., 0]])
        samples = as_8_bit(stored, bits)
        if self.is_ycbcr:
            size, data = samples.shape[1::-1], samples[..., :3].tobytes()
            samples = np.array(Image.frombytes("YCbCr", size, data).convert("RGB"))
        elif self.page.photometric == PHOTOMETRIC.MINISWHITE:
            samples = ~samples
        return from_samples(self._with_plain_alpha(samples))

    def _with_plain_alpha(self, samples: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """An extra sample can also be one that colours are multiplied by, or no alpha at all."""
        if self.page.extrasamples == (EXTRASAMPLE.UNSPECIFIED,):
            return samples[..., :3]
        if self.page.extrasamples == (EXTRASAMPLE.ASSOCALPHA,):
            alpha = samples[..., -1:]
            colours = samples[..., :-1].astype(np.uint16) * 255 // np.maximum(alpha, 1)
            return np.dstack([np.minimum(colours, 255).astype(np.uint8), alpha])
        return samples

    def _read(self, offset: int, length: int) -> bytes:
        # A file opened for each read has no position to share between threads or forks.
        try:
            with open(self.path, "rb", buffering=0) as file:
                file.seek(offset)
                data = file.read(length)
        except OSError as cause:
            raise SlideError(f"{self.path} can no longer be read: {cause.strerror}.") from cause
        if len(data) < length:
            raise ValueError("the file is cut short")
        return data

    def _decode_plane(self, data: bytes, index: int) -> Samples:
        if self._raw_dtype is not None:
            return np.frombuffer(data, self._raw_dtype).reshape(-1, self.size[0], self._samples)
        if self._jpeg_head is not None:
            stream = self._jpeg_head + data[2:]
            if self.is_ambiguous and self._samples == 3:
                stream = (
                    stream[:_HEADER_BYTES].replace(_JFIF, _JFIF.lower()) + stream[_HEADER_BYTES:]
                )
            # Unlike tifffile's decoder, this one raises on corrupt data and invents no pixels.
            return simplejpeg.decode_jpeg(
                stream, "RGB" if self._samples == 3 else "GRAY", strict=True
            )
        return np.asarray(self._decode(data, index, jpegtables=self.page.jpegtables)[0][0])
