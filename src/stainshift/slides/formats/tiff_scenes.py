"""Sorting the pages of a TIFF file into scenes and their levels."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tifffile import RESUNIT, TiffFile, TiffPage, TiffPageSeries

from stainshift.core.errors import SlideError
from stainshift.slides.formats.ome_xml import OmeImage, read_images
from stainshift.slides.formats.resolution import plausible_mpp
from stainshift.slides.formats.samples import rgb_order
from stainshift.slides.formats.scenes import is_overview_name, is_unnamed_overview
from stainshift.slides.formats.tiff_levels import show_the_same, tiff_levels
from stainshift.slides.formats.tiff_tiles import TiffTiles

_UNITS = {
    RESUNIT.INCH: "inch",
    RESUNIT.CENTIMETER: "cm",
    RESUNIT.MILLIMETER: "mm",
    RESUNIT.MICROMETER: "µm",
}
_MAX_COMPARISONS = 4


@dataclass
class TiffImage:
    """Each level is one page, or one for each channel. A page in another file is None."""

    levels: list[list[TiffPage]]
    page: TiffPage
    name: str = ""
    ome: OmeImage | None = None

    @property
    def area(self) -> int:
        return int(self.page.imagewidth * self.page.imagelength)

    @cached_property
    def mpp(self) -> float | None:
        page = self.page
        if page.is_svs and (match := re.search(r"\|\s*MPP\s*=\s*([^|]+)", page.description)):
            return plausible_mpp(match[1], match[1])
        if self.ome and self.ome.has_resolution:
            return self.ome.mpp
        x, y = page.resolution
        unit = _UNITS.get(page.resolutionunit)
        if page.parent.is_imagej:
            unit = page.parent.imagej_metadata.get("unit", unit)
        return plausible_mpp(1 / x, 1 / y, unit) if x and y else None

    @property
    def is_overview(self) -> bool:
        description = self.page.description.partition("|")[0]
        is_described = "<" not in description and re.search(r"(?im)^(label|macro)\b", description)
        return bool(is_described or self.page.is_mask or is_overview_name(self.name))


def find_scenes(path: Path, tiff: TiffFile) -> list[TiffImage]:
    """In the file's order. Labels, macro images, thumbnails and further planes are left out."""
    images = list(_images(tiff))
    # One OME-XML can describe the scenes of several files.
    own = [image for image in images if image.page.parent is tiff and not image.is_overview]
    images = own or images
    main, *others = sorted(range(len(images)), key=lambda index: -images[index].area)
    scenes = [main]
    for index in others:
        image = images[index]
        is_level = image.page.is_reduced or tiff.pages.first.is_svs
        # A level follows its scene, as a rule.
        alike = [images[at] for at in sorted(scenes, key=lambda at: (at > index, abs(at - index)))]
        alike = [scene for scene in alike[:_MAX_COMPARISONS] if _has_shape_of(image, scene)]
        if not (is_level and len(alike) == 1):
            alike = [scene for scene in alike if _shows_the_same(path, image, scene)]
        if alike:
            _add_levels(image, alike[0])
        elif not is_level and _could_be_scene(image, images[main]):
            scenes.append(index)
    return [images[index] for index in sorted(scenes)]


def lost_scene_count(tiff: TiffFile) -> int:
    """Those that an OME-TIFF describes, but that lie beyond the end of an incomplete copy."""
    if not tiff.is_ome:
        return 0
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    if not any(tiff.filehandle.read(tiff.tiff.offsetsize)):
        return 0
    return sum(
        not is_overview_name(each.name)
        for each in read_images(tiff.ome_metadata)[len(tiff.series) :]
    )


def _images(tiff: TiffFile) -> Iterator[TiffImage]:
    if tiff.pages.first.is_svs and not tiff.is_ome:
        yield from (TiffImage([[page]], page) for page in tiff.pages)
        return
    described = read_images(tiff.ome_metadata) if tiff.is_ome else []
    for series in tiff.series:
        page = series.keyframe
        ome = next((o for o in described if o.size == (page.imagewidth, page.imagelength)), None)
        described = [each for each in described if each is not ome]
        # Elsewhere, tifffile takes a page for a level by its size alone.
        is_pyramid = tiff.is_ome or page.subifds or series.kind == "qpi"
        for levels in [series.levels] if is_pyramid else [[level] for level in series.levels]:
            first = levels[0]
            is_unnamed_stack = first.axes[0] in "IQ" and first.keyframe.samplesperpixel > 2
            for index in range(len(first.pages) if is_unnamed_stack else 1):
                pages = [_channels(level, index, ome) for level in levels]
                own = pages[0][0].aspage() if is_unnamed_stack else first.keyframe
                yield TiffImage(pages, own, series.name, ome)


def _channels(level: TiffPageSeries, index: int, ome: OmeImage | None) -> list[TiffPage]:
    """The page of the first focal plane and time, or its red, green and blue pages."""
    count = level.sizes.get("channel", 1) if level.keyframe.samplesperpixel == 1 else 1
    if count == 1:
        page = level.pages[index]
        return [page.aspage() if index else page]
    step = math.prod(level.shape[level.axes.index("C") + 1 : -2])
    order = rgb_order(ome.colours if ome else []) if count == 3 else range(count)
    return [level.pages[step * channel] for channel in order]


def _has_shape_of(image: TiffImage, scene: TiffImage) -> bool:
    page, finer = image.page, scene.page
    shrink = finer.imagewidth / page.imagewidth
    # Only a stack that does not say what its pages are can hold focal planes among them.
    is_smaller = shrink > 1 or (shrink == 1 and image.ome is None)
    slack = 2 + page.imagelength / page.imagewidth
    return bool(is_smaller and abs(finer.imagelength / shrink - page.imagelength) <= slack)


def _add_levels(image: TiffImage, scene: TiffImage) -> None:
    page, last = image.page, scene.levels[-1][0].keyframe
    if (
        page.is_tiled >= last.is_tiled
        and page.imagewidth < last.imagewidth
        and (page.samplesperpixel, page.dtype) == (last.samplesperpixel, last.dtype)
        and len(image.levels[0]) == len(scene.levels[0])
    ):
        scene.levels += image.levels


def _could_be_scene(image: TiffImage, main: TiffImage) -> bool:
    is_snapshot = main.page.is_tiled and not (image.page.is_tiled or image.mpp)
    share = image.area / main.area
    return not (is_snapshot or is_unnamed_overview(image.name, image.mpp, main.mpp, share))


def _shows_the_same(path: Path, image: TiffImage, scene: TiffImage) -> bool:
    """Nothing but the pixels tells an unmarked level or focal plane from another scene."""
    try:
        stored = [TiffTiles(path, pages) for pages in (image.levels[0], scene.levels[-1])]
        coarse, fine = (tiff_levels([tiles])[0] for tiles in stored)
    except SlideError:
        return False
    return show_the_same(coarse, fine, *stored)
