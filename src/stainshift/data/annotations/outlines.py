"""What every annotation format is read into."""

from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import Geometry

from stainshift.slides.slide import MAX_SIDE

Points = NDArray[np.float64]


class Outline(NamedTuple):
    """An ignored outline is of no class, but still takes its area from a larger one."""

    name: str | None
    area: Geometry
    is_ignored: bool = False


def enclosed(shape: Geometry) -> Geometry:
    """A hand-drawn outline often crosses itself. Points and lines enclose nothing."""
    if not (np.abs(shapely.get_coordinates(shape)) <= 2 * MAX_SIDE).all():
        raise ValueError(f"a coordinate is not a number within {2 * MAX_SIDE:,} pixels")
    return shapely.make_valid(shape, method="structure", keep_collapsed=False)


def polygon(points: Points) -> Geometry:
    return enclosed(shapely.Polygon(points if len(points) > 2 else None))


def ellipse_in(corners: Points) -> Points:
    """Points on the ellipse that touches the sides of a rectangle, which may be turned."""
    angles = np.linspace(0, 2 * np.pi, 96, endpoint=False)[:, None]
    across, down = (corners[1] - corners[0]) / 2, (corners[3] - corners[0]) / 2
    return corners.mean(axis=0) + np.cos(angles) * across + np.sin(angles) * down
