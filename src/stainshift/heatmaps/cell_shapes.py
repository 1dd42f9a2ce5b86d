"""The shape of a group of a grid's cells."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from stainshift.slides.grid import Cells, PatchGrid

if TYPE_CHECKING:
    from shapely import Geometry

_INSET = 0.015  # of a cell


def connected_cells(
    mask: NDArray[np.bool_], weights: NDArray[np.floating], limit: int | None = None
) -> list[Cells]:
    """Groups that touch at a side or a corner, those with the largest sum of `weights` first."""
    labels, count = ndimage.label(mask, np.ones((3, 3)))
    sums = np.bincount(labels[mask], weights[mask], count + 1)[1:]
    windows = ndimage.find_objects(labels)
    return [
        np.argwhere(labels[windows[index]] == index + 1) + [part.start for part in windows[index]]
        for index in np.argsort(-sums, kind="stable")[:limit]
    ]


def _runs(grid: PatchGrid, cells: Cells) -> "NDArray[np.object_]":
    """A rectangle for each stretch of neighbours in a row. `cells` are in reading order."""
    import shapely

    (ys, xs), is_break = grid.cell_edges, (np.diff(cells, axis=0) != (0, 1)).any(axis=1)
    first, last = cells[np.r_[True, is_break]], cells[np.r_[is_break, True]]
    edges = xs[first[:, 1]], ys[first[:, 0]], xs[last[:, 1] + 1], ys[last[:, 0] + 1]
    return np.asarray(shapely.box(*edges))


def merged_outline(grid: PatchGrid, cells: Cells) -> "Geometry":
    """In level-0 pixels, with its holes. Parts that meet only at a corner make a multipolygon."""
    import shapely

    return shapely.union_all(_runs(grid, cells)).simplify(0)


def longest_diameter_mm(grid: PatchGrid, cells: Cells) -> float:
    """The largest distance between two points of the cells (the maximum Feret diameter)."""
    import shapely

    corners = shapely.get_coordinates(shapely.multipolygons(_runs(grid, cells)).convex_hull)
    return float(np.linalg.norm(corners[:, None] - corners, axis=-1).max() * grid.mpp / 1000)


def border_segments(
    grid: PatchGrid, labels: NDArray[np.intp]
) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    """Every side between cells of different labels, as (N, 2, 2) level-0 x and y, with its label.
    -1 is no label. Where two labels meet, each has a segment, a little inside its own cell."""
    (ys, xs), padded = grid.cell_edges, np.pad(labels, 1, constant_values=-1)
    segments, owners = [], []
    for down, across, before, after in (
        (0, 1, padded[:-1, 1:-1], padded[1:, 1:-1]),
        (1, 0, padded[1:-1, :-1], padded[1:-1, 1:]),
    ):
        rows, columns = np.nonzero(before != after)
        ends = xs[columns], ys[rows], xs[columns + across], ys[rows + down]
        sides = np.stack(ends, -1).reshape(-1, 2, 2)
        pair = before[rows, columns], after[rows, columns]
        inset = (np.minimum(*pair) >= 0)[:, None, None] * np.array([down, across]) * _INSET
        for sign, label in zip((-1, 1), pair, strict=True):
            segments.append((sides + sign * grid.stride * inset)[label >= 0])
            owners.append(label[label >= 0])
    return np.concatenate(segments), np.concatenate(owners)
