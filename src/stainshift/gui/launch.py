"""Opening napari from the command line."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import napari
from PIL import Image
from qtpy.QtWidgets import QApplication

from stainshift.core.errors import StainShiftError
from stainshift.core.output import atomic_output, require_free
from stainshift.gui.handover import PLUGIN
from stainshift.gui.slide_layers import add_slide, open_for_viewing
from stainshift.samples.cohort import sample_slide
from stainshift.slides.formats import is_saved_heatmap


def _window(paths: Sequence[Path], mpp: float | None) -> tuple[Any, Any]:
    slides = [open_for_viewing(path, mpp) for path in paths if not is_saved_heatmap(path)]
    viewer = napari.Viewer(title="StainShift")
    _, widget = viewer.window.add_plugin_dock_widget(PLUGIN, "Heatmap")
    QApplication.processEvents()
    for slide in slides:
        add_slide(viewer, slide)
    for path in filter(is_saved_heatmap, paths):
        viewer.open(path, plugin=PLUGIN)
    return viewer, widget


def view_slides(paths: Sequence[Path], mpp: float | None) -> None:
    _window(paths, mpp)
    napari.run()


def run_demo(out: Path | None, overwrite: bool) -> None:
    """With `out`, the window closes once the results and a screenshot are saved there."""
    viewer, widget = _window([sample_slide("lab-a")], None)
    widget.stride.setCurrentIndex(widget.stride.findData(0.5))
    widget.run()
    if out is None:
        napari.run()
        return
    from stainshift.classify.exports import export_heatmap
    from stainshift.gui.heatmap.overlay import HEATMAP_KEY

    try:
        require_free(out / "screenshot.png", overwrite)
        viewer.window.resize(1400, 900)
        _wait_for(widget.tasks)
        viewer.fit_to_view()
        heatmap = widget.display.layer.metadata[HEATMAP_KEY]
        export_heatmap(heatmap, out, widget.slides.slide, overwrite=overwrite)
        _save_screenshot(viewer, out / "screenshot.png", overwrite)
    finally:
        viewer.close()


def _process_events_until(is_ready: Callable[[], bool]) -> None:
    QApplication.processEvents()
    while not is_ready():
        time.sleep(0.01)
        QApplication.processEvents()


def _wait_for(tasks: Any) -> None:
    _process_events_until(lambda: not tasks.is_busy)
    if tasks.note.is_error:
        raise StainShiftError(tasks.note.text())


def _save_screenshot(viewer: Any, path: Path, overwrite: bool) -> None:
    viewer.screenshot(flash=False)  # Drawing is what makes napari ask for the right level.
    _process_events_until(lambda: all(layer.loaded for layer in viewer.layers if layer.visible))
    with atomic_output(path, overwrite) as draft:
        Image.fromarray(viewer.screenshot(canvas_only=False, flash=False)[..., :3]).save(draft)
