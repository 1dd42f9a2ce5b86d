"""tabs.py TABLE SLIDE FEATURE ...: from the press of a button to the result, in one window."""

import json
import os
import sys
import tempfile
from pathlib import Path

import napari
from own_cost import cost_of
from qtpy.QtWidgets import QPushButton
from stalls import wait

import stainshift
from stainshift.gui.data_picker import DataPicker
from stainshift.gui.handover import open_panel
from stainshift.gui.tasks import TaskBar

MODEL, STEPS = "colon-tissue", "20"
table, slide = map(Path, sys.argv[1:3])
viewer = napari.Viewer()
viewer.window.resize(1366, 768)
panel = open_panel(viewer)
model = stainshift.load_classifier(MODEL)


def is_idle():
    bars = panel.findChildren(TaskBar)
    assert not (errors := [bar.note.text() for bar in bars if bar.note.is_error]), errors
    return not any(bar.is_busy for bar in bars)


def pressed(button, jobs=None):
    wait(is_idle, 50)
    assert button.isEnabled(), button.text()
    return done(button.click, jobs)


def done(action, jobs=None):
    wait(is_idle, 50)
    earlier = jobs and jobs.job

    def is_done():
        return is_idle() and (not jobs or (jobs.job != earlier and not jobs.record.is_active))

    cost = cost_of(lambda: (action(), wait(is_done, 50)))
    assert not jobs or jobs.record.state == "done", jobs.record
    return cost


def one_heatmap():
    (tab := panel.show_tab("Heatmap")).models.choose(MODEL)
    return pressed(tab.run_button)


def cohort():
    (tab := panel.show_tab("Cohort")).offer(table, MODEL)
    return pressed(tab.run_button, tab.jobs)


def compare():
    cost = pressed((tab := panel.show_tab("Compare stains")).start_button)
    tab.leave()
    return cost


def gallery():
    return pressed(panel.show_tab("Compare stains").controls.gan.gallery_button)


def job_form(part):
    part.form.picker("data", DataPicker).choose(table)
    return pressed(part.run_button, part.jobs)


def features():
    (tab := panel.show_tab("Paint")).paintings.encoders.choose(MODEL)
    return job_form(tab.cohort)


def similar():
    """With the reading of the slide, as in the command."""
    tab = panel.show_tab("Paint")
    wait(is_idle, 50)

    def search():
        tab.start_button.click()
        wait(is_idle, 20)
        tab.controls.tools["Similar"].click()
        tab.canvas.clicked.emit(900, 900)

    cost = done(search)
    assert tab.patches.gallery.count()
    return cost


def encoders():
    (tab := panel.show_tab("Cohort")).offer(table.with_stem(f"{table.stem}-labs"), MODEL)
    tab.encoders.form.controls["encoders"].value = MODEL
    return pressed(tab.encoders.run_button, tab.encoders.jobs)


def train(kind=0, encoder=None):
    (tab := panel.show_tab("Train")).data.choose(table)
    tab.kind.setCurrentIndex(kind)
    tab.encoders.choose(encoder or "")
    tab.form.controls["steps"].value = "" if encoder else STEPS
    return pressed(tab.train_button, tab.jobs)


def adapt_tab():
    (tab := panel.show_tab("Adapt")).models.choose(MODEL)
    tab.target.choose(table)
    return tab


def adapted():
    """The tab tests and exports only a model that it has adapted."""
    (tab := adapt_tab()).form.controls["method"].value = "batch-norm"
    pressed(tab.adapt_button, tab.jobs)
    tab.form.controls["method"].value = "auto"
    return tab.outcome


def evaluate():
    (outcome := adapted()).labelled.choose(table)
    return pressed(outcome.evaluate_button)


def export():
    return pressed(next(b for b in adapted().findChildren(QPushButton) if b.text() == "Export"))


def label():
    part = adapt_tab().labelling
    cost = done(lambda: part.label("A rater"))
    part.rating.close()
    return cost


def adapt():
    (tab := adapt_tab()).form.controls["steps"].value = STEPS
    return pressed(tab.adapt_button, tab.jobs)


def study(kind):
    (new := panel.show_tab("Review").new).data.choose(table)
    new.kind.setCurrentIndex(kind)
    for name, box in new.methods.items():
        box.setChecked(name == "spcn")
    new.model.choose(MODEL)
    new.against.choose(model.folder)
    return pressed(new.make_button)


FEATURES = {
    "heatmap, one slide": one_heatmap,
    "heatmap": cohort,
    "features": features,
    "patches": lambda: job_form(panel.show_tab("Cohort").tiles),
    "similar": similar,
    "compare": compare,
    "gallery": gallery,
    "shift --encoder": encoders,
    "train": train,
    "train --encoder": lambda: train(encoder=MODEL),
    "train-gan": lambda: train(kind=1),
    "adapt": adapt,
    "review new": lambda: study(0),
    "review audit": lambda: study(1),
    "evaluate --against": evaluate,
    "export": export,
    "review label": label,
}
opening, home = done(lambda: panel.current.open(slide)), os.environ["STAINSHIFT_HOME"]
costs = {"info": opening} if "info" in sys.argv[3:] else {}
for name in filter(FEATURES.get, sys.argv[3:]):
    os.environ["STAINSHIFT_HOME"] = tempfile.mkdtemp(dir=home)  # No task finds another's features.
    costs[name] = FEATURES[name]()
viewer.close()
print(json.dumps(costs))
