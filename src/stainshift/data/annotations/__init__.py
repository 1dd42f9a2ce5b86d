"""Outlines drawn on a slide, from any of the formats, as one area for each class."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import shapely
from shapely import Geometry

from stainshift.core.errors import DataError, one_line
from stainshift.data.annotations import geojson, xml
from stainshift.data.annotations.outlines import Outline
from stainshift.data.label_rules import name_key
from stainshift.slides.slide import Slide

MAX_BYTES = 256 * 2**20
SUFFIXES = (".geojson", ".json", ".xml")
UNNAMED = "annotated"
# The names under which CAMELYON16 and QuPath mark what is to be cut out of another outline.
_HOLES = {"_2", "exclusion", "ignore*"}
_FAULTS = (
    ValueError,
    LookupError,
    OverflowError,
    SyntaxError,
    TypeError,
    shapely.errors.ShapelyError,
)


def read_annotations(path: Path, slide: Slide) -> dict[str, Geometry]:
    """In level-0 pixels. Areas do not overlap: of two outlines, the smaller wins."""
    if path.suffix.lower() not in SUFFIXES:
        raise DataError(f"{path} is not an annotation file, which ends in {', '.join(SUFFIXES)}.")
    try:
        if path.stat().st_size > MAX_BYTES:
            raise DataError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MB.")
        is_xml = path.suffix.lower() == ".xml"
        outlines = xml.read(path) if is_xml else geojson.read(path, slide.bounds)
    except OSError as cause:
        raise DataError(f"{path} cannot be read: {cause.strerror}.") from cause
    except _FAULTS as cause:
        raise DataError(f"{path} is not a valid annotation file: {one_line(cause)}.") from cause
    extent = slide.levels[0].extent.polygon()
    if outlines and not any(extent.intersects(outline.area) for outline in outlines):
        raise DataError(f"Every outline of {path} lies outside {slide.path}. Is it another's file?")
    return areas_by_class(outlines)


def annotations_beside(slide: Path) -> Path | None:
    """The file of the slide's name, as QuPath, ASAP and ImageScope save it."""
    candidates = (slide.with_suffix(suffix) for suffix in (".geojson", ".xml"))
    return next((path for path in candidates if path.is_file()), None)


def areas_by_class(outlines: Sequence[Outline]) -> dict[str, Geometry]:
    """An outline without a class counts only if none has one: it usually marks where to look."""
    outlines = [each for each in outlines if each.name] or outlines
    outlines = sorted(outlines, key=lambda each: each.area.area)
    keys = [name_key(each.name or UNNAMED) for each in outlines]
    tree = shapely.STRtree([each.area for each in outlines])
    spellings: dict[str, str] = {}
    parts = defaultdict(list)
    for index, (key, (name, area)) in enumerate(zip(keys, outlines, strict=True)):
        if key not in _HOLES:
            near = tree.query(area, "intersects")
            cuts = [i for i in near if keys[i] != key and (i < index or keys[i] in _HOLES)]
            hole = shapely.union_all([outlines[i].area for i in cuts])
            parts[spellings.setdefault(key, (name or UNNAMED).strip())].append(area - hole)
    return {name: shapely.union_all(areas) for name, areas in sorted(parts.items())}
