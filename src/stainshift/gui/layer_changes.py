"""Changing several layers without stalling the window. It relies on napari's internals."""

from collections.abc import Iterator
from contextlib import contextmanager

from napari import Viewer
from napari.layers import Layer


@contextmanager
def scene_paused(viewer: Viewer) -> Iterator[None]:
    """napari rebuilds its scene whenever a layer is added, shown or hidden. Once will do."""
    canvas = viewer.window._qt_viewer.canvas
    was_paused, canvas._pause_scene_graph = canvas._pause_scene_graph, True
    try:
        yield
    finally:
        canvas._pause_scene_graph = was_paused
        canvas._update_scenegraph()


def insert_unselected(viewer: Viewer, index: int, layer: Layer) -> None:
    """The user's selection stays, and napari has no controls to swap."""
    layers = viewer.layers
    activates, layers._activate_on_insert = layers._activate_on_insert, False
    try:
        layers.insert(index, layer)
    finally:
        layers._activate_on_insert = activates
