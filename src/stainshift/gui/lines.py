"""Lines over a slide that keep their width at every zoom. It relies on napari's internals.

A shapes layer would take a grid cell of its own, and seconds to triangulate a large outline.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import OpenGL.GL  # noqa: F401  # vispy would import it in the middle of a draw.
import shapely
from napari import Viewer
from napari.layers import Layer
from napari.utils.events import Event
from numpy.typing import NDArray
from shapely import Geometry
from vispy.color import Color
from vispy.scene.visuals import Line
from vispy.visuals.transforms import STTransform

_ABOVE_LAYERS, _WIDTH = 10_000, 2


@dataclass(frozen=True, eq=False)
class Segments:
    """Two rows for each segment: its ends as level-0 x and y, and their RGBA."""

    ends: NDArray[np.float32]
    colours: NDArray[np.float32]

    @classmethod
    def of(cls, shapes: Iterable[tuple[Geometry, str]]) -> "Segments | None":
        """Lines, or the edges of areas, each with its colour."""
        ends, colours = [], []
        for shape, colour in shapes:
            lines = shapely.get_parts(shape.boundary if shape.area else shape)
            points, line = shapely.get_coordinates(lines, return_index=True)
            starts = np.flatnonzero(line[:-1] == line[1:])
            ends.append(points[np.stack([starts, starts + 1], axis=1).ravel()])
            colours.append(np.broadcast_to(Color(colour).rgba, (2 * len(starts), 4)))
        if not sum(map(len, ends)):
            return None
        return cls(
            np.concatenate(ends, dtype=np.float32), np.concatenate(colours, dtype=np.float32)
        )


class Lines:
    """Before each draw, `segments_for` is asked about each visible layer. It answers for layers
    whose pixels are a slide's, with the same object for as long as nothing changes. A rim
    keeps a red line visible on eosin."""

    def __init__(
        self,
        viewer: Viewer,
        segments_for: Callable[[Layer], Segments | None],
        rim: str = "#000000b0",
    ) -> None:
        self._canvas = viewer.window._qt_viewer.canvas
        self._segments_for, self._rim = segments_for, rim
        self._nodes: dict[Layer, list[Line]] = {}
        self._shown: dict[Layer, object] = {}
        self._canvas._scene_canvas.events.draw.connect(self._follow_layers, position="first")
        viewer.layers.events.removed.connect(self._drop)

    def redraw(self) -> None:
        self._canvas._scene_canvas.update()

    def _drop(self, event: Event) -> None:
        for node in self._nodes.pop(event.value, ()):
            node.parent = None
        self._shown.pop(event.value, None)

    def _follow_layers(self, _: object) -> None:
        for layer, visual in self._canvas.layer_to_visual.items():
            segments = self._segments_for(layer) if layer.visible else None
            wanted = segments and (segments, visual.node.parent, *layer.scale, *layer.translate)
            # Each change to a node asks for another draw.
            if wanted != self._shown.get(layer):
                self._shown[layer] = wanted
                self._show(layer, visual.node.parent, segments)

    def _show(self, layer: Layer, scene: object, segments: Segments | None) -> None:
        if layer not in self._nodes:
            self._nodes[layer] = [_line(is_rim) for is_rim in (False, True)]
        for is_rim, node in enumerate(self._nodes[layer]):
            node.visible = segments is not None
            if segments:
                if node.parent is not scene:
                    node.parent = scene
                origin = layer.translate - layer.scale / 2
                node.transform = STTransform(layer.scale[::-1], origin[::-1])
                node.set_data(segments.ends, self._rim if is_rim else segments.colours)


def _line(is_rim: bool) -> Line:
    node = Line(connect="segments", width=_WIDTH * (1 + is_rim), antialias=True)
    node.order = _ABOVE_LAYERS - is_rim
    node.set_gl_state("translucent", depth_test=False)
    return node
