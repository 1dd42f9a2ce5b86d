"""The panes as layers in napari's grid, and the way back to the user's own view."""

import copy
from collections.abc import Iterable, Mapping

from napari import Viewer
from napari.layers import Image, Layer
from qtpy.QtCore import QTimer

from stainshift.compare.panes import PANES, REFERENCE
from stainshift.gui import slide_layers, workarounds
from stainshift.gui.layer_changes import insert_unselected, scene_paused
from stainshift.gui.map_drawing import CAPTION_KEY, OVERLAY_KEY, MapDrawing
from stainshift.heatmaps.overlays import Overlay
from stainshift.slides.geometry import Box
from stainshift.slides.pixels import RGB
from stainshift.slides.resampling import pane_pyramid
from stainshift.slides.slide import Slide
from stainshift.stains.restainer import RestainedSlide, Restainer

# The coarsest level is restained at every move of a slider, whatever the zoom.
_BACKDROP_SIDE = 384
_REMOVAL_MS = 40
_GRID_FIELDS = ("shape", "stride", "spacing", "enabled")


class PaneLayers:
    """Each pane is one layer. Nothing in the viewer changes until one is added."""

    def __init__(self, viewer: Viewer, slide_layer: Image, order: Iterable[str] = PANES) -> None:
        self._order = list(order)
        self._viewer, self._slide_layer, self._drawing = viewer, slide_layer, MapDrawing.of(viewer)
        self._source: Slide = copy.copy(slide_layer.metadata[slide_layers.SLIDE_KEY])
        self._source.pyramid = pane_pyramid(self._source.pyramid, _BACKDROP_SIDE)
        self._slides: dict[str, RestainedSlide] = {}
        self.pictures: dict[str, Image] = {}
        self.overlays: dict[str, Overlay] = {}
        self.shown: list[str] = []
        self._hidden: list[Layer] = []

    @property
    def layers(self) -> list[Image]:
        return list(self.pictures.values())

    def backdrop(self, restainer: Restainer) -> RGB:
        """The coarsest level, for a worker to make: napari would do so on the main thread."""
        level = self._source.pyramid[-1]
        return restainer.read(level, level.extent).rgb

    def show(
        self,
        restainers: Mapping[str, Restainer],
        labels: Mapping[str, str],
        backdrops: Mapping[str, RGB] | None = None,
    ) -> None:
        """Without its `backdrop`, a pane's restainer must be a quick one."""
        for pane, restainer in restainers.items():
            if pane in self._slides and restainer == self._slides[pane].restainer:
                continue
            rgb = backdrops[pane] if backdrops else self.backdrop(restainer)
            if pane in self._slides:
                self._slides[pane].restainer, self.pictures[pane].data[-1][:] = restainer, rgb
                workarounds.refresh_pixels(self.pictures[pane])
            else:
                self._add(pane, restainer, rgb)
        self.label(labels)
        if list(restainers) != self.shown:
            self._arrange(list(restainers))

    def add_one(
        self, restainers: Mapping[str, Restainer], backdrops: Mapping[str, RGB] | None = None
    ) -> bool:
        """Adds, still hidden, the first layer that `show` would need. False if there is none."""
        pane = next((each for each in restainers if each not in self.pictures), None)
        if pane:
            rgb = backdrops[pane] if backdrops else self.backdrop(restainers[pane])
            self._add(pane, restainers[pane], rgb)
        return pane is not None

    @property
    def field(self) -> Box:
        """The part of the slide that is in view."""
        view = slide_layers.view_box(self._viewer, self._slide_layer)
        inside = view.overlap(self._source.levels[0].extent)
        return self._source.bounds if inside.is_empty else inside

    def label(self, labels: Mapping[str, str], remarks: Mapping[str, str] | None = None) -> None:
        for pane, label in labels.items():
            layer = self.pictures[pane]
            layer.name, layer.metadata[CAPTION_KEY] = label, (label, (remarks or {}).get(pane, ""))
        self._drawing.update()

    def show_overlays(self, overlays: Mapping[str, Overlay]) -> None:
        self.overlays = dict(overlays)
        for pane, layer in self.pictures.items():
            layer.metadata[OVERLAY_KEY] = overlays.get(pane)
        self._drawing.update()

    def drawn(self, pane: str) -> tuple[Overlay | None, bool]:
        """The overlay that is on screen, and whether it is filled."""
        overlay = self.overlays.get(pane) if self._drawing.is_shown else None
        return overlay, bool(overlay and self._drawing.is_filled(self.pictures[pane], overlay))

    def close(self) -> None:
        if not self.pictures:
            return
        viewer, present = self._viewer, list(self._viewer.layers)
        with scene_paused(viewer):
            for name, value in reversed(self._grid.items()):
                setattr(viewer.canvas.grid, name, value)
            for layer in present:
                if layer in self._hidden or layer in self.layers:
                    layer.visible = layer in self._hidden
            viewer.scene.camera.center, viewer.scene.camera.zoom = self._camera
        self._remove_next()

    def _remove_next(self) -> None:
        """One at a time: all at once would stall the window, and can crash napari."""

        def remove() -> None:
            if left := [layer for layer in self.layers if layer in list(self._viewer.layers)]:
                self._viewer.layers.remove(left[0])
                self._remove_next()

        QTimer.singleShot(_REMOVAL_MS, self._drawing, remove)

    def _remember_view(self) -> None:
        viewer = self._viewer
        self._camera = viewer.scene.camera.center, viewer.scene.camera.zoom
        self._grid = {name: getattr(viewer.canvas.grid, name) for name in _GRID_FIELDS}
        self._hidden = [layer for layer in viewer.layers if layer.visible]

    def _add(self, pane: str, restainer: Restainer, backdrop: RGB) -> None:
        if not self.pictures:
            self._remember_view()
        slide = self._slides[pane] = RestainedSlide(self._source, restainer)
        # False keeps the slide's outlines off another slide's tissue.
        metadata = {slide_layers.BACKDROP_KEY: pane != REFERENCE}
        own = {"translate": self._slide_layer.translate, "metadata": metadata, "visible": False}
        picture = self.pictures[pane] = Image(
            [*slide.to_dask()[:-1], backdrop.copy()],
            **slide_layers.layer_options(slide) | own | {"name": pane},
        )
        order = [name for name in self._order if name in self.pictures]
        insert_unselected(self._viewer, order.index(pane), picture)
        workarounds.quieten(picture)

    def _arrange(self, panes: list[str]) -> None:
        """The magnification stays, unless the whole slide was in view: then it still is."""
        viewer, grid, bounds = self._viewer, self._viewer.canvas.grid, self._source.bounds
        camera = slide_layers.camera_on(viewer, self._slide_layer)
        is_overview = self.field.grown(1).overlap(bounds) == bounds

        def look() -> None:
            if is_overview:
                slide_layers.look_at(viewer, self._slide_layer, bounds)
            else:
                slide_layers.point_camera(viewer, self._slide_layer, *camera)

        self.shown = panes
        self.show_overlays({})
        with scene_paused(viewer):
            for layer in self._hidden:
                layer.visible = False
            for pane, picture in self.pictures.items():
                picture.visible = pane in panes
            grid.stride, grid.spacing = 1, 4
            grid.shape = _best_shape(len(panes), viewer.canvas.size)
            grid.enabled = True
            look()
        look()


def _best_shape(count: int, canvas: tuple[int, int]) -> tuple[int, int]:
    """Rows and columns for panes that are near square, with few cells left empty."""
    shapes = [(rows, -(-count // rows)) for rows in range(1, count + 1)]
    return max(shapes, key=lambda s: min(canvas[0] / s[0], canvas[1] / s[1]) / (s[0] * s[1]) ** 0.5)
