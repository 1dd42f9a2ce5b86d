"""The panes as layers in napari's grid, and the way back to the user's own view."""

import copy
from collections.abc import Iterable, Mapping

import numpy as np
from napari import Viewer
from napari.layers import Image

from stainshift.compare.panes import PANES
from stainshift.gui import slide_layers, workarounds
from stainshift.gui.heatmap.overlay import OPACITY, colouring
from stainshift.heatmaps.overlays import Overlay
from stainshift.slides.geometry import Box
from stainshift.slides.resampling import pane_pyramid
from stainshift.slides.slide import Slide
from stainshift.stains.restainer import RestainedSlide, Restainer

# The coarsest level is restained at every move of a slider, whatever the zoom.
_BACKDROP_SIDE = 384
_GRID_FIELDS = ("shape", "stride", "spacing", "enabled")


class PaneLayers:
    """Each pane is two layers, its picture and an overlay, at the bottom of the layer list.

    napari groups a grid by list position, and gives no cell to a group that is all hidden.
    """

    def __init__(self, viewer: Viewer, slide_layer: Image, order: Iterable[str] = PANES) -> None:
        self._order = list(order)
        self._viewer, self._slide_layer = viewer, slide_layer
        self._source: Slide = copy.copy(slide_layer.metadata[slide_layers.SLIDE_KEY])
        self._source.pyramid = pane_pyramid(self._source.pyramid, _BACKDROP_SIDE)
        self._slides: dict[str, RestainedSlide] = {}
        self.pictures: dict[str, Image] = {}
        self.overlays: dict[str, Image] = {}
        self.shown: list[str] = []
        camera = viewer.scene.camera
        self._camera = camera.center, camera.zoom
        self._grid = {name: getattr(viewer.canvas.grid, name) for name in _GRID_FIELDS}
        self._selection = list(viewer.layers.selection)
        self._hidden = [layer for layer in viewer.layers if layer.visible]

    @property
    def layers(self) -> list[Image]:
        return [*self.pictures.values(), *self.overlays.values()]

    def show(self, restainers: Mapping[str, Restainer], labels: Mapping[str, str]) -> None:
        for pane, restainer in restainers.items():
            if pane not in self._slides:
                self._add(pane, restainer, labels[pane])
            elif restainer != self._slides[pane].restainer:
                self._slides[pane].restainer = restainer
                workarounds.refresh_pixels(self.pictures[pane])
        self.label(labels)
        if list(restainers) != self.shown:
            self._arrange(list(restainers))

    def label(self, labels: Mapping[str, str]) -> None:
        for pane, label in labels.items():
            self.pictures[pane].name = label

    def show_overlays(self, overlays: Mapping[str, Overlay]) -> None:
        for pane, layer in self.overlays.items():
            if overlay := overlays.get(pane):
                placement = slide_layers.grid_placement(overlay.grid, self._slide_layer)
                slide_layers.assign(layer, placement | colouring(overlay))
                layer.metadata[slide_layers.GRID_KEY] = overlay.grid
                layer.data = overlay.values
                layer.colorbar.visible = overlay.names is None and pane == self.shown[-1]
            if layer.visible != (pane in overlays):
                layer.visible = pane in overlays

    def forget_slides(self) -> None:
        """Another slide has been chosen, so the one that was hidden must not come back over it."""
        self._hidden = [layer for layer in self._hidden if not slide_layers.slide_of(layer)]

    def close(self) -> None:
        viewer = self._viewer
        for name, value in reversed(self._grid.items()):
            setattr(viewer.canvas.grid, name, value)
        present = list(viewer.layers)
        for layer in self._hidden:
            layer.visible = True
        workarounds.remove_layers(viewer, [layer for layer in self.layers if layer in present])
        viewer.layers.selection.update(layer for layer in self._selection if layer in present)
        viewer.scene.camera.center, viewer.scene.camera.zoom = self._camera

    def _add(self, pane: str, restainer: Restainer, label: str) -> None:
        slide = self._slides[pane] = RestainedSlide(self._source, restainer)
        options = slide_layers.layer_options(slide)
        identity = {"translate": self._slide_layer.translate, "name": label}
        picture = Image(
            slide.to_dask(), **options | identity | {"metadata": {slide_layers.BACKDROP_KEY: True}}
        )
        picture.name_overlay.visible = picture.name_overlay.box = True
        overlay = Image(
            np.full((2, 2), np.nan, np.float32),
            name=f"Overlay on {label}",
            visible=False,
            opacity=OPACITY,
            contrast_limits=(0, 1),
            blending="translucent_no_depth",
            **slide_layers.placement(slide),
        )
        self.pictures[pane], self.overlays[pane] = picture, overlay
        order = [name for name in self._order if name in self.pictures]
        for offset, layer in enumerate((picture, overlay)):
            self._viewer.layers.insert(2 * order.index(pane) + offset, layer)
        workarounds.quieten(picture)

    def _arrange(self, panes: list[str]) -> None:
        viewer, grid = self._viewer, self._viewer.canvas.grid
        field = slide_layers.view_box(viewer, self._slide_layer)
        field = field.overlap(self._source.levels[0].extent)
        field = self._source.bounds if field.is_empty else field
        self.shown = panes
        for layer in self._hidden:
            layer.visible = False
        for pane, picture in self.pictures.items():
            picture.visible = pane in panes
        self.show_overlays({})
        grid.stride, grid.spacing = 2, 4
        grid.shape = _best_shape(len(panes), viewer.canvas.size, field)
        grid.enabled = True
        viewer.layers.selection.active = self.pictures[panes[0]]
        slide_layers.look_at(viewer, self._slide_layer, field)


def _best_shape(count: int, canvas: tuple[int, int], field: Box) -> tuple[int, int]:
    """The rows and columns that show the field largest."""
    shapes = [(rows, -(-count // rows)) for rows in range(1, count + 1)]
    down, across = canvas[0] / field.height, canvas[1] / field.width
    return max(shapes, key=lambda shape: min(down / shape[0], across / shape[1]))
