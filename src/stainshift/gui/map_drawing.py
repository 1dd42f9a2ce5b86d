"""What a map needs beyond a napari layer: outlines, a legend, captions and a key that hides it.

It relies on napari's internals, since a layer for each would crowd the layer list and the grid.
"""

from functools import lru_cache

import numpy as np
from napari import Viewer
from napari.layers import Layer
from napari.utils.events import Event
from qtpy.QtCore import QObject, Signal
from qtpy.QtGui import QKeySequence, QShortcut
from vispy.scene import Node, visuals
from vispy.visuals.filters.clipping_planes import PlanesClipper
from vispy.visuals.transforms import STTransform

from stainshift.gui import workarounds
from stainshift.gui.grid_clipping import edge_planes
from stainshift.gui.lines import Lines, Segments
from stainshift.gui.map_legend import FLICK_KEY, caption_html, legend_html, rendered
from stainshift.heatmaps.overlays import OPACITY, Overlay

# An `Overlay`, on the layer that shows its values, or on a slide's picture to be drawn over it.
OVERLAY_KEY = "stainshift.overlay"
CAPTION_KEY = "stainshift.caption"  # a title and a remark
# In µm for each pixel of the screen: a little below 10x, where nuclei are judged. The fill does not
# fade, since a faint one would be taken for the stain.
_OUTLINED_MPP = 1.25
_MARGIN, _ON_TOP = 6, 10**7


def _set(node: Node, **values: object) -> None:
    """Each setter asks for another draw, so only real changes are made."""
    for name, value in values.items():
        if getattr(node, name) != value:
            setattr(node, name, value)


def _move(node: Node, scale: tuple[float, ...], translate: tuple[float, ...]) -> None:
    now = node.transform
    if not np.allclose([*now.scale[:2], *now.translate[:2]], [*scale, *translate]):
        now.scale, now.translate = scale, translate


def _flat(node: Node) -> Node:
    node.transform = STTransform()
    node.set_gl_state("translucent", depth_test=False)
    return node


class _Card:
    """Text in a corner of the canvas or of a pane."""

    def __init__(self) -> None:
        self.node, self._html = _flat(visuals.Image(np.zeros((1, 1, 4), np.uint8))), ""

    def show(self, html: str, parent: Node, pixel_ratio: float, bottom: int | None = None) -> None:
        if html and html != self._html:
            self._html = html
            self.node.set_data(rendered(html, pixel_ratio))
        top = _MARGIN if bottom is None else bottom - _MARGIN - self.node.size[1] // pixel_ratio
        _set(self.node, visible=bool(html), parent=parent, order=_ON_TOP, opacity=0.92)
        x, y = np.mod(getattr(parent, "pos", (0, 0)), 1)  # Text on half a pixel would be garbled.
        _move(self.node, (1 / pixel_ratio,) * 2, (_MARGIN - x, top - y))


class _Marks:
    """Those of one layer."""

    def __init__(self) -> None:
        self.caption, self._clipper = _Card(), PlanesClipper(None, "visual")
        self._overlay: Overlay | None = None
        self.fill = _flat(visuals.Image(np.zeros((1, 1, 4), np.uint8)))
        self.fill.attach(self._clipper)

    def remove(self) -> None:
        self.caption.node.parent = self.fill.parent = None

    def show_fill(self, layer: Layer, front: Node, overlay: Overlay | None) -> None:
        """Over a slide's picture. A map's own layer is its fill."""
        _set(self.fill, visible=overlay is not None, parent=front.parent)
        if overlay is None:
            return
        grid, scale = overlay.grid, layer.scale[-1]
        if overlay is not self._overlay:
            self._overlay = overlay
            self.fill.set_data(overlay.coloured(overlay.values))
            self._clipper.clipping_planes = edge_planes(grid)
        y, x = layer.translate + scale * (grid.patch - grid.stride - 1) / 2
        _set(self.fill, order=front.order + 0.1, opacity=OPACITY)
        _move(self.fill, (scale * grid.stride,) * 2, (x, y))


@lru_cache(16)
def _segments(overlay: Overlay, is_in_cells: bool) -> Segments | None:
    (segments, rgb), grid = overlay.borders, overlay.grid
    ends = segments.reshape(-1, 2).astype(np.float32)
    if is_in_cells:
        ends = (ends - (grid.patch - grid.stride) / 2) / grid.stride
    colours = np.ones((len(ends), 4), np.float32)
    colours[:, :3] = rgb.repeat(2, axis=0) / 255
    return Segments(ends, colours) if len(ends) else None


class MapDrawing(QObject):
    """One for each viewer. It draws every layer that has `OVERLAY_KEY` or `CAPTION_KEY`."""

    flicked = Signal(bool)

    @classmethod
    def of(cls, viewer: Viewer) -> "MapDrawing":
        return workarounds.main_window(viewer).findChild(cls) or cls(viewer)

    def __init__(self, viewer: Viewer) -> None:
        super().__init__(window := workarounds.main_window(viewer))
        canvas = viewer.window._qt_viewer.canvas
        self._camera, self._visuals = viewer.scene.camera, canvas.layer_to_visual
        self._canvas, self._layers = canvas._scene_canvas, viewer.layers
        self._marks: dict[Layer, _Marks] = {}
        self._legend, self.legend = _Card(), ""
        self.is_shown, self._always_fills = True, False
        self._lines = Lines(viewer, self._outline)
        QShortcut(QKeySequence(FLICK_KEY), window).activated.connect(self.flick)
        self._canvas.events.draw.connect(self._follow_layers, position="first")
        viewer.layers.events.removed.connect(self._drop)

    def flick(self) -> None:
        self.set_shown(not self.is_shown)

    def set_shown(self, is_shown: bool) -> None:
        self.is_shown = is_shown
        self.flicked.emit(is_shown)
        self.update()

    def set_always_filled(self, always_fills: bool) -> None:
        self._always_fills = always_fills
        self.update()

    def update(self) -> None:
        """Call it after changing a layer's overlay or caption."""
        self._canvas.update()

    def _drop(self, event: Event) -> None:
        if event.value in self._marks:
            self._marks.pop(event.value).remove()

    def is_filled(self, layer: Layer, overlay: Overlay) -> bool:
        pixel = layer.scale[-1] / (1 if layer.rgb else overlay.grid.stride)
        mpp = overlay.grid.mpp / pixel / self._camera.zoom
        return bool(self._always_fills or not overlay.is_outlined or mpp > _OUTLINED_MPP)

    def _outline(self, layer: Layer) -> Segments | None:
        """At low power, the borders between many classes would be all there is to see."""
        overlay = layer.metadata.get(OVERLAY_KEY) if self.is_shown else None
        if overlay is None or (len(overlay.key) > 1 and self.is_filled(layer, overlay)):
            return None
        return _segments(overlay, not layer.rgb)

    def _follow_layers(self, _: object) -> None:
        self.legend, ratio = "", self._canvas.native.devicePixelRatioF()
        for layer in self._layers:
            facts = layer.metadata
            if layer not in self._visuals or not facts.keys() & {OVERLAY_KEY, CAPTION_KEY}:
                continue
            if layer not in self._marks:
                self._marks[layer] = _Marks()
            marks, front = self._marks[layer], self._visuals[layer].node
            overlay = facts.get(OVERLAY_KEY) if layer.visible else None
            is_filled = overlay is None or self.is_filled(layer, overlay)
            if layer.rgb:
                marks.show_fill(layer, front, overlay if is_filled and self.is_shown else None)
            else:
                _set(front, opacity=layer.opacity * (is_filled and self.is_shown))
            if overlay:
                self.legend = legend_html(overlay, self.is_shown, is_filled)
            caption = facts.get(CAPTION_KEY) if layer.visible else None
            marks.caption.show(
                caption_html(*caption) if caption else "", front.parent.parent, ratio
            )
        self._legend.show(self.legend, self._canvas.scene, ratio, self._canvas.size[1])
