"""SVS, OME-TIFF and plain TIFF. Other scanners' TIFF dialects go to OpenSlide."""

import logging
import re
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC, RESUNIT

from stainshift.core.errors import SlideError
from stainshift.slides.formats.resolution import plausible_mpp
from stainshift.slides.formats.tiff_tiles import TiffTiles
from stainshift.slides.geometry import Box
from stainshift.slides.levels import Level, TiledLevel
from stainshift.slides.pixels import Pixels, require_brightfield
from stainshift.slides.resampling import ResampledLevel
from stainshift.slides.slide import Scan

# What is wrong with a file reaches the user once, as our error.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

_COLOUR_MODELS = (
    *(PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR, PHOTOMETRIC.PALETTE),
    *(PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE),
)


def scan(path: Path) -> Scan:
    with tifffile.TiffFile(path) as tiff:
        if not len(tiff.pages):
            raise SlideError(f"{path} holds no image. It may be an incomplete copy.")
        if _needs_openslide(path, tiff):
            from stainshift.slides.formats import vendor

            return vendor.scan(path)
        series = max(tiff.series, key=lambda each: each.size)
        page = series.keyframe
        require_brightfield(path, page.dtype, max(page.samplesperpixel, _channel_pages(series)))
        if page.photometric not in _COLOUR_MODELS or page.bitspersample not in (8, 16):
            raise SlideError(f"{path} is not an 8- or 16-bit grey or RGB image.")
        stored = [TiffTiles(path, pages) for pages in _level_pages(path, tiff, series)]
        width, height = stored[0].size
        levels: list[Level] = []
        for tiles in stored:
            downsample = (width / tiles.size[0] + height / tiles.size[1]) / 2
            decode = (
                partial(_or_finer, tiles, levels[-1]) if page.is_svs and levels else tiles.decode
            )
            levels.append(TiledLevel(path, tiles.size, downsample, tiles.tile_size, decode))
        kind = "aperio" if page.is_svs else "ome-tiff" if tiff.is_ome else "generic-tiff"
        return Scan(levels, kind, _find_mpp(tiff, page))


def _or_finer(tiles: TiffTiles, finer: Level, tile: Box) -> Pixels:
    """Aperio scanners can leave a coarse tile empty although its area was scanned."""
    return tiles.decode(tile) or ResampledLevel(finer, *tiles.size).read(tile)


def _needs_openslide(path: Path, tiff: Any) -> bool:
    page = tiff.pages.first
    if page.is_svs or tiff.is_ome:
        # This codec's stream does not say that it is YCbCr, so only OpenSlide converts it surely.
        return bool(page.compression == COMPRESSION.APERIO_JP2000_YCBC)
    if not find_spec("openslide"):
        return False
    from openslide import OpenSlide

    return OpenSlide.detect_format(path) not in (None, "generic-tiff")


def _channel_pages(series: Any) -> int:
    return int(series.sizes.get("channel", 1))


def _level_pages(path: Path, tiff: Any, series: Any) -> list[list[Any]]:
    """For each level, the page or pages of the first focal plane. Labels and macros are left."""
    if _channel_pages(series) > 1:
        if _channel_pages(series) != 3 or len(series.pages) != 3:
            raise SlideError(f"{path} has channels that are not one red, green and blue image.")
        return [list(level.pages) for level in series.levels]
    if tiff.is_ome or series.keyframe.subifds:
        return [[level.pages[0]] for level in series.levels]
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


def _find_mpp(tiff: Any, page: Any) -> float | None:
    if page.is_svs and (match := re.search(r"\|\s*MPP\s*=\s*([^|]+)", page.description)):
        return plausible_mpp(match[1], match[1])
    if tiff.is_ome:
        return _ome_mpp(tiff.ome_metadata, page)
    x, y = page.resolution
    unit = {RESUNIT.INCH: "inch", RESUNIT.CENTIMETER: "cm"}.get(page.resolutionunit)
    if tiff.is_imagej:
        unit = tiff.imagej_metadata.get("unit", unit)
    return plausible_mpp(1 / x, 1 / y, unit) if x and y else None


def _ome_mpp(xml: str, page: Any) -> float | None:
    from defusedxml.ElementTree import fromstring

    for pixels in fromstring(xml).iterfind(".//{*}Pixels"):
        if pixels.get("SizeX") == str(page.imagewidth):
            x = pixels.get("PhysicalSizeX")
            unit = pixels.get("PhysicalSizeXUnit", "µm")
            return plausible_mpp(x, pixels.get("PhysicalSizeY", x), unit)
    return None
