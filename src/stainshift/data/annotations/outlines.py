"""What every annotation format is read into."""

from typing import Any, NamedTuple

import numpy as np
import shapely
from shapely import Geometry

from stainshift.slides.slide import MAX_SIDE


class Outline(NamedTuple):
    name: str | None
    area: Geometry


def enclosed(shape: Geometry) -> Geometry:
    """A hand-drawn outline often crosses itself. Points and lines enclose nothing."""
    if not (np.abs(shapely.get_coordinates(shape)) <= 2 * MAX_SIDE).all():
        raise ValueError(f"a coordinate is not a number within {2 * MAX_SIDE:,} pixels")
    return shapely.make_valid(shape, method="structure", keep_collapsed=False)


def polygon(points: Any) -> Geometry:
    return enclosed(shapely.Polygon(points if len(points) > 2 else None))


def ellipse_in(corners: Any) -> Any:
    """Points on the ellipse that touches the sides of a rectangle, which may be turned."""
    angles = np.linspace(0, 2 * np.pi, 96, endpoint=False)[:, None]
    across, down = (corners[1] - corners[0]) / 2, (corners[3] - corners[0]) / 2
    return corners.mean(axis=0) + np.cos(angles) * across + np.sin(angles) * down
