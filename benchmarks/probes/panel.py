"""panel.py FOLDER SLIDE ...: each step of a day's work, in one new window of 1366 x 768."""

import json
import sys
from pathlib import Path

import napari
import shapely
from stalls import measure, wait

from stainshift.gui.handover import open_panel

folder, *slides = map(Path, sys.argv[1:])
viewer = napari.Viewer()
viewer.window.resize(1366, 768)
wait(lambda: True, 500)
steps = {"Open the panel": measure(lambda: open_panel(viewer))}
panel = open_panel(viewer)
current, heatmap, compare, paint = panel.current, *[*panel.steps.values()][:3]


def is_shown():
    return not current.tasks.is_busy and all(each.loaded for each in viewer.layers if each.visible)


def idle(*bars):
    def is_done():
        assert not any(bar.note.is_error for bar in bars), [bar.note.text() for bar in bars]
        return not any(bar.is_busy for bar in bars) and is_shown()

    return is_done


def worst(results):
    results = list(results)
    return {key: max(each[key] for each in results) for key in results[0]}


def switches(is_new=False):
    results = []
    for path in [*slides[1:], slides[0]]:
        if is_new:
            current._open_slide.cache_clear()
        results.append(measure(lambda path=path: current.open(path), idle(current.tasks)))
    return worst(results)


def add_outlines():
    from stainshift.data.annotations.outlines import Outline

    x, y, _ = current.camera
    rings = (shapely.Point(x + 9 * n, y).buffer(300, quad_segs=250) for n in range(100))
    current.outlines.replace([Outline("tumour", ring) for ring in rings])


current.workspace.add(slides)
slides = [entry.path for entry in panel.slides.model.entries]
steps["Open the first slide"] = measure(lambda: current.open(slides[0]), idle(current.tasks))
wait(lambda: len(panel.slides.model.icons) == len(slides))
wait(lambda: True, 1500)
steps["Switch to the next slide, after a look of 1.5 s"] = worst(
    measure(lambda: panel.slides.step(1), idle(current.tasks), linger=1.5) for _ in slides[1:]
)
steps["Switch to a slide that is not read ahead"] = switches(is_new=True)
steps["Change the magnification"] = worst(
    measure(each.click, is_shown) for each in panel.magnification.buttons.values()
)
steps["Show 100 outlines of 1,000 points"] = measure(add_outlines)
current.outlines.replace([])
current.set_resolution(current.slide.mpp or 0.5)
panel.magnification.zoom_to(5)
heatmap.area.setCurrentText("Current view")
assert "torch" not in sys.modules
steps["Score, loading torch"] = measure(heatmap.run, idle(heatmap.tasks))
steps["Score again"] = measure(heatmap.run, idle(heatmap.tasks))
steps["Switch back, with a map"] = switches()
steps["Change the tab"] = worst(measure(lambda n=n: panel.show_tab(n)) for n in panel.steps)
panel.show_tab("Compare stains")
steps["Compare stains"] = measure(compare.toggle, idle(compare.tasks))
strength = compare.controls.sliders["strength"]
steps["Move a slider"] = measure(lambda: setattr(strength, "value", 0.5), idle(compare.tasks))
steps["Close the panes"] = measure(compare.toggle, is_shown)
panel.show_tab("Paint")
steps["Start painting"] = measure(paint.start, lambda: paint.live or idle(paint.reading)())
paint.reading.cancel()
wait(idle(paint.reading))
panel.show_tab("Heatmap")
steps["Two slides"] = measure(panel.beside.button.click, idle(panel.beside.tasks))
steps["One slide again"] = measure(panel.beside.button.click, is_shown)
count = len(slides) + len(list(folder.iterdir()))
steps[f"List {count - len(slides):,} slides"] = measure(
    lambda: panel.opening.open([folder]), lambda: len(panel.slides.model.entries) == count, linger=2
)
viewer.close()
print(json.dumps(steps))
