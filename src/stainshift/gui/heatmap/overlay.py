"""A heatmap as a napari layer."""

from dataclasses import dataclass
from typing import Any

import numpy as np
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
    """The arguments of `Overlay.of` that a layer is shown with."""

    name: str | None
    threshold: float = 0.0
    preview: bool = False

    def of(self, heatmap: Heatmap) -> Overlay:
        return Overlay.of(heatmap, self.name, self.threshold, self.preview)


def colouring(overlay: Overlay) -> dict[str, Any]:
    name, steps = ("blue to red", "linear") if overlay.names is None else ("classes", "zero")
    colours = Colormap(overlay.colours, name=name, interpolation=steps)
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


def add_heatmap(viewer: Any, heatmap: Heatmap, look: Look, slide_layer: Any) -> Any:
    data, options, _ = heatmap_layer_data(heatmap, look)
    options["metadata"][OWNER_KEY] = slide_layer.metadata[SLIDE_KEY].path
    layer = viewer.add_image(data, **options | grid_placement(heatmap.grid, slide_layer))
    restyle(layer, look)
    return layer


def heatmap_of(layer: Any) -> Heatmap | None:
    heatmap: Heatmap | None = layer.metadata.get(HEATMAP_KEY)
    return heatmap


def restyle(layer: Any, look: Look) -> None:
    """Also shows whatever has been scored since the last call."""
    overlay = look.of(layer.metadata[HEATMAP_KEY])
    if (look.name is None) != (layer.metadata[LOOK_KEY].name is None):
        assign(layer, colouring(overlay))
    layer.metadata[LOOK_KEY] = look
    layer.data[:] = overlay.values
    layer.refresh(extent=False)
    layer.colorbar.visible = look.name is not None


def point_on_slide(layer: Any, position: Any) -> tuple[float, float]:
    """A world position as level-0 x and y."""
    grid = layer.metadata[HEATMAP_KEY].grid
    y, x = np.array(layer.world_to_data(position)) * grid.stride + grid.patch / 2
    return float(x), float(y)
