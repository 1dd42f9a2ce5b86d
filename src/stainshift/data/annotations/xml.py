"""The XML of ASAP and of Aperio ImageScope. Both are in level-0 pixels."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from defusedxml import DefusedXmlException, ElementTree

from stainshift.core.errors import DataError
from stainshift.data.annotations.outlines import Outline, ellipse_in, polygon

MAX_DEPTH = 32
_ASAP_AREAS = {"polygon", "spline", "rectangle"}
_FREEHAND, _RECTANGLE, _ELLIPSE = "0", "1", "2"


def read(path: Path) -> list[Outline]:
    root = _parse(path)
    if root.tag not in ("asap_annotations", "annotations"):
        raise DataError(f"{path} is XML, but neither ASAP's nor ImageScope's.")
    outlines = _asap(root) if root.tag == "asap_annotations" else _imagescope(root)
    return [outline for outline in outlines if outline.area.area]


def _parse(path: Path) -> Any:
    """With the names of elements and attributes in lower case, and without namespaces."""
    depth = 0
    try:
        with path.open("rb") as file:
            for event, element in ElementTree.iterparse(file, ("start", "end")):
                depth += 1 if event == "start" else -1
                if depth > MAX_DEPTH:
                    raise DataError(f"{path} is nested more than {MAX_DEPTH} elements deep.")
                if event == "end":
                    element.tag = element.tag.rpartition("}")[2].lower()
                    element.attrib = {k.lower(): v.strip() for k, v in element.attrib.items()}
    except DefusedXmlException as cause:
        raise DataError(f"{path} defines XML entities, which are not allowed.") from cause
    return element


def _points(elements: Any) -> Any:
    """ASAP writes decimal commas on some systems."""
    numbers = [float(each.attrib[axis].replace(",", ".")) for each in elements for axis in "xy"]
    return np.reshape(numbers, (-1, 2))


def _asap(root: Any) -> Iterator[Outline]:
    for each in root.iter("annotation"):
        if each.get("type", "polygon").lower() in _ASAP_AREAS:
            ordered = sorted(each.iter("coordinate"), key=lambda point: int(point.get("order", 0)))
            group = each.get("partofgroup")
            yield Outline(None if group == "None" else group or None, polygon(_points(ordered)))


def _imagescope(root: Any) -> Iterator[Outline]:
    for layer in root.iter("annotation"):
        if layer.find(".//coordinate") is not None:
            raise ValueError("it has ASAP's coordinates under ImageScope's root")
        regions = [(region, _region(region)) for region in layer.iter("region")]
        holes = shapely.union_all([area for r, area in regions if r.get("negativeroa") == "1"])
        for region, area in regions:
            if region.get("negativeroa") != "1":
                name = layer.get("name") or region.get("text") or f"layer {layer.get('id', 1)}"
                yield Outline(name, area - holes)


def _region(region: Any) -> shapely.Geometry:
    kind, points = region.get("type", _FREEHAND), _points(region.iter("vertex"))
    if kind in (_RECTANGLE, _ELLIPSE) and len(points) == 2:
        (left, top), (right, bottom) = points
        points = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
        points = ellipse_in(points) if kind == _ELLIPSE else points
    return polygon(points if kind in (_FREEHAND, _RECTANGLE, _ELLIPSE) else [])
