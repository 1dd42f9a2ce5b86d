"""The layers that are painted on, and what the mouse does there."""

from collections.abc import Iterator

import numpy as np
from napari import Viewer
from napari.layers import Image, Labels, Layer
from napari.utils.colormaps import DirectLabelColormap
from napari.utils.events import Event
from numpy.typing import NDArray
from qtpy.QtCore import QObject, QTimer, Signal

from stainshift.gui import slide_layers
from stainshift.gui.heatmap.overlay import colouring
from stainshift.heatmaps.overlays import Overlay
from stainshift.heatmaps.palette import class_colours
from stainshift.slides.geometry import Box
from stainshift.slides.grid import PatchGrid

BRUSH, OUTLINE, ERASE, MOVE, SIMILAR = "Brush", "Outline", "Erase", "Move", "Similar"
MAP_OPACITY = 0.25
_MODES = {BRUSH: "paint", OUTLINE: "paint", ERASE: "erase", MOVE: "pan_zoom", SIMILAR: "pan_zoom"}
_STROKE_OPACITY, _CLICK_PIXELS, _SURROUNDING_PATCHES = 0.6, 4, 2
_MARKER = "stainshift.marker"


class Canvas(QObject):
    """A pixel of its layers is a patch. `clicked` gives level-0 x and y."""

    stroked, undo_asked, clicked = Signal(), Signal(), Signal(float, float)

    def __init__(self, viewer: Viewer, slide_layer: Image, grid: PatchGrid) -> None:
        super().__init__()
        self._viewer, self._grid, self._tool = viewer, grid, MOVE
        owner = slide_layer.metadata[slide_layers.SLIDE_KEY].path
        options = slide_layers.grid_placement(grid, slide_layer) | {
            "blending": "translucent_no_depth",
            "multiscale": False,
            "metadata": {slide_layers.OWNER_KEY: owner, slide_layers.GRID_KEY: grid},
        }
        blank = np.full(grid.shape, np.nan, np.float32)
        self.map = viewer.add_image(
            blank, name="Painted model", rgb=False, contrast_limits=(0, 1), **options
        )
        self.strokes = viewer.add_labels(
            np.zeros(grid.shape, np.uint8), name="Strokes", opacity=_STROKE_OPACITY, **options
        )
        self.layers = self.map, self.strokes
        # Later, so that an outline and its inside are one stroke.
        self._settling = QTimer(self, singleShot=True, interval=0)
        self._settling.timeout.connect(self.stroked)
        self.strokes.events.paint.connect(self._announce)
        self.strokes.mouse_drag_callbacks.append(self._follow_drag)
        self.strokes.bind_key("Control-Z", lambda _: self.undo_asked.emit(), overwrite=True)
        self.strokes.bind_key("Control-Shift-Z", lambda _: None, overwrite=True)

    def remove(self) -> None:
        for layer in self.layers:
            if layer in self._viewer.layers:
                self._viewer.layers.remove(layer)

    def colour(self, classes: list[str]) -> None:
        colours = class_colours([*classes, ""])  # A colour map needs two.
        labels = None, *range(1, len(colours))
        by_label = dict(zip(labels, ("transparent", *colours), strict=False))
        self.strokes.colormap = DirectLabelColormap(color_dict=by_label)
        overlay = Overlay(self._grid, self.map.data, colours, "", [*classes, ""])
        slide_layers.assign(self.map, colouring(overlay))

    def take_up(self, tool: str, label: int, size: int) -> None:
        self._tool = tool
        self._viewer.layers.selection.active = self.strokes
        self.strokes.selected_label, self.strokes.mode = label, _MODES[tool]
        self.strokes.brush_size = 1 if tool == OUTLINE else size

    def show(self, is_shown: bool) -> None:
        for layer in self.layers:
            layer.visible = is_shown

    def show_labels(self, labels: NDArray[np.uint8]) -> None:
        _redraw(self.strokes, labels)

    def show_calls(self, calls: NDArray[np.float32]) -> None:
        _redraw(self.map, calls)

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


def _redraw(layer: Layer, values: NDArray[np.number]) -> None:
    if not np.array_equal(layer.data, values, equal_nan=True):
        layer.data[:] = values
        layer.refresh(extent=False)


def unmark(viewer: Viewer) -> None:
    for layer in [each for each in viewer.layers if _MARKER in each.metadata]:
        viewer.layers.remove(layer)


def go_to(viewer: Viewer, slide_layer: Image, box: Box) -> None:
    mark(viewer, slide_layer, box)
    slide_layers.look_at(viewer, slide_layer, box.grown(_SURROUNDING_PATCHES * box.width))


def mark(viewer: Viewer, slide_layer: Image, box: Box) -> None:
    """Frame one patch."""
    active = viewer.layers.selection.active
    unmark(viewer)
    corners = np.array(box.polygon().exterior.coords)[:, ::-1] - 0.5
    viewer.add_vectors(
        np.stack([corners[:-1], np.diff(corners, axis=0)], axis=1),
        name="Chosen patch",
        metadata={_MARKER: True},
        vector_style="line",
        edge_color="black",
        edge_width=box.width / 16,
        opacity=1,
        **{name: getattr(slide_layer, name) for name in ("scale", "translate", "units")},
    )
    viewer.layers.selection.active = active if active in viewer.layers else None
