"""QuPath's GeoJSON, which measures from the corner of a slide's scanned bounds."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import shapely
from shapely import Geometry
from shapely.geometry import mapping, shape

from stainshift.cohorts.annotations.outlines import Outline, enclosed
from stainshift.core.errors import DataError
from stainshift.core.output import atomic_output
from stainshift.slides.geometry import Box


def read(path: Path, bounds: Box) -> list[Outline]:
    try:
        document = json.loads(path.read_text(encoding="utf-8-sig"))
        features = document if isinstance(document, list) else document.get("features", [document])
        outlines = [_outline(feature, bounds) for feature in features if _is_annotation(feature)]
    except UnicodeDecodeError as cause:
        raise DataError(f"{path} is not UTF-8 text. Save it as UTF-8.") from cause
    except RecursionError as cause:
        raise DataError(f"{path} is nested far more deeply than GeoJSON is.") from cause
    except (AttributeError, KeyError) as cause:
        raise DataError(f"{path} does not hold GeoJSON features.") from cause
    if features and not outlines:
        raise DataError(f"{path} holds only detections or tiles, and no annotation.")
    return [outline for outline in outlines if outline.area.area]


def write(path: Path, areas: Mapping[str, Geometry], bounds: Box, overwrite: bool = False) -> None:
    features = [
        {
            "type": "Feature",
            "geometry": mapping(shapely.transform(area, lambda points: points - bounds[:2])),
            "properties": {"objectType": "annotation", "classification": {"name": name}},
        }
        for name, area in areas.items()
    ]
    text = json.dumps({"type": "FeatureCollection", "features": features}, separators=(",", ":"))
    with atomic_output(path, overwrite) as draft:
        draft.write_text(text + "\n", encoding="utf-8")


def _is_annotation(feature: Any) -> bool:
    properties = feature.get("properties") or {}
    kind = properties.get("objectType") or properties.get("object_type") or "annotation"
    return feature["geometry"] is not None and kind.lower() == "annotation"


def _outline(feature: Any, bounds: Box) -> Outline:
    properties = feature.get("properties") or {}
    kind = properties.get("classification") or {}
    name = kind if isinstance(kind, str) else kind.get("name") or ": ".join(kind.get("names", ()))
    area = shapely.transform(enclosed(shape(feature["geometry"])), lambda p: p + bounds[:2])
    return Outline(str(name).strip() or None, area)
