"""Everything that relies on napari's internals. Most have a test that shows they are needed."""

import gc
import sys
from collections import deque
from collections.abc import Mapping, Sequence
from types import SimpleNamespace

import numpy as np
from napari import Viewer
from napari._vispy.canvas import VispyCanvas
from napari.layers import Labels, Layer
from napari.settings import get_settings
from napari.utils.events import Event
from numpy.typing import ArrayLike, NDArray
from qtpy.QtCore import QObject, Qt, QTimer, QTimerEvent, Signal
from qtpy.QtWidgets import QDockWidget, QMainWindow
from vispy.scene.visuals import Image as ImageNode
from vispy.visuals.transforms import MatrixTransform

_LARGE_IMPORT, _AFTER_A_DRAW_MS = 50, 50  # The first is a number of modules.
# A draw lets go of the GIL hundreds of times, and beside a busy thread waits this long for each.
_SWITCH_SECONDS, _USUAL_SWITCH_SECONDS = 0.0002, sys.getswitchinterval()


def unwrapped(viewer: Viewer) -> Viewer:
    """napari gives plugins a proxy, whose layers are not identical to the real ones."""
    return getattr(viewer, "__wrapped__", viewer)


def main_window(viewer: Viewer) -> QMainWindow:
    return viewer.window._qt_window


def is_closing(viewer: Viewer) -> bool:
    """It then removes every layer, and can no longer draw one."""
    return bool(viewer._layer_slicer._executor._shutdown)


def end_stroke(layer: Labels) -> None:
    """napari goes on painting for as long as the button is held, whatever the layer now shows."""
    while layer._mouse_drag_gen:
        _, drag = layer._mouse_drag_gen.popitem()
        del layer._persisted_mouse_event[drag]
        drag.close()
    layer._commit_staged_history()


def layer_docks(viewer: Viewer) -> list[QDockWidget]:
    return [viewer.window._qt_viewer.dockLayerControls, viewer.window._qt_viewer.dockLayerList]


def rename_new_dock(dock: QDockWidget, name: str) -> None:
    """While napari is building it. Under a menu entry's name, that entry would only hide it."""
    dock.name = name
    dock.setWindowTitle(name)
    dock.setObjectName(name)


def freeze_objects() -> None:
    """napari collects all garbage whenever a layer is removed. With the libraries' million objects
    left out until the window closes, that no longer stalls it."""
    gc.freeze()


def slice_off_the_main_thread() -> None:
    """Turn on async slicing for this process, without writing it to the user's saved settings."""
    settings = get_settings()
    if not settings.experimental.async_:
        settings.env_settings.setdefault("experimental", {})["async_"] = True
        settings.experimental.async_ = True


class MainThreadOnly(QObject):
    """Keeps Qt's objects off other threads for as long as the window lives.

    A thread that connects or frees one holds a Qt lock while it waits for the GIL, and the main
    thread can hold the GIL while it waits for that lock. Two things do so: napari's way of handing
    over a finished slice, and Python's collection of cycles, on whichever thread allocates.
    """

    _wake = Signal()
    _windows = 0

    @classmethod
    def install(cls, viewer: Viewer) -> None:
        if viewer.window._qt_viewer.findChild(cls) is None:
            cls(viewer)

    def __init__(self, viewer: Viewer) -> None:
        qt_viewer, ready = viewer.window._qt_viewer, viewer._layer_slicer.events.ready
        super().__init__(qt_viewer)
        self._slices, self._ticks = deque[Event](), 0
        self._modules = len(sys.modules)
        ready.disconnect(qt_viewer._on_slice_ready)
        ready.connect(self._queue_slice)
        self._wake.connect(self._deliver_slices, Qt.ConnectionType.QueuedConnection)
        MainThreadOnly._windows += 1
        gc.disable()
        sys.setswitchinterval(_SWITCH_SECONDS)
        self.destroyed.connect(MainThreadOnly._window_closed)
        self.startTimer(1000)

    def _queue_slice(self, event: Event) -> None:
        self._slices.append(event)
        self._wake.emit()

    def _deliver_slices(self) -> None:
        while self._slices:
            self.parent()._on_slice_ready(self._slices.popleft())

    def timerEvent(self, _: QTimerEvent) -> None:
        """A full collection stalls the window for a moment, so it is rare."""
        self._ticks += 1
        if len(sys.modules) > self._modules + _LARGE_IMPORT:
            self._modules = len(sys.modules)
            freeze_objects()
        gc.collect(2 if self._ticks % 120 == 0 else 1)

    @staticmethod
    def _window_closed() -> None:
        MainThreadOnly._windows -= 1
        if not MainThreadOnly._windows:
            gc.unfreeze()
            gc.enable()
            sys.setswitchinterval(_USUAL_SWITCH_SECONDS)


class LazyLayerControls(QObject):
    """napari builds each layer's controls as it is added, which is a third of the time that takes.
    They are built here when they are first seen."""

    @classmethod
    def install(cls, viewer: Viewer) -> None:
        if viewer.window._qt_viewer.controls.findChild(cls) is None:
            cls(viewer)

    def __init__(self, viewer: Viewer) -> None:
        super().__init__(controls := viewer.window._qt_viewer.controls)
        self._controls, layers = controls, viewer.layers
        layers.events.inserted.disconnect(controls._add)
        layers.events.removed.disconnect(controls._remove)
        layers.selection.events.changed.disconnect(controls._populate)
        layers.events.removed.connect(self._remove)
        layers.selection.events.changed.connect(self._show_soon)
        viewer.window._qt_viewer.dockLayerControls.visibilityChanged.connect(self._show_soon)

    def _remove(self, event: Event) -> None:
        if event.value in self._controls.widgets:
            self._controls._remove(event)

    def _show_soon(self, _: object) -> None:
        QTimer.singleShot(_AFTER_A_DRAW_MS, self, self._show)

    def _show(self) -> None:
        controls = self._controls
        if controls.isVisible():
            active = controls.viewer.layers.selection.active
            if active is not None and active not in controls.widgets:
                controls._add(SimpleNamespace(value=active))
            controls._populate()


def refresh_pixels(layer: Layer) -> None:
    """Redraw after a pyramid's pixels changed. `refresh` alone keeps the old coarsest level, and
    assigning `data` shows black meanwhile."""
    layer._reset_thumbnail_level_data()
    if get_settings().experimental.async_:
        layer.events.reload(layer=layer)  # `refresh`, less its repaint of the old pixels
    else:
        layer.refresh(extent=False)


def replace_pyramid(
    layer: Layer, levels: Sequence[object], fields: Mapping[str, ArrayLike]
) -> None:
    """napari would cut the new levels at the old one's corners, and once for each field."""
    with layer._block_refresh(), layer.events.data.blocker(), layer.events.scale.blocker():
        layer.data = levels
        for name, value in fields.items():
            if not np.array_equal(getattr(layer, name), value):
                setattr(layer, name, value)
    layer.corner_pixels = np.array([(0, 0), layer.level_shapes[-1] - 1])
    layer.refresh()
    layer.events.scale()


def quieten(layer: Layer) -> None:
    """Stop a layer from repainting the layer list at each refresh, which costs more than its
    pixels do."""
    layer.events.loaded.block()
    layer.events.thumbnail.block()


def remove_layers(viewer: Viewer, layers: list[Layer]) -> None:
    """In one step: two calls of `layers.remove` in a row can crash napari."""
    viewer.layers.selection.clear()
    viewer.layers.selection.update(layers)
    viewer.layers.remove_selected()
    viewer.layers.selection.clear()


def visible_corners(viewer: Viewer) -> NDArray[np.float64]:
    """World coordinates of the top left and bottom right of what a pane shows."""
    size = viewer.canvas.viewbox_size(viewer.layers)
    return np.array([viewer.canvas_to_world(corner, (0, 0)) for corner in ((0, 0), size)])


class Backdrops:
    """Draws a layer's coarsest level beneath it, so that areas still loading are never black.

    A second layer would do the same, but would take a grid cell and clutter the layer list.
    """

    @classmethod
    def install(cls, viewer: Viewer, marker: str) -> None:
        """For every layer of this viewer, now or later, that has `marker` in its metadata."""
        canvas = viewer.window._qt_viewer.canvas
        if not hasattr(canvas, "_stainshift_backdrops"):
            canvas._stainshift_backdrops = cls(canvas, marker)

    def __init__(self, canvas: VispyCanvas, marker: str) -> None:
        self._visuals, self._marker = canvas.layer_to_visual, marker
        self._nodes: dict[Layer, ImageNode] = {}
        self._shown: dict[Layer, object] = {}
        canvas._scene_canvas.events.draw.connect(self._follow_layers, position="first")
        canvas.viewer.layers.events.removed.connect(self._drop)

    def _drop(self, event: Event) -> None:
        if event.value in self._nodes:
            self._nodes.pop(event.value).parent = None
            del self._shown[event.value]

    def _follow_layers(self, _: object) -> None:
        for layer, visual in self._visuals.items():
            if self._marker in layer.metadata and layer.multiscale:
                self._follow(layer, visual.node)

    def _follow(self, layer: Layer, front: ImageNode) -> None:
        if layer not in self._nodes:
            self._nodes[layer] = ImageNode(interpolation="linear", texture_format="auto")
            self._nodes[layer].transform = MatrixTransform()
            self._nodes[layer].set_gl_state(depth_test=False, blend=False)
            self._shown[layer] = None
        node, piece = self._nodes[layer], layer._slice
        is_plain = layer.opacity == 1 and list(piece.slice_input.displayed) == [0, 1]
        # Each of these setters asks for another draw, so only real changes are made.
        wanted = {
            "visible": bool(front.visible and is_plain and not piece.empty),
            "parent": front.parent,
            "order": front.order - 0.5,
        }
        for name, value in wanted.items():
            if getattr(node, name) != value:
                setattr(node, name, value)
        if not node.visible:
            return
        if self._shown[layer] is not piece:
            self._shown[layer] = piece
            node.set_data(piece.thumbnail.raw)
        tile = piece.tile_to_data
        to_tile = np.eye(4)
        to_tile[[1, 0], [1, 0]] = layer.downsample_factors[-1] / tile.scale
        to_tile[3, [1, 0]] = -tile.translate / tile.scale
        matrix = to_tile @ front.transform.matrix
        if not np.array_equal(matrix, node.transform.matrix):
            node.transform.matrix = matrix
