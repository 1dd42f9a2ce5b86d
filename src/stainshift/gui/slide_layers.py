"""Slides as napari layers, and the way between a layer's world and level-0 pixels."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from napari import Viewer
from napari.layers import Image, Layer
from numpy.typing import ArrayLike, NDArray

from stainshift.gui import workarounds
from stainshift.gui.grid_clipping import clip_overlays
from stainshift.gui.torch_loading import keep_responsive_while_torch_loads
from stainshift.slides.formats import open_slide
from stainshift.slides.geometry import Box
from stainshift.slides.grid import PatchGrid
from stainshift.slides.icc import InProfileColours
from stainshift.slides.lazy import level_array
from stainshift.slides.slide import Slide

SLIDE_KEY = "stainshift.slide"
BACKDROP_KEY = "stainshift.backdrop"
GRID_KEY = "stainshift.grid"
SAVED_MAP_KEY = "stainshift.saved_map"

# As napari takes them: each kind of layer has its own data and keywords.
LayerOptions = dict[str, Any]
LayerData = tuple[Any, LayerOptions, str]


def prepare_viewer(viewer: Viewer) -> None:
    keep_responsive_while_torch_loads()
    workarounds.slice_off_the_main_thread()
    viewer.canvas.overlays.scale_bar.visible = True
    viewer.canvas.overlays.scale_bar.box = True
    if hasattr(viewer, "window"):
        workarounds.MainThreadOnly.install(viewer)
        workarounds.LazyLayerControls.install(viewer)
        workarounds.Backdrops.install(viewer, BACKDROP_KEY)
        clip_overlays(viewer, GRID_KEY)


def placement(slide: Slide) -> LayerOptions:
    return {"units": ("um" if slide.mpp else "pixel",) * 2, "scale": (slide.mpp or 1.0,) * 2}


def layer_options(slide: Slide) -> LayerOptions:
    return placement(slide) | {
        "name": slide.name,
        "rgb": True,
        "multiscale": True,
        "contrast_limits": (0, 255),
        "interpolation2d": "linear",
        "cache": False,
        "metadata": {SLIDE_KEY: slide, BACKDROP_KEY: True},
    }


def slide_layer_data(slide: Slide) -> LayerData:
    return slide.to_dask()[: slide.overview_index + 1], layer_options(slide), "image"


def open_for_viewing(path: Path, mpp: float | None = None) -> Slide:
    """Also reads the overview, which napari would otherwise wait for on the main thread."""
    slide = open_slide(path, mpp)
    slide.thumbnail()
    return slide


def add_slide(viewer: Viewer, slide: Slide) -> Image:
    prepare_viewer(viewer)
    data, options, _ = slide_layer_data(slide)
    layer = viewer.add_image(data, **options)
    viewer.fit_to_view(layers=[layer])
    return layer


def slide_of(layer: Layer) -> Slide | None:
    slide: Slide | None = layer.metadata.get(SLIDE_KEY)
    return slide


def grid_placement(grid: PatchGrid, slide_layer: Image | None = None) -> LayerOptions:
    """On the slide's layer, whatever its scale now is, or else at the grid's own µm/px. A slide's
    pixel centres are at whole multiples of its scale, hence the half pixel."""
    scale, origin, units = np.full(2, grid.mpp), np.zeros(2), ("um", "um")
    if slide_layer is not None:
        scale, origin, units = slide_layer.scale, slide_layer.translate, slide_layer.units
    first_centre = grid.centres(np.zeros((1, 2), np.intp))[0]
    translate = (first_centre - 0.5) * scale + origin
    return {"scale": tuple(grid.stride * scale), "translate": tuple(translate), "units": units}


def assign(layer: Layer, values: Mapping[str, object]) -> None:
    for name, value in values.items():
        setattr(layer, name, value)


def match_units(viewer: Viewer, slide_layer: Image) -> None:
    """One hidden map in microns, over a slide in pixels, makes napari warn and drop all units."""
    for layer in viewer.layers:
        is_ours = any(str(key).startswith("stainshift.") for key in layer.metadata)
        if is_ours and layer.units != slide_layer.units:
            layer.units = slide_layer.units


def show_in(layer: Image, slide: Slide, in_profile_colours: bool) -> None:
    """In place of the layer's slide. The profile changes only what is drawn."""
    source = InProfileColours(slide) if in_profile_colours and slide.icc_profile else slide
    levels = [level_array(source, index) for index in range(slide.overview_index + 1)]
    layer.metadata[SLIDE_KEY] = slide
    workarounds.replace_pyramid(layer, levels, placement(slide) | {"name": slide.name})


def to_pixels(layer: Image, world: Iterable[ArrayLike]) -> NDArray[np.float64]:
    """(y, x) world points as (x, y) in level-0 pixels. In napari, an index is a centre."""
    return np.array([layer.world_to_data(point) for point in world])[:, ::-1] + 0.5


def view_box(viewer: Viewer, layer: Image) -> Box:
    corners = to_pixels(layer, workarounds.visible_corners(viewer))
    (x, y), (right, bottom) = np.floor(corners.min(axis=0)), np.ceil(corners.max(axis=0))
    return Box(int(x), int(y), int(right - x), int(bottom - y))


def look_at(viewer: Viewer, layer: Image, box: Box) -> None:
    corners = np.array([[box.y, box.x], [box.bottom, box.right]]) - 0.5
    start, end = (np.array(layer.data_to_world(corner)) for corner in corners)
    viewer.scene.camera.center = tuple((start + end) / 2)
    pane = np.array(viewer.canvas.viewbox_size(viewer.layers))
    viewer.scene.camera.zoom = float((pane / abs(end - start)).min())


def camera_on(viewer: Viewer, layer: Image) -> tuple[float, float, float]:
    """The middle of the view as level-0 x and y, and the screen pixels that one of them takes."""
    x, y = to_pixels(layer, [viewer.scene.camera.center[-2:]])[0].tolist()
    return x, y, float(viewer.scene.camera.zoom * layer.scale[0])


def point_camera(viewer: Viewer, layer: Image, x: float, y: float, zoom: float) -> None:
    viewer.scene.camera.center = layer.data_to_world((y - 0.5, x - 0.5))
    viewer.scene.camera.zoom = zoom / layer.scale[0]
