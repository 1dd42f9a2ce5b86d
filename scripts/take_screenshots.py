"""Walk through the panel on the sample data, and save the manual's pictures.

python scripts/take_screenshots.py [FOLDER WIDTH HEIGHT THEME]
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import napari
import shapely
from qtpy.QtWidgets import QApplication, QLabel

from stainshift.core.user_folders import results_folder
from stainshift.data.annotations import annotations_beside, read_annotations
from stainshift.data.annotations.outlines import Outline
from stainshift.gui.handover import open_panel
from stainshift.gui.launch import start_demo
from stainshift.heatmaps.palette import first_malignant
from stainshift.samples.cohort import SHIFTED_MODEL, sample_slide, sample_tables

IMAGES = Path(__file__).parent.parent / "docs" / "images"


def wait(is_ready):
    settled = time.monotonic() + 1
    while not is_ready() or time.monotonic() < settled:
        QApplication.processEvents()
        time.sleep(0.01)


def finish(*bars):
    wait(lambda: not any(bar.is_busy for bar in bars))
    assert not any(bar.note.is_error for bar in bars), [bar.note.text() for bar in bars]


def truth(panel):
    slide = panel.current.slide
    return read_annotations(annotations_beside(slide.path), slide)


def score(panel, save):
    heatmap, current = panel.show_tab("Heatmap"), panel.current
    panel.opening.open([sample_tables()["all labs"]])
    finish(panel.opening.tasks, current.tasks)
    heatmap.stride.setCurrentIndex(1)
    for lab in ("lab-b", "lab-a"):
        current.open(sample_slide(lab))
        finish(current.tasks)
        heatmap.run()
        finish(heatmap.tasks, panel.slides.thumbnails)
    save("heatmap")

    name = first_malignant(list(areas := truth(panel)))
    current.outlines.replace([Outline(name, part) for part in shapely.get_parts(areas[name])])
    panel.beside.button.click()
    finish(panel.beside.tasks)
    save("panel")
    current.outlines.replace([])


def paint(panel, save):
    """A short stroke in the middle of each large area."""
    tab = panel.show_tab("Paint")
    panel.current.fit()
    tab.start()
    finish(tab.reading)
    areas = truth(panel)
    malignant = areas.pop(first_malignant(list(areas)))
    for label, area in enumerate((malignant, shapely.union_all(list(areas.values()))), 1):
        inside = shapely.get_parts(area.buffer(-60))
        for part in sorted(inside, key=lambda part: -part.area)[:3]:
            cell = tab.live.grid.cell_at(*part.representative_point().coords[0])
            tab.canvas.strokes.paint(cell, label)
            finish(tab.fitting)
    save("paint")


def compare_and_adapt(viewer, panel, save):
    compare = start_demo(viewer)
    wait(lambda: compare.predictions.overlays and not compare.predictions.tasks.is_busy)
    save("compare")

    compare.adapt_button.click()
    adapt = panel.show_tab("Adapt")
    panel.header.list_button.setChecked(True)
    wait(lambda: True)
    panel.current.fit()
    adapt.adapt()
    wait(lambda: adapt.jobs.record.done > 70 or not adapt.jobs.record.is_active)
    save("adapting")
    wait(lambda: not adapt.jobs.record.is_active)
    adapt.outcome.before_after.toggle()
    finish(adapt.outcome.before_after.tasks)
    save("adapt")


def review(panel, save):
    tab = panel.show_tab("Review")
    tab.new.data.choose(sample_tables()["lab B"])
    wait(tab.new.make_button.isEnabled)
    tab.new.make_button.click()
    finish(tab.new.tasks)
    tab.rate("A. Pathologist")
    tab.rating.showNormal()
    tab.rating.resize(panel.window().size())
    save("review", tab.rating)
    tab.rating.close()


def cohort(panel, save):
    tab = panel.show_tab("Cohort")
    panel.current.fit()
    tab.offer(sample_tables()["all labs"], SHIFTED_MODEL)
    finish(tab.tasks, tab.models.tasks)
    tab.run()
    wait(lambda: "9 of 9" in tab.summary.text())
    save("cohort")


def main(folder=IMAGES, width=1366, height=768, theme="dark"):
    viewer = napari.Viewer(title="StainShift")
    viewer.theme = theme
    viewer.window.resize(int(width), int(height))

    def save(name, window=None):
        for label in QApplication.allWidgets():
            if isinstance(label, QLabel) and (scratch := str(results_folder())) in label.text():
                label.setText(label.text().replace(scratch, "Documents/StainShift"))
        viewer.screenshot(flash=False)
        wait(lambda: all(layer.loaded for layer in viewer.layers if layer.visible))
        assert (window or panel.window()).grab().save(f"{folder}/{name}.jpg", quality=80)

    panel = open_panel(viewer)
    score(panel, save)
    paint(panel, save)
    compare_and_adapt(viewer, panel, save)
    review(panel, save)
    cohort(panel, save)
    viewer.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["STAINSHIFT_HOME"] = home
        main(*sys.argv[1:])
