"""Opening napari from the command line."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

import napari
from PIL import Image
from qtpy.QtWidgets import QApplication

from stainshift.compare.panes import ORIGINAL
from stainshift.core.errors import StainShiftError
from stainshift.core.output import atomic_output, require_free
from stainshift.gui.compare.demo import show_demo
from stainshift.gui.compare.widget import CompareWidget
from stainshift.gui.handover import open_panel, open_widget
from stainshift.gui.slide_layers import add_slide, open_for_viewing
from stainshift.gui.tasks import TaskBar
from stainshift.gui.workspace.files import SUFFIX
from stainshift.gui.workspace.listing import OUTLINE_SUFFIXES, TABLE_SUFFIXES
from stainshift.samples.cohort import sample_slide
from stainshift.slides.formats import list_scenes, open_slide
from stainshift.slides.slide import require_valid_mpp


def view_slides(paths: Sequence[Path], mpp: float | None) -> None:
    require_valid_mpp("the slides", mpp)
    for path in paths:  # A slide that is named, and broken, fails before any window opens.
        is_list = path.suffix.lower() in (*TABLE_SUFFIXES, *OUTLINE_SUFFIXES, SUFFIX)
        if not (path.is_dir() or (is_list and path.exists())):
            open_slide(list_scenes(path)[0])
    open_panel(_new_window()).opening.open(paths, mpp)
    napari.run()


def _new_window() -> napari.Viewer:
    viewer, screen = napari.Viewer(title="StainShift"), QApplication.primaryScreen().availableSize()
    viewer.window.resize(min(1920, screen.width()), min(1080, screen.height()))
    return viewer


def start_demo(viewer: napari.Viewer) -> CompareWidget:
    """A model of one lab on another lab's slide, with its heatmap under four stains."""
    compare = open_widget(viewer, "Compare stains")
    open_panel(viewer).hide_lists()
    QApplication.processEvents()
    add_slide(viewer, open_for_viewing(sample_slide("lab-b")))
    show_demo(compare)
    return compare


def run_demo(out: Path | None, overwrite: bool) -> None:
    """With `out`, the window closes once a heatmap and a screenshot are saved there."""
    if out:
        require_free(out / "screenshot.png", overwrite)
    compare = start_demo(viewer := _new_window())
    if out is None:
        napari.run()
        return
    try:
        _wait_for(compare.tasks)
        tasks = compare.predictions.tasks
        _process_events_until(lambda: bool(compare.predictions.heatmaps) or tasks.note.is_error)
        _wait_for(tasks)
        from stainshift.heatmaps.exports import export_heatmap

        heatmap = compare.predictions.heatmaps[ORIGINAL]
        export_heatmap(heatmap, out, compare.current.slide, overwrite=overwrite)
        _save_screenshot(viewer, out / "screenshot.png", overwrite)
    finally:
        viewer.close()


def _process_events_until(is_ready: Callable[[], bool]) -> None:
    QApplication.processEvents()
    while not is_ready():
        time.sleep(0.01)
        QApplication.processEvents()


def _wait_for(tasks: TaskBar) -> None:
    _process_events_until(lambda: not tasks.is_busy)
    if tasks.note.is_error:
        raise StainShiftError(tasks.note.text())


def _save_screenshot(viewer: napari.Viewer, path: Path, overwrite: bool) -> None:
    viewer.screenshot(flash=False)  # Drawing is what makes napari ask for the right level.
    _process_events_until(lambda: all(layer.loaded for layer in viewer.layers if layer.visible))
    with atomic_output(path, overwrite) as draft:
        Image.fromarray(viewer.screenshot(canvas_only=False, flash=False)[..., :3]).save(draft)
