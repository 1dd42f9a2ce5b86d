"""Cutting an overlay off at its slide's edge, which relies on napari's internals."""

from weakref import WeakKeyDictionary

import numpy as np
from napari import Viewer
from numpy.typing import NDArray
from vispy.visuals.filters.clipping_planes import PlanesClipper

from stainshift.slides.grid import PatchGrid


def edge_planes(grid: PatchGrid) -> NDArray[np.float64]:
    """The slide's right and lower edges, in cells."""
    start = (grid.patch - grid.stride) / 2
    corner = (grid.width - start) / grid.stride, (grid.height - start) / grid.stride, 0
    return np.array([[corner, (-1, 0, 0)], [corner, (0, -1, 0)]])


def clip_overlays(viewer: Viewer, grid_key: str) -> None:
    """For every layer, now or later, whose metadata has a grid under `grid_key`. A layer's pixels
    are all of one size, but a grid's last cells are narrower."""
    canvas = viewer.window._qt_viewer.canvas
    if hasattr(canvas, "_stainshift_clippers"):
        return
    clippers = canvas._stainshift_clippers = WeakKeyDictionary[object, PlanesClipper]()
    visuals = canvas.layer_to_visual

    def follow_layers(_: object) -> None:
        for layer, visual in visuals.items():
            grid: PatchGrid | None = layer.metadata.get(grid_key)
            if grid is None:
                continue
            if visual.node not in clippers:
                clippers[visual.node] = PlanesClipper(coord_system="visual")
                visual.node.attach(clippers[visual.node])
            planes = edge_planes(grid)
            if not np.array_equal(planes, clippers[visual.node].clipping_planes):
                clippers[visual.node].clipping_planes = planes

    canvas._scene_canvas.events.draw.connect(follow_layers, position="first")
