"""SVS, OME-TIFF, QPTIFF and plain TIFF. Other scanners' TIFF dialects go to OpenSlide."""

import logging
import re
from importlib.util import find_spec
from pathlib import Path

from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile

from stainshift.core.errors import SlideError
from stainshift.slides.fluorescence import names_fluorescence
from stainshift.slides.formats.samples import require_grey_or_rgb
from stainshift.slides.formats.scenes import chosen_scene
from stainshift.slides.formats.tiff_levels import scanned_bounds, tiff_levels
from stainshift.slides.formats.tiff_scenes import TiffImage, find_scenes, lost_scene_count
from stainshift.slides.formats.tiff_tiles import TiffTiles
from stainshift.slides.levels import require_readable
from stainshift.slides.slide import Scan

# What is wrong with a file reaches the user once, as our error.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

_COLOUR_MODELS = (
    *(PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR, PHOTOMETRIC.PALETTE),
    *(PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE),
)
# Where QPTIFF and Aperio name a channel's dye.
_DYE = re.compile(r"<(?:Name|ScanMode|Biomarker)>([^<]*)|\|\s*Dye\s*=([^|]*)")


def scene_count(path: Path) -> int:
    with TiffFile(path) as tiff:
        count = len(find_scenes(path, tiff)) + lost_scene_count(tiff)
        return 1 if count == 1 or _needs_openslide(path, tiff) else count


def scan(path: Path, scene: int | None = None) -> Scan:
    with TiffFile(path) as tiff:
        if not len(tiff.pages):
            raise SlideError(f"{path} holds no image. It may be an incomplete copy.")
        if _needs_openslide(path, tiff):
            from stainshift.slides.formats import vendor

            return vendor.scan(path)
        require_readable(path, (tiff.pages.first.imagewidth, tiff.pages.first.imagelength), (1, 1))
        scenes = find_scenes(path, tiff)
        areas = [image.area for image in scenes] + [0] * lost_scene_count(tiff)
        if (scene := chosen_scene(path, scene, areas)) > len(scenes):
            raise SlideError(f"{path} ends before its scene {scene}. It may be an incomplete copy.")
        image = scenes[scene - 1]
        page, is_fluorescence = image.page, _is_fluorescence(image)
        _require_grey_or_rgb(path, image, is_fluorescence)
        stored = [TiffTiles(path, pages) for pages in image.levels]
        levels = tiff_levels(stored, image.ome.bits if image.ome else 0)
        kind = "aperio" if page.is_svs else "ome-tiff" if tiff.is_ome else "generic-tiff"
        bounds = None if page.is_svs else scanned_bounds(stored[0])
        return Scan(
            levels, kind, image.mpp, bounds, scene, len(areas), is_fluorescence, page.iccprofile
        )


def _is_fluorescence(image: TiffImage) -> bool:
    if image.ome:
        return image.ome.is_fluorescence
    page = image.page
    names = (page.parent.imagej_metadata or {}).get("Labels", [])
    if page.samplesperpixel == 1:  # A brightfield scan's profile can list the scanner's filters.
        names = [*names, *map("".join, _DYE.findall(page.description))]
    return names_fluorescence(names)


def _require_grey_or_rgb(path: Path, image: TiffImage, is_fluorescence: bool) -> None:
    page, channels = image.page, len(image.levels[0])
    if page.photometric == PHOTOMETRIC.MINISBLACK:
        channels += page.extrasamples.count(EXTRASAMPLE.UNSPECIFIED)
    if page.samplesperpixel > 4:
        channels = page.samplesperpixel
    require_grey_or_rgb(path, page.dtype, channels, is_fluorescence)
    if page.photometric not in _COLOUR_MODELS or page.bitspersample < 8:
        raise SlideError(f"{path} is not a grey or RGB image of 8 to 16 bits.")


def _needs_openslide(path: Path, tiff: TiffFile) -> bool:
    page = tiff.pages.first
    if page.is_svs:
        # This codec's stream does not say that it is YCbCr, so only OpenSlide converts it surely.
        return bool(page.compression == COMPRESSION.APERIO_JP2000_YCBC)
    # Bio-Formats gives plain JPEG 2000 that codec's number, and OpenSlide refuses such a file.
    if tiff.is_ome or not find_spec("openslide"):
        return False
    from openslide import OpenSlide

    return OpenSlide.detect_format(path) not in (None, "generic-tiff")
