"""The XML of ASAP and of Aperio ImageScope. Both are in level-0 pixels."""

import io
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
import shapely
from defusedxml import DefusedXmlException, ElementTree

from stainshift.core.errors import DataError
from stainshift.data.annotations.outlines import Outline, Points, ellipse_in, polygon

MAX_DEPTH = 32
_ASAP_AREAS = {"polygon", "spline", "rectangle"}
_FREEHAND, _RECTANGLE, _ELLIPSE = "0", "1", "2"
_ANALYSIS = "3"
_DEFAULT_LAYER = re.compile(r"layer \d+", re.IGNORECASE)
_DEFAULT_ATTRIBUTE = re.compile(r"description|\d*", re.IGNORECASE)


def read(path: Path, data: bytes) -> list[Outline]:
    root = _parse(path, data)
    if root.tag not in ("asap_annotations", "annotations"):
        raise DataError(f"{path} is XML, but neither ASAP's nor ImageScope's.")
    outlines = _asap(root) if root.tag == "asap_annotations" else _imagescope(root)
    return [outline for outline in outlines if outline.area.area]


def _parse(path: Path, data: bytes) -> Element:
    """With the names of elements and attributes in lower case, and without namespaces."""
    depth = 0
    try:
        for event, element in ElementTree.iterparse(io.BytesIO(data), ("start", "end")):
            depth += 1 if event == "start" else -1
            if depth > MAX_DEPTH:
                raise DataError(f"{path} is nested more than {MAX_DEPTH} elements deep.")
            if event == "end":
                element.tag = element.tag.rpartition("}")[2].lower()
                element.attrib = {k.lower(): v.strip() for k, v in element.attrib.items()}
    except DefusedXmlException as cause:
        raise DataError(f"{path} defines XML entities, which are not allowed.") from cause
    return element


def _points(elements: Iterable[Element]) -> Points:
    """ASAP writes decimal commas on some systems."""
    numbers = [float(each.attrib[axis].replace(",", ".")) for each in elements for axis in "xy"]
    return np.reshape(numbers, (-1, 2))


def _asap(root: Element) -> Iterator[Outline]:
    for each in root.iter("annotation"):
        if each.get("type", "polygon").lower() in _ASAP_AREAS:
            ordered = sorted(each.iter("coordinate"), key=lambda point: int(point.get("order", 0)))
            group = each.get("partofgroup")
            yield Outline(None if group == "None" else group or None, polygon(_points(ordered)))


def _imagescope(root: Element) -> Iterator[Outline]:
    for layer in root.iter("annotation"):
        if layer.find(".//coordinate") is not None:
            raise ValueError("it has ASAP's coordinates under ImageScope's root")
        regions = [(region, _region(region)) for region in layer.iter("region")]
        holes = shapely.union_all([area for r, area in regions if r.get("negativeroa") == "1"])
        for region, area in regions:
            if region.get("negativeroa") != "1":
                yield Outline(_class(layer, region), area - holes)


def _class(layer: Element, region: Element) -> str:
    name = layer.get("name", "")
    given = "" if _DEFAULT_LAYER.fullmatch(name) else name, region.get("text")
    # The attributes of an algorithm's layer are its measurements.
    owners = () if layer.get("type") == _ANALYSIS else (region, layer)
    attributes = [each for owner in owners for each in owner.findall("attributes/attribute")]
    values = [each.get("value") for each in attributes]
    # Some type the class as the name of a layer's attribute, and leave its value empty.
    names = [each.get("name", "") for each in layer.findall("attributes/attribute") if owners]
    names = [each for each in names if not _DEFAULT_ATTRIBUTE.fullmatch(each)]
    return next(filter(None, (*given, *values, *names, name)), f"layer {layer.get('id', 1)}")


def _region(region: Element) -> shapely.Geometry:
    kind, points = region.get("type", _FREEHAND), _points(region.iter("vertex"))
    if kind in (_RECTANGLE, _ELLIPSE) and len(points) == 2:
        (left, top), (right, bottom) = points
        points = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
        points = ellipse_in(points) if kind == _ELLIPSE else points
    return polygon(points if kind in (_FREEHAND, _RECTANGLE, _ELLIPSE) else points[:0])
