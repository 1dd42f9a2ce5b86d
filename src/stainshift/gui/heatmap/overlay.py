"""A heatmap as a napari layer."""

from collections.abc import Sequence

import numpy as np
from napari import Viewer
from napari.layers import Image, Layer
from napari.utils.colormaps import Colormap

from stainshift.gui.layer_changes import insert_unselected
from stainshift.gui.map_drawing import OVERLAY_KEY
from stainshift.gui.slide_layers import GRID_KEY, LayerData, assign, grid_placement
from stainshift.heatmaps.heatmap import Heatmap
from stainshift.heatmaps.overlays import OPACITY, Overlay

HEATMAP_KEY = "stainshift.heatmap"


def colouring(overlay: Overlay) -> dict[str, object]:
    if overlay.names is None:
        colours = Colormap(overlay.rgba[[0, 128, 255]] / 255, name="probability")
    else:
        rows = overlay.rgba.repeat(2 if len(overlay.rgba) == 1 else 1, axis=0)  # napari needs two.
        colours = Colormap(rows / 255, name="classes", interpolation="zero")
    return {"colormap": colours, "contrast_limits": overlay.limits}


def _metadata(heatmap: Heatmap, overlay: Overlay) -> dict[str, object]:
    return {HEATMAP_KEY: heatmap, OVERLAY_KEY: overlay, GRID_KEY: heatmap.grid}


def heatmap_layer_data(heatmap: Heatmap, overlay: Overlay | None = None) -> LayerData:
    overlay, slide = (
        overlay or Overlay.of(heatmap, heatmap.shown_class),
        heatmap.provenance["slide"],
    )
    options = {
        "name": f"Map of {slide}",
        "opacity": OPACITY,
        "blending": "translucent_no_depth",
        "multiscale": False,
        "rgb": False,
        "metadata": _metadata(heatmap, overlay),
    }
    return overlay.values, options | grid_placement(heatmap.grid) | colouring(overlay), "image"


def heatmap_of(layer: Layer) -> Heatmap | None:
    heatmap: Heatmap | None = layer.metadata.get(HEATMAP_KEY)
    return heatmap


class MapLayer:
    """The one layer, "Map", that shows whichever map is chosen. It is added when first needed."""

    def __init__(self, viewer: Viewer) -> None:
        self._viewer = viewer
        self._layer: Image | None = None
        self._is_hidden = False

    @property
    def layer(self) -> Image | None:
        return self._layer if self._layer in list(self._viewer.layers) else None

    def show(self, heatmap: Heatmap, overlay: Overlay, slide_layer: Image, opacity: float) -> None:
        placement, metadata = grid_placement(heatmap.grid, slide_layer), _metadata(heatmap, overlay)
        if (layer := self.layer) is None:
            data, options, _ = heatmap_layer_data(heatmap, overlay)
            own = {"name": "Map", "metadata": metadata, "opacity": opacity}
            self._layer, self._is_hidden = Image(data, **options | placement | own), False
            insert_unselected(self._viewer, len(self._viewer.layers), self._layer)
            return
        before = layer.metadata.get(OVERLAY_KEY)
        layer.metadata.update(metadata)
        if not before or (before.colours, before.clear) != (overlay.colours, overlay.clear):
            assign(layer, colouring(overlay))
        is_placed = all(
            np.array_equal(getattr(layer, n), placement[n]) for n in ("scale", "translate")
        )
        if before and before.grid == overlay.grid and is_placed and not self._is_hidden:
            layer.data[:] = overlay.values  # Assigning would blank the layer for a moment.
            layer.refresh(extent=False)
        else:
            assign(layer, placement | {"data": overlay.values, "visible": True})
        self._is_hidden = False

    def hide(self) -> None:
        if (layer := self.layer) is not None and not self._is_hidden:
            layer.visible, self._is_hidden = False, True

    def point_on_slide(self, position: Sequence[float]) -> tuple[float, float]:
        """A world position as level-0 x and y."""
        assert self._layer is not None
        grid = self._layer.metadata[GRID_KEY]
        y, x = np.array(self._layer.world_to_data(position)) * grid.stride + grid.patch / 2
        return float(x), float(y)
