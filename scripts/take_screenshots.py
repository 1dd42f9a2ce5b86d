"""Walk through the widgets on the sample data, and save the manual's pictures.

python scripts/take_screenshots.py [FOLDER WIDTH HEIGHT THEME]
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import napari
from PIL import Image
from qtpy.QtWidgets import QApplication, QLabel

from stainshift.core.user_folders import results_folder
from stainshift.gui.handover import open_widget
from stainshift.gui.launch import start_demo
from stainshift.samples.cohort import sample_slide, sample_tables

IMAGES = Path(__file__).parent.parent / "docs" / "images"


def wait(is_ready):
    settled = time.monotonic() + 1
    while not is_ready() or time.monotonic() < settled:
        QApplication.processEvents()
        time.sleep(0.01)


def walk(viewer, save):
    heatmap = open_widget(viewer, "Heatmap")
    heatmap.slides.open(sample_slide("lab-a"))
    wait(lambda: not heatmap.slides.tasks.is_busy)
    heatmap.stride.setCurrentIndex(1)
    heatmap.run()
    wait(lambda: not heatmap.tasks.is_busy)
    save("heatmap")

    compare = start_demo(viewer)
    wait(lambda: compare.predictions.overlays and not compare.predictions.tasks.is_busy)
    save("compare")

    compare.adapt_button.click()
    adapt = open_widget(viewer, "Adapt")
    adapt.adapt()
    wait(lambda: adapt.jobs.record.done > 70 or not adapt.jobs.record.is_active)
    save("adapting")
    wait(lambda: not adapt.jobs.record.is_active)
    adapt.outcome.before_after.toggle()
    wait(lambda: not adapt.outcome.before_after.tasks.is_busy)
    save("adapt")

    adapt.outcome.run_cohort()

    cohort = open_widget(viewer, "Cohort")
    cohort.offer(sample_tables()["all labs"], "demo-one-lab")
    wait(lambda: not cohort.tasks.is_busy)
    cohort.run()
    wait(lambda: "9 of 9" in cohort.summary.text())
    cohort.open_slide(cohort.table.topLevelItem(0).row)
    wait(lambda: not cohort.tasks.is_busy)
    save("cohort")


def main(folder=IMAGES, width=1366, height=768, theme="dark"):
    viewer = napari.Viewer(title="StainShift")
    viewer.theme = theme
    viewer.window.resize(int(width), int(height))

    def save(name):
        for label in QApplication.allWidgets():
            if isinstance(label, QLabel) and (scratch := str(results_folder())) in label.text():
                label.setText(label.text().replace(scratch, "Documents/StainShift"))
        viewer.screenshot(flash=False)
        wait(lambda: all(layer.loaded for layer in viewer.layers if layer.visible))
        picture = Image.fromarray(viewer.screenshot(canvas_only=False, flash=False)[..., :3])
        picture.save(Path(folder, f"{name}.jpg"), quality=80)

    walk(viewer, save)
    viewer.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["STAINSHIFT_HOME"] = home
        main(*sys.argv[1:])
