"""Outlines drawn on a slide, from any of the formats, as one area for each class."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import shapely
from shapely import Geometry

from stainshift.core.errors import DataError, one_line
from stainshift.data.annotations import geojson, xml
from stainshift.data.annotations.files import annotations_beside, read_bytes
from stainshift.data.annotations.outlines import Outline
from stainshift.data.label_rules import name_key
from stainshift.slides.geometry import Box
from stainshift.slides.slide import Slide

__all__ = [
    "annotations_beside",
    "areas_by_class",
    "far_outside",
    "outlines_on",
    "read_annotations",
    "read_outlines",
]

UNNAMED = "annotated"
# The names under which CAMELYON16 and QuPath mark what is to be cut out of another outline.
_HOLES = {"_2", "exclusion", "ignore*"}
# Hands slip over a slide's edge, and a stray outline is common.
_MARGIN, _MAX_FAR_SHARE = 0.1, 0.25
_FAULTS = (
    ValueError,
    LookupError,
    OverflowError,
    SyntaxError,
    TypeError,
    shapely.errors.ShapelyError,
)


def read_annotations(path: Path, slide: Slide) -> dict[str, Geometry]:
    """Each class's area, in level-0 pixels. Where two outlines overlap, the smaller wins."""
    return areas_by_class(outlines_on(path, slide))


def outlines_on(path: Path, slide: Slide) -> list[Outline]:
    """Each as it was drawn, in level-0 pixels."""
    outlines, extent = read_outlines(path, slide.bounds), slide.levels[0].extent.polygon()
    if outlines and not any(extent.intersects(outline.area) for outline in outlines):
        raise DataError(f"Every outline of {path} lies outside {slide.path}. Is it another's file?")
    far = far_outside(outlines, slide)
    if sum(o.area.area for o in far) > _MAX_FAR_SHARE * sum(o.area.area for o in outlines):
        raise DataError(
            f"{path} seems to be another slide's file: {len(far)} of its {len(outlines)} outlines "
            f"reach far outside {slide.path}. If it is this slide's, remove those."
        )
    return outlines


def far_outside(outlines: Sequence[Outline], slide: Slide) -> list[Outline]:
    """Those that lie mostly well beyond the slide's edges. One drawn around all of it does not."""
    extent = slide.levels[0].extent
    near, middle = (
        extent.grown(round(_MARGIN * max(extent.width, extent.height))).polygon(),
        extent.polygon().centroid,
    )
    return [
        each
        for each in outlines
        if not near.covers(each.area)
        and (each.area & near).area < each.area.area / 2
        and not (each.area.contains(middle) and extent.polygon().contains(each.area.centroid))
    ]


def read_outlines(path: Path, bounds: Box) -> list[Outline]:
    suffix, data = read_bytes(path)
    try:
        return xml.read(path, data) if suffix == ".xml" else geojson.read(path, data, bounds)
    except _FAULTS as cause:
        raise DataError(f"{path} is not a valid annotation file: {one_line(cause)}.") from cause


def areas_by_class(outlines: Sequence[Outline]) -> dict[str, Geometry]:
    """An outline without a class counts only if none has one: it usually marks where to look."""
    if any(each.name and _is_class(each) for each in outlines):
        outlines = [each for each in outlines if each.name]
    outlines = sorted(outlines, key=lambda each: each.area.area)
    keys = [name_key(each.name or UNNAMED) for each in outlines]
    tree = shapely.STRtree([each.area for each in outlines])
    spellings: dict[str, str] = {}
    parts = defaultdict(list)
    for index, (key, outline) in enumerate(zip(keys, outlines, strict=True)):
        if _is_class(outline):
            name, area, _ = outline
            near = tree.query(area, "intersects")
            cuts = [i for i in near if keys[i] != key and (i < index or keys[i] in _HOLES)]
            hole = shapely.union_all([outlines[i].area for i in cuts])
            parts[spellings.setdefault(key, (name or UNNAMED).strip())].append(area - hole)
    return {name: shapely.union_all(areas) for name, areas in sorted(parts.items())}


def _is_class(outline: Outline) -> bool:
    return not outline.is_ignored and name_key(outline.name or UNNAMED) not in _HOLES
