from typing import Annotated

import pytest
from qtpy.QtCore import QPoint, QPointF, Qt
from qtpy.QtGui import QWheelEvent
from qtpy.QtWidgets import QApplication, QLabel

from stainshift import StainShiftError
from stainshift.core.options import Option
from stainshift.gui.handover import open_widget
from stainshift.gui.spec_form import SpecForm
from stainshift.gui.tasks import explain
from stainshift.jobs.catalogue import spec_type
from stainshift.jobs.spec import HeatmapSpec
from stainshift.samples.cohort import sample_slide, sample_tables
from stainshift.training.spec import TrainSpec


class Longer(TrainSpec):
    warm_up: Annotated[int, Option("Warm-up", "Steps at a rising rate.", minimum=0)] = 0


def test_a_new_field_appears_in_the_folded_part(qtbot):
    form = SpecForm(Longer)
    control = form.controls["warm_up"]
    assert form.more.isAncestorOf(control.native) and control.tooltip == "Steps at a rising rate."
    assert "Warm-up" in [label.text() for label in form.more.findChildren(QLabel)]
    control.value = 7
    assert form.spec(data="tiles").warm_up == 7


@pytest.mark.parametrize("name", ["train", "train-gan", "heatmap", "adapt"])
def test_an_untouched_form_gives_the_defaults(qtbot, name):
    kind = spec_type(name)
    needed = {n: "given" for n, field in kind.options().items() if field.is_required}
    assert SpecForm(kind).spec(**needed) == kind.of(**needed)


def test_typed_text_takes_the_shape_of_its_field(qtbot):
    train, heatmap = SpecForm(TrainSpec), SpecForm(HeatmapSpec)
    for name, text in {"groups": "low grade=6, 7; high=8", "share": "0,25", "steps": " 9"}.items():
        train.controls[name].value = text
    spec = train.spec(data="tiles")
    assert spec.groups == {"low grade": ["6", "7"], "high": ["8"]}
    assert (spec.share, spec.steps) == (0.25, 9)
    heatmap.controls["region"].value = "1, 2 3 4"
    assert heatmap.spec(data="slides").region == (1, 2, 3, 4)
    train.controls["batch_size"].value = "1"
    with pytest.raises(StainShiftError) as raised:
        train.spec(data="tiles")
    assert explain(raised.value) == "“Batch size” must be at least 2, not 1."


def test_in_a_window_the_options_fit_the_dock_and_ignore_the_wheel(viewer, qtbot):
    cohort = open_widget(viewer, "Cohort")
    cohort.data.choose(sample_tables()["all labs"])
    cohort.more.header.click()
    QApplication.processEvents()
    assert cohort.widget().width() <= cohort.viewport().width()

    stride, keys = cohort.form.controls["stride"], Qt.KeyboardModifier.NoModifier
    turn = QPointF(5, 5), QPointF(5, 5), QPoint(), QPoint(0, 120), Qt.MouseButton.NoButton
    QApplication.sendEvent(stride.native, QWheelEvent(*turn, keys, Qt.NoScrollPhase, False))
    assert stride.value == 1

    cohort.form.controls["trust"].value = True
    cohort.models.select("demo-one-lab")
    assert not cohort.form.spec().trust

    cohort.form.controls["workers"].value = "none"
    cohort.run_button.click()
    assert "“Workers” cannot be 'none'" in cohort.jobs.problem.text() and not cohort.jobs.record


def test_the_heatmap_widgets_folded_options_reach_the_result(viewer, finish):
    widget = open_widget(viewer, "Heatmap")
    widget.current.open(sample_slide("lab-b"))
    finish(widget.current.tasks)
    widget.form.controls["normalise"].value = "reinhard"
    widget.form.controls["reference"].value = "centre-0; centre-1"
    widget.run_button.click()
    finish(widget.tasks)
    used = widget.display.heatmap.provenance["normalise"]
    assert used["method"] == "reinhard" and len(used["references"]) == 2
