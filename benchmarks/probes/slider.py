"""slider.py SLIDE: from a slider's move until all four panes have their new pixels, undrawn."""

import json
import statistics
import sys
import time

import napari
from qtpy.QtWidgets import QApplication

from stainshift.gui import slide_layers
from stainshift.gui.handover import open_widget
from stainshift.slides.geometry import Box


def wait(is_ready):
    QApplication.processEvents()
    while not is_ready():
        time.sleep(0.0005)
        QApplication.processEvents()


def is_loaded():
    shown = (layer for layer in viewer.layers if layer.visible)
    return not widget.tasks.is_busy and all(layer.loaded for layer in shown)


viewer = napari.Viewer()
widget = open_widget(viewer, "Compare stains")
(layer,) = viewer.open(sys.argv[1], plugin="napari-stainshift")
canvas = viewer.window._qt_viewer.canvas.native
canvas.setFixedSize(1920, 1080)
widget.toggle()
wait(lambda: not widget.tasks.is_busy)
medians = []
# One screen pixel covers 1, 1.4, 1.9 and 12 slide pixels; 1.4 is the worst case.
for height in (540, 760, 1030, 6500):
    slide_layers.look_at(viewer, layer, Box(6000, 6000, height, height))
    viewer.window._qt_window.setUpdatesEnabled(True)
    for _ in range(3):
        viewer.screenshot(flash=False)
        wait(is_loaded)
    viewer.window._qt_window.setUpdatesEnabled(False)
    seconds = []
    for step in range(1, 22):
        start = time.perf_counter()
        widget.controls.sliders["position"].value = step / 25
        wait(is_loaded)
        seconds.append(time.perf_counter() - start)
    medians.append(statistics.median(seconds))
viewer.close()
print(json.dumps(medians))
