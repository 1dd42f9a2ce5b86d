"""A heatmap as a napari layer."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from napari import Viewer
from napari.layers import Image, Layer
from napari.utils.colormaps import Colormap

from stainshift.gui.slide_layers import (
    GRID_KEY,
    OWNER_KEY,
    SLIDE_KEY,
    LayerData,
    assign,
    grid_placement,
)
from stainshift.heatmaps.heatmap import Heatmap
from stainshift.heatmaps.overlays import Overlay

HEATMAP_KEY = "stainshift.heatmap"
LOOK_KEY = "stainshift.look"
OPACITY = 0.5


@dataclass(frozen=True)
class Look:
    """The arguments of `Overlay.of` that a layer is shown with, unless it shows `quality` or one
    of the heatmap's own layers."""

    name: str | None
    threshold: float = 0.0
    preview: bool = False
    quality: bool = False
    layer: str | None = None

    @property
    def kind(self) -> tuple[bool, bool, str | None]:
        """Equal for those that have the same colours."""
        return self.name is None, self.quality, self.layer

    def of(self, heatmap: Heatmap) -> Overlay:
        if self.quality:
            return Overlay.of_quality(heatmap)
        if self.layer:
            return Overlay.of_layer(heatmap, self.layer, self.preview)
        return Overlay.of(heatmap, self.name, self.threshold, self.preview)


def colouring(overlay: Overlay) -> dict[str, object]:
    rows = overlay.rgba.repeat(2 if len(overlay.rgba) == 1 else 1, axis=0)  # napari needs two.
    if overlay.names is None:
        colours = Colormap(overlay.colours, name="probability")
    else:
        colours = Colormap(rows / 255, name="classes", interpolation="zero")
    return {"colormap": colours, "contrast_limits": overlay.limits}


def heatmap_layer_data(heatmap: Heatmap, look: Look | None = None) -> LayerData:
    look = look or Look(heatmap.shown_class)
    slide, model = heatmap.provenance["slide"], heatmap.provenance["model"]["name"]
    options = {
        "name": f"{model} on {slide}",
        "opacity": OPACITY,
        "blending": "translucent_no_depth",
        "multiscale": False,
        "rgb": False,
        "metadata": {
            HEATMAP_KEY: heatmap,
            LOOK_KEY: look,
            OWNER_KEY: slide,
            GRID_KEY: heatmap.grid,
        },
    }
    overlay = look.of(heatmap)
    return overlay.values, options | grid_placement(heatmap.grid) | colouring(overlay), "image"


def add_heatmap(viewer: Viewer, heatmap: Heatmap, look: Look, slide_layer: Image) -> Image:
    data, options, _ = heatmap_layer_data(heatmap, look)
    options["metadata"][OWNER_KEY] = slide_layer.metadata[SLIDE_KEY].path
    layer = viewer.add_image(data, **options | grid_placement(heatmap.grid, slide_layer))
    restyle(layer, look)
    return layer


def heatmap_of(layer: Layer) -> Heatmap | None:
    heatmap: Heatmap | None = layer.metadata.get(HEATMAP_KEY)
    return heatmap


def restyle(layer: Image, look: Look) -> None:
    """Also shows whatever has been scored since the last call."""
    overlay = look.of(layer.metadata[HEATMAP_KEY])
    before = layer.metadata[LOOK_KEY]
    if look != before:
        assign(layer, colouring(overlay))
    layer.metadata[LOOK_KEY] = look
    layer.data[:] = overlay.values
    layer.refresh(extent=False)
    layer.colorbar.visible = look.name is not None


def point_on_slide(layer: Image, position: Sequence[float]) -> tuple[float, float]:
    """A world position as level-0 x and y."""
    grid = layer.metadata[HEATMAP_KEY].grid
    y, x = np.array(layer.world_to_data(position)) * grid.stride + grid.patch / 2
    return float(x), float(y)
