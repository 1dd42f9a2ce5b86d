"""The layers that are painted on, and what the mouse does there."""

from collections.abc import Iterator

import numpy as np
from napari.layers import Image, Labels, Layer, Vectors
from napari.utils.colormaps import CyclicLabelColormap
from napari.utils.events import Event
from numpy.typing import NDArray
from qtpy.QtCore import QObject, QTimer, Signal

from stainshift.gui import slide_layers, workarounds
from stainshift.gui.current_slide import CurrentSlide
from stainshift.gui.heatmap.overlay import colouring
from stainshift.gui.layer_changes import insert_unselected
from stainshift.gui.map_drawing import OVERLAY_KEY, MapDrawing
from stainshift.heatmaps.overlays import Overlay
from stainshift.heatmaps.palette import class_colours, is_negative
from stainshift.slides.geometry import Box
from stainshift.slides.grid import PatchGrid

BRUSH, OUTLINE, ERASE, MOVE, SIMILAR = "Brush", "Outline", "Erase", "Move", "Similar"
MAP_OPACITY = 0.35
_MODES = {BRUSH: "paint", OUTLINE: "paint", ERASE: "erase", MOVE: "pan_zoom", SIMILAR: "pan_zoom"}
_CLICK_PIXELS, _SURROUNDING_PATCHES = 4, 2
_STROKE_OPACITY, _HIGH_POWER_OPACITY, _HIGH_POWER_MPP = 0.7, 0.25, 1.25


class Canvas(QObject):
    """A pixel of its layers is a patch. They serve one slide after another, since adding a layer
    is slow. `clicked` gives level-0 x and y."""

    stroked, undo_asked, clicked = Signal(), Signal(), Signal(float, float)

    def __init__(self, current: CurrentSlide) -> None:
        super().__init__()
        self._current, self._viewer, self._tool = current, current.viewer, MOVE
        self._classes: list[str] = []
        self._drawing = MapDrawing.of(current.viewer)
        # napari would leave a black square wherever the brush was last.
        self._viewer.canvas.overlays._brush_circle.box = False
        options = {"blending": "translucent_no_depth", "visible": False}
        self.map = Image(
            np.zeros((1, 1), np.float32), name="Painted map", contrast_limits=(0, 1), **options
        )
        self.strokes = Labels(
            np.zeros((1, 1), np.uint8), name="Strokes", colormap=_stroke_colours([]), **options
        )
        self.marker = Vectors(
            name="Chosen patch", ndim=2, vector_style="line", edge_color="black", opacity=1
        )
        # Later, so that an outline and its inside are one stroke.
        self._settling = QTimer(self, singleShot=True, interval=0)
        self._settling.timeout.connect(self.stroked)
        self._drawing.flicked.connect(self._fade_strokes)
        self._viewer.scene.camera.events.zoom.connect(self._fade_strokes)
        self.strokes.events.paint.connect(self._announce)
        self.strokes.mouse_drag_callbacks.append(self._follow_drag)
        self.strokes.bind_key("Control-Z", lambda _: self.undo_asked.emit(), overwrite=True)
        self.strokes.bind_key("Control-Shift-Z", lambda _: None, overwrite=True)

    def clear(self, grid: PatchGrid) -> None:
        """Blank, on a grid of the current slide."""
        self._grid = grid
        self.map.metadata.pop(OVERLAY_KEY, None)
        self.map.data = np.full(grid.shape, np.nan, np.float32)
        self.strokes.data = np.zeros(grid.shape, np.uint8)
        for layer in (self.map, self.strokes):
            layer.metadata[slide_layers.GRID_KEY] = grid
            slide_layers.assign(layer, slide_layers.grid_placement(grid, self._current.layer))

    def show(self) -> None:
        self._raise(self.map)
        self._raise(self.strokes)
        self._fade_strokes()

    def hide(self) -> None:
        """A stroke that is under way ends here, so that it stays with its own slide."""
        workarounds.end_stroke(self.strokes)
        if self._settling.isActive():
            self._settling.stop()
            self.stroked.emit()
        self.strokes.mode = _MODES[MOVE]
        for layer in (self.map, self.strokes, self.marker):
            layer.visible = False

    def take_up(self, tool: str, label: int, size: int) -> None:
        self._tool = tool
        self.show()
        self._viewer.layers.selection.active = self.strokes
        self.strokes.selected_label, self.strokes.mode = label, _MODES[tool]
        self.strokes.brush_size = 1 if tool == OUTLINE else size

    def show_labels(self, labels: NDArray[np.uint8], classes: list[str]) -> None:
        if classes != self._classes:
            self._classes = classes
            self.strokes.colormap = _stroke_colours(classes)
        _redraw(self.strokes, labels)

    def show_calls(self, calls: NDArray[np.float32]) -> None:
        classes = self._classes
        clear = tuple(filter(is_negative, classes))[: len(classes) - 1]
        overlay = Overlay(self._grid, calls, class_colours(classes), "Painted map", classes, clear)
        before = self.map.metadata.get(OVERLAY_KEY)
        self.map.metadata[OVERLAY_KEY] = overlay
        if not before or before.names != classes:
            slide_layers.assign(self.map, colouring(overlay))
        _redraw(self.map, calls)
        self._drawing.update()

    def go_to(self, box: Box) -> None:
        self.mark(box)
        self._current.look_at(box.grown(_SURROUNDING_PATCHES * box.width))

    def mark(self, box: Box) -> None:
        """Frame one patch."""
        corners = np.array(box.polygon().exterior.coords)[:, ::-1] - 0.5
        self.marker.data = np.stack([corners[:-1], np.diff(corners, axis=0)], axis=1)
        self.marker.edge_width, self.marker.edge_color = box.width / 16, "black"
        for name in ("scale", "translate", "units"):
            setattr(self.marker, name, getattr(self._current.layer, name))
        self._raise(self.marker)

    def _fade_strokes(self, *_: object) -> None:
        """At high power the nuclei must show through, and the map's key hides them too."""
        is_close = 1 / self._viewer.scene.camera.zoom < _HIGH_POWER_MPP
        opacity = (_HIGH_POWER_OPACITY if is_close else _STROKE_OPACITY) * self._drawing.is_shown
        if opacity != self.strokes.opacity:
            self.strokes.opacity = opacity

    def _raise(self, layer: Layer) -> None:
        layers = self._viewer.layers
        if layer not in layers:
            insert_unselected(self._viewer, len(layers), layer)
        elif layers.index(layer) < layers.index(self._current.layer):
            layers.move(layers.index(layer), len(layers))
        layer.visible = True

    def _announce(self, _: Event) -> None:
        self._settling.start()

    def _follow_drag(self, layer: Labels, event: Event) -> Iterator[None]:
        start, path = np.array(event.pos), [layer.world_to_data(event.position)]
        if event.button != 1:
            return
        yield
        while event.type == "mouse_move":
            path.append(layer.world_to_data(event.position))
            yield
        if self._tool == OUTLINE and layer.mode == "paint" and len(path) > 2:
            layer.paint_polygon(np.rint(path), layer.selected_label)
        elif self._tool == SIMILAR and np.abs(event.pos - start).max() <= _CLICK_PIXELS:
            y, x = np.array(path[0]) * self._grid.stride + self._grid.patch / 2
            self.clicked.emit(x, y)


def _stroke_colours(classes: list[str]) -> CyclicLabelColormap:
    """Not a direct colour map, for which napari would compile a loop on the main thread."""
    return CyclicLabelColormap(colors=["transparent", *class_colours(classes), "transparent"])


def _redraw(layer: Layer, values: NDArray[np.number]) -> None:
    if not np.array_equal(layer.data, values, equal_nan=True):
        layer.data[:] = values
        layer.refresh(extent=False)
