"""SVS, OME-TIFF and plain TIFF. Other scanners' TIFF dialects go to OpenSlide."""

import logging
import math
import re
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, RESUNIT

from stainshift.core.errors import SlideError
from stainshift.slides.formats.resolution import plausible_mpp
from stainshift.slides.formats.samples import require_one_or_three, rgb_order, used_bits
from stainshift.slides.formats.tiff_tiles import TiffTiles
from stainshift.slides.geometry import Box
from stainshift.slides.levels import Level, TiledLevel, downsample_between, require_readable
from stainshift.slides.pixels import Pixels, require_brightfield
from stainshift.slides.resampling import ResampledLevel
from stainshift.slides.slide import Scan

# What is wrong with a file reaches the user once, as our error.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

_COLOUR_MODELS = (
    *(PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR, PHOTOMETRIC.PALETTE),
    *(PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE),
)
_UNITS = {
    RESUNIT.INCH: "inch",
    RESUNIT.CENTIMETER: "cm",
    RESUNIT.MILLIMETER: "mm",
    RESUNIT.MICROMETER: "µm",
}


def scan(path: Path) -> Scan:
    with tifffile.TiffFile(path) as tiff:
        if not len(tiff.pages):
            raise SlideError(f"{path} holds no image. It may be an incomplete copy.")
        if _needs_openslide(path, tiff):
            from stainshift.slides.formats import vendor

            return vendor.scan(path)
        # A long stack of small pictures must not outweigh the slide.
        series = max(
            tiff.series, key=lambda each: each.keyframe.imagewidth * each.keyframe.imagelength
        )
        page = series.keyframe
        _require_grey_or_rgb(path, series)
        ome = _ome_pixels(tiff, page)
        stored = [TiffTiles(path, pages) for pages in _level_pages(path, tiff, series, ome)]
        top = stored[-1]
        bits = 8 if page.bitspersample == 8 else used_bits(top.samples, top.size, top.tile_size)
        levels: list[Level] = []
        for tiles in stored:
            downsample = downsample_between(stored[0].size, tiles.size)
            decode: Callable[[Box], Pixels | None] = partial(tiles.decode, bits)
            if page.is_svs and levels:
                decode = partial(_or_finer, decode, ResampledLevel(levels[-1], *tiles.size))
            levels.append(TiledLevel(path, tiles.size, downsample, tiles.tile_size, decode))
        kind = "aperio" if page.is_svs else "ome-tiff" if tiff.is_ome else "generic-tiff"
        return Scan(levels, kind, _find_mpp(tiff, page, ome))


def _require_grey_or_rgb(path: Path, series: Any) -> None:
    page = series.keyframe
    require_readable(path, (page.imagewidth, page.imagelength), (1, 1))
    require_brightfield(path, page.dtype, max(page.samplesperpixel, _channel_pages(series)))
    if page.photometric not in _COLOUR_MODELS or page.bitspersample not in (8, 16):
        raise SlideError(f"{path} is not an 8- or 16-bit grey or RGB image.")
    channels = _channel_pages(series)
    if page.photometric == PHOTOMETRIC.MINISBLACK:
        channels += page.extrasamples.count(EXTRASAMPLE.UNSPECIFIED)
    require_one_or_three(path, channels)


def _or_finer(decode: Callable[[Box], Pixels | None], finer: Level, tile: Box) -> Pixels:
    """Aperio scanners can leave a coarse tile empty although its area was scanned."""
    return decode(tile) or finer.read(tile)


def _needs_openslide(path: Path, tiff: Any) -> bool:
    page = tiff.pages.first
    if page.is_svs:
        # This codec's stream does not say that it is YCbCr, so only OpenSlide converts it surely.
        return bool(page.compression == COMPRESSION.APERIO_JP2000_YCBC)
    # Bio-Formats gives plain JPEG 2000 that codec's number, and OpenSlide refuses such a file.
    if tiff.is_ome or not find_spec("openslide"):
        return False
    from openslide import OpenSlide

    return OpenSlide.detect_format(path) not in (None, "generic-tiff")


def _channel_pages(series: Any) -> int:
    return 1 if series.keyframe.samplesperpixel > 1 else int(series.sizes.get("channel", 1))


def _first_plane(path: Path, tiff: Any, level: Any, ome: Any) -> list[Any]:
    """The page of the first focal plane and time, or its red, green and blue pages."""
    indices = [0]
    if _channel_pages(level) > 1:
        step = math.prod(level.shape[level.axes.index("C") + 1 : -2])
        channels = [] if ome is None else ome.iterfind("{*}Channel")
        # OME holds a colour as RGBA in a signed integer.
        colours = [f"{int(each.get('Color', -1)) >> 8 & 0xFFFFFF:06X}" for each in channels]
        indices = [step * channel for channel in rgb_order(colours)]
    pages = [level.pages[index] for index in indices]
    if any(page is None or page.parent is not tiff for page in pages):
        raise SlideError(f"{path} is one part of an image in several files. Save it as one file.")
    return pages


def _level_pages(path: Path, tiff: Any, series: Any, ome: Any) -> list[list[Any]]:
    """For each level, the page or pages of its image. Labels and macros are left."""
    if tiff.is_ome or series.keyframe.subifds or _channel_pages(series) > 1:
        return [_first_plane(path, tiff, level, ome) for level in series.levels]
    pages = [series.keyframe]
    for page in sorted((each.aspage() for each in tiff.pages), key=lambda each: -each.imagewidth):
        if _is_next_level(page, pages[-1]):
            pages.append(page)
    return [[page] for page in pages]


def _is_next_level(page: Any, finer: Any) -> bool:
    shrink = finer.imagewidth / page.imagewidth
    return bool(
        page.is_tiled
        and (page.is_reduced or page.is_svs)
        and shrink > 1
        and abs(finer.imagelength / shrink - page.imagelength)
        <= 2 + page.imagelength / page.imagewidth
        and (page.samplesperpixel, page.dtype) == (finer.samplesperpixel, finer.dtype)
        and not re.search(r"\b(label|macro)\b", page.description.partition("|")[0], re.IGNORECASE)
    )


def _find_mpp(tiff: Any, page: Any, ome: Any) -> float | None:
    if page.is_svs and (match := re.search(r"\|\s*MPP\s*=\s*([^|]+)", page.description)):
        return plausible_mpp(match[1], match[1])
    if ome is not None and ome.get("PhysicalSizeX"):
        other = "Y" if ome.get("PhysicalSizeY") else "X"
        sizes = [ome.get(f"PhysicalSize{axis}") for axis in ("X", other)]
        units = [ome.get(f"PhysicalSize{axis}Unit", "µm") for axis in ("X", other)]
        return plausible_mpp(*sizes, *units)
    x, y = page.resolution
    unit = _UNITS.get(page.resolutionunit)
    if tiff.is_imagej:
        unit = tiff.imagej_metadata.get("unit", unit)
    return plausible_mpp(1 / x, 1 / y, unit) if x and y else None


def _ome_pixels(tiff: Any, page: Any) -> Any:
    """The element of the OME-XML that describes this page, if there is one."""
    if not tiff.is_ome:
        return None
    from defusedxml.ElementTree import fromstring

    images = fromstring(tiff.ome_metadata).iterfind(".//{*}Pixels")
    return next((each for each in images if each.get("SizeX") == str(page.imagewidth)), None)
