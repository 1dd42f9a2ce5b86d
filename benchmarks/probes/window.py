"""window.py SMALL HUGE MEDIUM MODEL: first picture, worst stall while panning, and heatmap rate."""

import json
import sys
import time
from pathlib import Path

import napari
import numpy as np
from stalls import wait

import stainshift
from stainshift.gui.handover import open_widget
from stainshift.slides.geometry import Box

small, huge, medium, model = map(Path, sys.argv[1:])
viewer = napari.Viewer()
viewer.window.resize(1920, 1080)
widget = open_widget(viewer, "Heatmap")


def first_picture(path):
    start = time.perf_counter()
    (layer,) = viewer.open(path, plugin="napari-stainshift")
    viewer.fit_to_view(layers=[layer])
    wait(lambda: layer.loaded)
    assert viewer.screenshot(flash=False)[..., :3].std() > 10
    return time.perf_counter() - start


wait(lambda: True, 500)
results = {"first_small": first_picture(small), "first_huge": first_picture(huge), "stall": 0}
for step in range(20):
    widget.current.look_at(Box(4700 * step, 4100 * step, 1000, 1000))
    until = time.perf_counter() + 0.3
    results["stall"] = max(results["stall"], wait(lambda until=until: time.perf_counter() > until))

first_picture(medium)
widget.models.choose(model)
wait(lambda: not widget.models.tasks.is_busy)
widget.run()
results["loading_stall"] = wait(lambda: widget.tasks.bar.value() > 32)
marks = []
results["scoring_stall"] = wait(lambda: not widget.tasks.is_busy, 20)
for _ in range(2):  # Whole runs, from loading the model on, in seconds and CPU-seconds.
    marks.append((time.perf_counter(), time.process_time()))
    widget.run()
    wait(lambda: not widget.tasks.is_busy, 20)
    marks.append((time.perf_counter(), time.process_time()))
    stainshift.heatmap(medium, model)
marks.append((time.perf_counter(), time.process_time()))
in_widget, in_python = np.diff(marks, axis=0).reshape(2, 2, 2).sum(axis=0)
results["of_python"], results["of_python_cpu"] = in_python / in_widget
viewer.close()
print(json.dumps(results))
