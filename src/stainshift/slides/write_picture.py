"""Writing a level as one PNG or JPEG picture, and the way up that a picture is shown."""

import io
import struct
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, PngImagePlugin

from stainshift.core.errors import OutputError
from stainshift.core.output import atomic_output
from stainshift.slides.formats import PICTURE_SUFFIXES
from stainshift.slides.geometry import Box
from stainshift.slides.levels import Level, assemble
from stainshift.slides.pixels import Pixels
from stainshift.slides.restain_record import (
    KEY,
    Damage,
    RestainRecord,
    damaged_boxes,
    scanned,
)

UPRIGHT = 1
_MAX_PIXELS, _MAX_SIDE = 178_000_000, 65_000
_JFIF_DENSITY = slice(13, 18)


def write_picture(
    source: Level,
    path: Path,
    mpp: float | None,
    quality: int | None,
    record: RestainRecord,
    orientation: int = UPRIGHT,
) -> Damage:
    """Replaces `path`."""
    if source.width * source.height > _MAX_PIXELS or max(source.extent) > _MAX_SIDE:
        raise OutputError(f"{path}: this is too large for PNG or JPEG. Write it as .tiff.")
    pixels, is_png = source.read(source.extent), path.suffix.lower() == ".png"
    record = replace(record, damaged=tuple(damaged_boxes(pixels, source.extent)))
    if record.damaged and not is_png:
        raise OutputError(
            f"{path}: part of the slide is damaged, and JPEG cannot show a gap. "
            "Write it as .png or .tiff."
        )
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    tags = b"" if orientation == UPRIGHT else exif.tobytes()
    with atomic_output(path, overwrite=True) as draft:
        if is_png:
            _save_png(draft, pixels, mpp, record, tags)
        else:
            draft.write_bytes(_jpeg(pixels, mpp, quality or 100, record, tags))
    return Damage(record.damaged, scanned(pixels))


def _save_png(
    path: Path, pixels: Pixels, mpp: float | None, record: RestainRecord, exif: bytes
) -> None:
    image, text = Image.fromarray(pixels.rgb), PngImagePlugin.PngInfo()
    if pixels.gaps is not None and pixels.gaps.any():
        gaps = Image.fromarray(pixels.gaps > 0)
        image.putalpha(255)
        image.paste((255, 255, 255, 0), mask=gaps)
    text.add_text(KEY, record.to_json())
    dpi = (25400 / mpp,) * 2 if mpp else None
    image.save(path, compress_level=1, dpi=dpi, pnginfo=text, exif=exif)


def _jpeg(
    pixels: Pixels, mpp: float | None, quality: int, record: RestainRecord, exif: bytes
) -> memoryview:
    file = io.BytesIO()
    Image.fromarray(pixels.rgb).save(
        file, "JPEG", quality=quality, subsampling=0, comment=record.to_json(), exif=exif
    )
    data = file.getbuffer()
    # Pillow writes only dots per inch, which do not fit in JFIF's 16 bits at 40x.
    if mpp and (per_cm := round(1e4 / mpp)) < 2**16:
        data[_JFIF_DENSITY] = struct.pack(">BHH", 2, per_cm, per_cm)
    return data


def exif_orientation(path: Path) -> int:
    """From 1 to 8, as EXIF numbers them. Viewers also take a broken tag for upright."""
    if path.suffix.lower() in PICTURE_SUFFIXES:
        with suppress(OSError, SyntaxError, ValueError, struct.error), Image.open(path) as image:
            # The PNG class's own method would decode the whole picture.
            orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation, UPRIGHT)
            return int(orientation) if orientation in range(1, 9) else UPRIGHT
    return UPRIGHT


class UprightLevel(Level):
    """A picture as viewers show it, for formats whose readers heed no orientation."""

    def __init__(self, source: Level, orientation: int) -> None:
        self._source, self._is_transposed = source, orientation > 4
        self._rows = -1 if orientation in (3, 4, 6, 7) else 1
        self._columns = -1 if orientation in (2, 3, 7, 8) else 1
        size = source.width, source.height
        width, height = size[::-1] if self._is_transposed else size
        super().__init__(width, height, source.downsample)

    def _read_inside(self, box: Box) -> Pixels:
        x, y, width, height = (box.y, box.x, box.height, box.width) if self._is_transposed else box
        x = x if self._columns > 0 else self._source.width - x - width
        y = y if self._rows > 0 else self._source.height - y - height
        stored = self._source.read(Box(x, y, width, height))
        pixels = stored[np.s_[:: self._rows, :: self._columns]]
        if self._is_transposed:
            pixels = Pixels(
                pixels.rgb.swapaxes(0, 1), None if pixels.gaps is None else pixels.gaps.T
            )
        return assemble(box, [box], lambda _: pixels)
