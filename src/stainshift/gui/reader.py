"""What napari calls for File > Open and for a dropped file."""

from collections.abc import Callable
from pathlib import Path

import napari
import numpy as np
from napari.qt.threading import create_worker
from napari.utils.notifications import show_info

from stainshift.core.identity import file_of, is_dicom
from stainshift.gui import workarounds
from stainshift.gui.handover import open_panel
from stainshift.gui.slide_layers import (
    SAVED_MAP_KEY,
    SLIDE_KEY,
    LayerData,
    prepare_viewer,
    slide_layer_data,
)
from stainshift.slides.formats import (
    SUFFIXES,
    dicom_files,
    is_saved_heatmap,
    is_zarr,
    list_scenes,
    open_slide,
)
from stainshift.slides.levels import KeptLevel, ReducedLevel
from stainshift.slides.pixels import RGB, Pixels
from stainshift.slides.slide import Slide

# Reading a coarsest stored level larger than this would freeze the window.
_QUICK_PIXELS = 25_000_000


def get_reader(path: str | list[str]) -> Callable[[str | list[str]], list[LayerData]] | None:
    is_local = "://" not in str(path)  # napari also passes on URLs.
    if is_local and all(map(_is_ours, _as_paths(path))):
        return read_layers
    return _open_in_panel if is_local and all(map(_is_for_panel, _as_paths(path))) else None


def read_layers(path: str | list[str]) -> list[LayerData]:
    viewer = napari.current_viewer()
    if viewer is not None:
        prepare_viewer(viewer)
    return [_read(scene, viewer) for each in _as_paths(path) for scene in list_scenes(each)]


def _open_in_panel(path: str | list[str]) -> list[LayerData]:
    open_panel(napari.current_viewer()).opening.open(_as_paths(path))
    return [(None,)]  # type: ignore[list-item]  # napari's way of saying that there is no layer


def _is_for_panel(path: Path) -> bool:
    if napari.current_viewer() is None or not path.is_file():
        return False
    from stainshift.data.annotations.files import may_hold_annotations

    return path.suffix == ".stainshift" or may_hold_annotations(path)


def _as_paths(path: str | list[str]) -> list[Path]:
    return [Path(each) for each in (path if isinstance(path, list) else [path])]


def _is_ours(path: Path) -> bool:
    if not path.is_dir():
        return file_of(path).suffix.lower() in SUFFIXES or is_dicom(path)
    if is_zarr(path):
        from stainshift.slides.formats.ome_zarr import is_image

        return is_saved_heatmap(path) or is_image(path)
    return bool(dicom_files(path))


def _read(path: Path, viewer: napari.Viewer | None) -> LayerData:
    if is_saved_heatmap(path):
        from stainshift.gui.heatmap.overlay import heatmap_layer_data
        from stainshift.heatmaps.store import load_heatmap

        values, options, kind = heatmap_layer_data(heatmap := load_heatmap(path))
        options["metadata"][SAVED_MAP_KEY] = heatmap
        return values, options, kind
    return slide_layer(open_slide(path), viewer)


def slide_layer(slide: Slide, viewer: napari.Viewer | None) -> LayerData:
    """At once, even where the overview has yet to be built."""
    levels, options, kind = slide_layer_data(slide)
    stored = [each for each in slide.levels if not isinstance(each, KeptLevel | ReducedLevel)][-1]
    if viewer is not None and stored.width * stored.height > _QUICK_PIXELS:
        levels.append(_stand_in(slide, viewer))
    return levels, options, kind


def _stand_in(slide: Slide, viewer: napari.Viewer) -> RGB:
    """napari reads the coarsest level at once, so it gets a blank one that fills in later."""
    top = slide.pyramid[slide.overview_index]
    blank = np.full((-(-top.height // 2), -(-top.width // 2), 3), 225, np.uint8)

    def fill(overview: RGB) -> None:
        blank[:] = Pixels(overview).reduced(2).rgb
        for layer in viewer.layers:
            if SLIDE_KEY in layer.metadata and layer.data[-1] is blank:
                workarounds.refresh_pixels(layer)

    show_info(f"{slide.name} has no overview of its own. Building one takes a moment.")
    create_worker(slide.thumbnail, _connect={"returned": fill})
    return blank
