"""A heatmap as a napari layer."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from napari.utils.colormaps import Colormap
from numpy.typing import NDArray

from stainshift.classify.calls import NO_CALL, call_names, calls
from stainshift.classify.heatmaps import PENDING, Heatmap
from stainshift.classify.palette import PROBABILITY_COLOURS, class_colours
from stainshift.classify.schedule import previewed
from stainshift.gui.slide_layers import OWNER_KEY, SLIDE_KEY, LayerData
from stainshift.slides.grid import PatchGrid

HEATMAP_KEY = "stainshift.heatmap"
LOOK_KEY = "stainshift.look"
OPACITY = 0.5


@dataclass(frozen=True)
class Look:
    """One class's probability, or with `name` None the most likely class. Cells whose probability
    is below `threshold` are clear."""

    name: str | None
    threshold: float = 0.0
    preview: bool = False

    def values(self, heatmap: Heatmap) -> NDArray[np.float32]:
        pending = heatmap.status == PENDING
        if self.name is not None:
            shown = certainty = heatmap.probability(self.name)
        else:
            called, certainty = calls(heatmap.probabilities), heatmap.probabilities.max(axis=-1)
            shown = np.where(called == NO_CALL, np.nan, called).astype(np.float32)
            if len(heatmap.classes) == 1:
                certainty = np.maximum(certainty, 1 - certainty)
        if self.preview:
            shown, certainty = previewed(shown, pending), previewed(certainty, pending)
        return np.where(certainty >= self.threshold, shown, np.float32("nan"))

    def colouring(self, heatmap: Heatmap) -> dict[str, Any]:
        if self.name is not None:
            colours = Colormap(list(PROBABILITY_COLOURS), name="blue to red")
            return {"colormap": colours, "contrast_limits": (0, 1)}
        names = call_names(heatmap.classes)
        colours = Colormap(class_colours(names), name="classes", interpolation="zero")
        return {"colormap": colours, "contrast_limits": (-0.5, len(names) - 0.5)}


def grid_placement(grid: PatchGrid) -> dict[str, Any]:
    """The slide's pixel centres are at whole multiples of its µm/px, hence the half pixel."""
    first_centre = grid.centres(np.zeros((1, 2), np.intp))[0]
    return {
        "scale": (grid.stride * grid.mpp,) * 2,
        "translate": tuple((first_centre - 0.5) * grid.mpp),
        "units": ("um", "um"),
    }


def heatmap_layer_data(heatmap: Heatmap, look: Look | None = None) -> LayerData:
    look = look or Look(heatmap.shown_class)
    slide, model = heatmap.provenance["slide"], heatmap.provenance["model"]["name"]
    options = {
        "name": f"{model} on {slide}",
        "opacity": OPACITY,
        "blending": "translucent_no_depth",
        "multiscale": False,
        "rgb": False,
        "metadata": {HEATMAP_KEY: heatmap, LOOK_KEY: look, OWNER_KEY: slide},
    }
    return (
        look.values(heatmap),
        options | grid_placement(heatmap.grid) | look.colouring(heatmap),
        "image",
    )


def add_heatmap(viewer: Any, heatmap: Heatmap, look: Look, slide_layer: Any) -> Any:
    data, options, _ = heatmap_layer_data(heatmap, look)
    options["translate"] = tuple(np.add(options["translate"], slide_layer.translate))
    options["metadata"][OWNER_KEY] = slide_layer.metadata[SLIDE_KEY].path
    layer = viewer.add_image(data, **options)
    restyle(layer, look)
    return layer


def heatmap_of(layer: Any) -> Heatmap | None:
    heatmap: Heatmap | None = layer.metadata.get(HEATMAP_KEY)
    return heatmap


def restyle(layer: Any, look: Look) -> None:
    """Also shows whatever has been scored since the last call."""
    heatmap = layer.metadata[HEATMAP_KEY]
    if (look.name is None) != (layer.metadata[LOOK_KEY].name is None):
        for name, value in look.colouring(heatmap).items():
            setattr(layer, name, value)
    layer.metadata[LOOK_KEY] = look
    layer.data[:] = look.values(heatmap)
    layer.refresh(extent=False)
    layer.colorbar.visible = look.name is not None


def point_on_slide(layer: Any, position: Any) -> tuple[float, float]:
    """A world position as level-0 x and y."""
    cell = np.array([layer.world_to_data(position)])
    x, y = layer.metadata[HEATMAP_KEY].grid.centres(cell)[0]
    return float(x), float(y)
