"""Showing, drawing, editing and erasing the current slide's outlines."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import shapely
from napari import Viewer
from napari.layers import Image, Layer, Shapes
from napari.utils.events import Event
from numpy.typing import NDArray
from qtpy.QtCore import QObject, Signal

from stainshift.data.annotations.outlines import Outline, ellipse_in, enclosed, polygon
from stainshift.gui import slide_layers
from stainshift.gui.lines import Lines, Segments
from stainshift.gui.workspace.state import SlideEntry, Workspace
from stainshift.heatmaps.palette import class_colours

DRAW, EDIT, ERASE = "draw", "edit", "erase"
ENTRY_KEY = "stainshift.entry"  # of a layer that shows another slide than the current one
_NO_CLASS_COLOUR = "#00b050"
_REACH, _TOLERANCE, _PULLED = 6, 0.5, 30  # screen pixels
_OPEN_SHAPES = "line", "path"


def outline_colours(outlines: list[Outline]) -> dict[str | None, str]:
    names = sorted({each.name for each in outlines if each.name})
    return {None: _NO_CLASS_COLOUR} | dict(zip(names, class_colours(names), strict=True))


class OutlineEditor(QObject):
    """Closed shapes in napari's own shapes layers count too, under the layer's name."""

    tool_changed = Signal()

    def __init__(
        self, viewer: Viewer, workspace: Workspace, slide_layer: Callable[[], Image | None]
    ) -> None:
        super().__init__()
        self._viewer, self._workspace, self._slide_layer = viewer, workspace, slide_layer
        self.tool: str | None = None
        self.class_name: str | None = None
        self.is_shown = True
        self._history: list[list[Outline]] = []
        self._from_shapes: list[Outline] = []
        self._segments: dict[SlideEntry, Segments | None] = {}
        self._stroke: Segments | None = None
        # A white rim tells the user's outlines from a model's.
        self._lines = Lines(viewer, self._segments_for, rim="white")
        self._stroke_lines = Lines(viewer, partial(self._segments_for, is_stroke=True), "white")
        workspace.outlines_changed.connect(self._redraw)
        viewer.mouse_drag_callbacks.append(self._follow_drag)
        viewer.layers.selection.events.active.connect(self._follow_selection)
        viewer.layers.events.inserted.connect(self._watch_shapes)
        viewer.layers.events.removed.connect(self._watch_shapes)
        for layer in self._shapes_layers:
            layer.events.data.connect(self.take_shapes)

    @property
    def can_undo(self) -> bool:
        return bool(self._history)

    def use(self, tool: str | None, class_name: str | None = None) -> None:
        """With no tool, the mouse moves the slide again."""
        layer = self._slide_layer()
        self.tool = None
        if layer is not None and tool:
            self._viewer.layers.selection.active = layer
            self.show(True)
            self.tool = tool
            self.name_class(class_name or "")
        if layer is not None:
            layer.mouse_pan, layer.cursor = not tool, "crosshair" if tool else "standard"
        self.tool_changed.emit()

    def name_class(self, name: str) -> None:
        """Of the next outlines. QuPath would ignore a class that ends in *."""
        self.class_name = name.strip().rstrip("* ") or None

    def show(self, is_shown: bool) -> None:
        self.is_shown = is_shown
        self._lines.redraw()

    def replace(self, outlines: list[Outline]) -> None:
        """As one step that can be undone."""
        if entry := self._workspace.current:
            self._absorb_shapes()
            self._history.append(entry.outlines)
            self._workspace.set_outlines(entry, outlines)

    def undo(self) -> None:
        if self._history and (entry := self._workspace.current):
            self._workspace.set_outlines(entry, self._history.pop())

    def leave_slide(self) -> None:
        self._absorb_shapes()
        self._history.clear()
        self._segments.clear()

    def take_shapes(self, event: Event | None = None) -> None:
        entry, layer = self._workspace.current, self._slide_layer()
        is_under_way = str(getattr(event, "action", "")).endswith("ing")
        if entry is None or layer is None or is_under_way:
            return
        found = [each for shapes in self._shapes_layers for each in _outlines_in(shapes, layer)]
        if found or self._from_shapes:
            old, self._from_shapes = {*map(id, self._from_shapes)}, found
            self._history.clear()
            kept = [each for each in entry.outlines if id(each) not in old]
            self._workspace.set_outlines(entry, kept + found)

    @property
    def _shapes_layers(self) -> list[Shapes]:
        return [layer for layer in self._viewer.layers if isinstance(layer, Shapes)]

    def _watch_shapes(self, event: Event) -> None:
        """Closing the window removes every layer, so shapes outlast theirs."""
        if not isinstance(event.value, Shapes):
            return
        if event.type == "removed":
            self._absorb_shapes()
            return
        event.value.events.data.connect(self.take_shapes)
        event.value.events.name.connect(self.take_shapes)
        self.take_shapes()

    def _absorb_shapes(self) -> None:
        """They become ordinary outlines, or they would lie over the next slide."""
        taken, self._from_shapes = self._from_shapes, []
        for shapes in self._shapes_layers if taken else ():
            kinds = enumerate(shapes.shape_type)
            shapes.selected_data = {index for index, kind in kinds if kind not in _OPEN_SHAPES}
            with shapes.events.data.blocker():
                shapes.remove_selected()

    def _follow_selection(self, event: Event) -> None:
        if self.tool and event.value is not self._slide_layer():
            self.use(None)

    def _redraw(self, entry: SlideEntry) -> None:
        self._segments.pop(entry, None)
        self._lines.redraw()

    def _segments_for(self, layer: Layer, is_stroke: bool = False) -> Segments | None:
        entry = layer.metadata.get(ENTRY_KEY, self._workspace.current)
        if not layer.metadata.get(slide_layers.BACKDROP_KEY) or entry is None or not self.is_shown:
            return None
        if is_stroke:
            return self._stroke if entry is self._workspace.current else None
        if entry not in self._segments:
            colours = outline_colours(entry.outlines)
            self._segments[entry] = Segments.of((o.area, colours[o.name]) for o in entry.outlines)
        return self._segments[entry]

    def _follow_drag(self, viewer: Viewer, event: Event) -> Iterator[None]:
        entry, layer = self._workspace.current, self._slide_layer()
        if not self.tool or event.button != 1 or entry is None or layer is None:
            return
        pixel = 1 / (viewer.scene.camera.zoom * layer.scale[0])
        points = list(slide_layers.to_pixels(layer, [event.position]))
        if self.tool == ERASE:
            spot = shapely.Point(points[0]).buffer(_REACH * pixel)
            if hit := [each for each in entry.outlines if each.area.intersects(spot)]:
                smallest = min(hit, key=lambda each: each.area.area)
                self.replace([each for each in entry.outlines if each is not smallest])
            return
        if self.tool == EDIT:
            yield from self._pull_edge(entry, layer, event, pixel)
            return
        blank = Outline(self.class_name, shapely.Polygon())
        colour = outline_colours([*entry.outlines, blank])[self.class_name]
        yield
        while event.type == "mouse_move":
            points += list(slide_layers.to_pixels(layer, [event.position]))
            self._stroke = Segments.of([(shapely.LineString(points), colour)])
            self._lines.redraw()
            yield
        self._stroke = None
        self._lines.redraw()
        area = polygon(np.array(points)).simplify(_TOLERANCE * pixel)
        if area.area > (_REACH * pixel) ** 2 and entry is self._workspace.current:
            self.replace([*entry.outlines, blank._replace(area=area)])

    def _pull_edge(
        self, entry: SlideEntry, layer: Image, event: Event, pixel: float
    ) -> Iterator[None]:
        self._absorb_shapes()
        (start,) = slide_layers.to_pixels(layer, [event.position])
        gaps = shapely.distance([o.area.boundary for o in entry.outlines], shapely.Point(start))
        if not (gaps <= 2 * _REACH * pixel).any():
            return
        held = entry.outlines[int(np.nanargmin(gaps))]
        area, colour = held.area, outline_colours(entry.outlines)[held.name]
        yield
        while event.type == "mouse_move":
            (end,) = slide_layers.to_pixels(layer, [event.position])
            area = _pulled(held.area, start, end, _PULLED * pixel)
            self._stroke = Segments.of([(area, colour)])
            self._lines.redraw()
            yield
        self._stroke = None
        self._lines.redraw()
        if area is not held.area and area.area and entry is self._workspace.current:
            self.replace([o._replace(area=area) if o is held else o for o in entry.outlines])


def _pulled(
    area: shapely.Geometry, start: NDArray[np.float64], end: NDArray[np.float64], reach: float
) -> shapely.Geometry:
    """The edge at `start` goes to `end`. Its neighbours follow, or it would become a spike."""
    reach = max(reach, float(np.linalg.norm(end - start)))

    def move(points: NDArray[np.float64]) -> NDArray[np.float64]:
        nearness = 1 - (np.linalg.norm(points - start, axis=1, keepdims=True) / reach) ** 2
        return points + nearness.clip(0) ** 2 * (end - start)

    moved = shapely.transform(shapely.segmentize(area, reach / 8), move)
    return enclosed(moved).simplify(reach * 1e-6)


def _outlines_in(shapes: Shapes, slide_layer: Image) -> Iterator[Outline]:
    name = None if shapes.name.startswith("Shapes") else shapes.name.rstrip("* ")
    for vertices, kind in zip(shapes.data, shapes.shape_type, strict=True):
        if kind not in _OPEN_SHAPES and len(vertices) > 2:
            points = slide_layers.to_pixels(slide_layer, map(shapes.data_to_world, vertices))
            yield Outline(name, polygon(ellipse_in(points) if kind == "ellipse" else points))
