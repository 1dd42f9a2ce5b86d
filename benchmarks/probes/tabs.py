"""tabs.py TABLE SLIDE FEATURE ...: from the press of a button to the result, in one window."""

import json
import sys
from pathlib import Path

import napari
from own_cost import cost_of
from stalls import wait

import stainshift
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
    earlier = jobs and jobs.job

    def is_done():
        return is_idle() and (not jobs or (jobs.job != earlier and not jobs.record.is_active))

    cost = cost_of(lambda: (button.click(), wait(is_done, 50)))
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


def train(kind=0, encoder=None):
    (tab := panel.show_tab("Train")).data.choose(table)
    tab.kind.setCurrentIndex(kind)
    tab.encoders.choose(encoder or "")
    tab.form.controls["steps"].value = "" if encoder else STEPS
    return pressed(tab.train_button, tab.jobs)


def adapt():
    (tab := panel.show_tab("Adapt")).models.choose(MODEL)
    tab.target.choose(table)
    tab.form.controls["steps"].value = STEPS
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
    "compare": compare,
    "train": train,
    "train --encoder": lambda: train(encoder=MODEL),
    "train-gan": lambda: train(kind=1),
    "adapt": adapt,
    "review new": lambda: study(0),
    "review audit": lambda: study(1),
}
panel.current.open(slide)
wait(is_idle, 50)
costs = {name: FEATURES[name]() for name in sys.argv[3:] if name in FEATURES}
viewer.close()
print(json.dumps(costs))
