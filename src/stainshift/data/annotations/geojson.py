"""QuPath's GeoJSON, which measures from the corner of a slide's scanned bounds."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import shapely
from shapely import Geometry
from shapely.geometry import mapping, shape

from stainshift.core.errors import DataError
from stainshift.core.output import atomic_output
from stainshift.data.annotations.outlines import Outline, enclosed
from stainshift.data.label_rules import name_key
from stainshift.slides.geometry import Box

JsonObject = Mapping[str, Any]  # as `json` gives it

_REGION = "region*"  # QuPath's class for where to look, which says nothing about the tissue
# QuPath 0.2 has an object's kind in its id.
_OLD_KINDS = {
    "PathDetectionObject": "detection",
    "PathCellObject": "cell",
    "PathTileObject": "tile",
    "PathRootObject": "root",
    "TMACoreObject": "core",
}


def read(path: Path, data: bytes, bounds: Box) -> list[Outline]:
    try:
        document = json.loads(data.decode("utf-8-sig"))
        features = document if isinstance(document, list) else document.get("features", [document])
        for feature in features:  # The list grows, so children's children are reached too.
            properties = _properties(feature)
            features += properties.get("childObjects") or properties.get("children") or []
        drawn = [feature for feature in features if _is_annotation(feature)]
        # People who never set a class in QuPath name their outlines instead.
        has_classes = any(_class(each) and not is_ignored(_class(each)) for each in drawn)
        outlines = [_outline(feature, has_classes, bounds) for feature in drawn]
    except UnicodeDecodeError as cause:
        raise DataError(f"{path} is not UTF-8 text. Save it as UTF-8.") from cause
    except RecursionError as cause:
        raise DataError(f"{path} is nested far more deeply than GeoJSON is.") from cause
    except (AttributeError, KeyError) as cause:
        raise DataError(f"{path} does not hold GeoJSON features.") from cause
    if features and not outlines:
        raise DataError(f"{path} holds only detections or tiles, and no annotation.")
    return [each for each in outlines if each.area.area and name_key(each.name or "") != _REGION]


def is_ignored(name: str) -> bool:
    """QuPath leaves a class that ends in * out of its measurements."""
    return name.rstrip().endswith("*")


def write(path: Path, areas: Mapping[str, Geometry], bounds: Box, overwrite: bool = False) -> None:
    write_outlines(path, [Outline(*each) for each in areas.items()], bounds, overwrite)


def write_outlines(
    path: Path, outlines: Iterable[Outline], bounds: Box, overwrite: bool = False
) -> None:
    """A class is a bare name: QuPath refuses an object that has a name but no colour."""
    features = [
        {
            "type": "Feature",
            "geometry": mapping(shapely.transform(area, lambda points: points - bounds[:2])),
            "properties": {"objectType": "annotation"} | ({"classification": name} if name else {}),
        }
        for name, area, _ in outlines
    ]
    # One at a time, since the encoder holds the GIL and a window would wait for it.
    parts = ",".join(json.dumps(feature, separators=(",", ":")) for feature in features)
    text = f'{{"type":"FeatureCollection","features":[{parts}]}}'
    with atomic_output(path, overwrite) as draft:
        draft.write_text(text + "\n", encoding="utf-8")


def _properties(feature: JsonObject) -> JsonObject:
    return feature.get("properties") or {}


def _is_annotation(feature: JsonObject) -> bool:
    properties = _properties(feature)
    kind = properties.get("objectType") or properties.get("object_type")
    kind = kind or _OLD_KINDS.get(str(feature.get("id")), "annotation")
    return kind.strip().lower() == "annotation" and feature["geometry"] is not None


def _class(feature: JsonObject) -> str:
    kind = _properties(feature).get("classification") or {}
    name = kind if isinstance(kind, str) else kind.get("name") or ": ".join(kind.get("names", ()))
    return str(name).strip()


def _outline(feature: JsonObject, has_classes: bool, bounds: Box) -> Outline:
    kind, name = _class(feature), str(_properties(feature).get("name") or "").strip()
    area = shapely.transform(enclosed(shape(feature["geometry"])), lambda p: p + bounds[:2])
    return Outline(kind or (None if has_classes else name or None), area, is_ignored(kind))
