"""PNG and JPEG files."""

import warnings
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile

from stainshift.core.errors import SlideError, one_line
from stainshift.slides.formats.resolution import plausible_mpp
from stainshift.slides.formats.samples import as_8_bit, spread_samples, used_bits
from stainshift.slides.levels import TiledLevel
from stainshift.slides.pixels import Pixels, from_samples
from stainshift.slides.slide import Scan

# Pillow warns at half of the size at which it refuses. Large regions are what we are here for.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning, module="PIL")


def scan(path: Path, scene: int | None = None) -> Scan:
    try:
        with Image.open(path) as image:
            size, vendor, dpi = image.size, str(image.format).lower(), image.info.get("dpi")
            profile = image.info.get("icc_profile")
    except Image.DecompressionBombError as cause:
        raise SlideError(
            f"{path} is over the 178 million pixels allowed for PNG and JPEG, which can only be "
            "decoded whole. Save it as a tiled TIFF."
        ) from cause
    mpp = plausible_mpp(1 / dpi[0], 1 / dpi[1], "inch") if dpi and all(dpi) else None
    level = TiledLevel(path, size, 1.0, size, lambda _: _decode(path))
    return Scan([level], vendor, mpp, icc_profile=profile)


def _decode(path: Path) -> Pixels:
    try:
        with Image.open(path) as image:
            return from_samples(_samples(path, image))
    except (OSError, SyntaxError, RuntimeError) as cause:
        raise SlideError(f"{path} cannot be decoded: {one_line(cause)}.") from cause


def _samples(path: Path, image: ImageFile.ImageFile) -> NDArray[np.uint8]:
    if image.format == "PNG" and ";16" in str(image.tile[0].args):
        from imagecodecs import png_decode  # Pillow keeps only the upper 8 bits of a colour.

        deep = np.atleast_3d(png_decode(path.read_bytes()))
        return as_8_bit(deep, used_bits(spread_samples(lambda _: deep, image.size, image.size)))
    return np.array(image.convert("RGBA" if image.has_transparency_data else "RGB"))
