"""The newcomer's path, in which each step hands its result to the next."""

import shutil

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog, QTabBar

from stainshift.gui import slide_layers
from stainshift.gui.handover import open_widget
from stainshift.gui.launch import start_demo
from stainshift.samples.cohort import sample_slide


def test_from_the_demo_to_the_cohort_without_a_file_dialog(viewer, qtbot, finish, monkeypatch):
    for name in ("getOpenFileName", "getExistingDirectory", "getSaveFileName"):
        monkeypatch.setattr(QFileDialog, name, None)

    def press(button):
        assert button.isVisible() and button.isEnabled()
        qtbot.mouseClick(button, Qt.MouseButton.LeftButton)

    compare = start_demo(viewer)
    qtbot.waitUntil(lambda: bool(compare.predictions.overlays), timeout=120_000)
    finish(compare.predictions.tasks)
    assert len(compare.predictions.overlays) == 4

    press(compare.adapt_button)
    adapt = open_widget(viewer, "Adapt")
    assert adapt.models.chosen == "demo-one-lab" and adapt.target.path.name == "lab-b.csv"
    adapt.form.controls["steps"].value = "20"
    press(adapt.adapt_button)
    qtbot.waitUntil(lambda: not adapt.jobs.record.is_active, timeout=240_000)
    assert "Hints, not accuracy" in adapt.outcome.note.text(), adapt.jobs.note.text()

    press((panes := adapt.outcome.before_after).button)
    finish(panes.tasks)
    assert list(panes.heatmaps) == ["before", "after", "truth"]
    adapt.outcome.labelled.choose(adapt.target.path)
    adapt.outcome.evaluate()
    finish(adapt.outcome.tasks)
    assert "too few patients" in adapt.outcome.tasks.note.text()

    press(adapt.outcome.audit_button)
    review = open_widget(viewer, "Review")
    finish(review.new.model.tasks), finish(review.new.against.tasks)
    review.new.audit.controls["patches"].value = 10
    press(review.new.make_button)
    finish(review.new.tasks)
    review.rate("simulated")
    for _ in range(10):
        review.rating.choose(0)
    review.rating.close()
    review.write_report()
    finish(review.tasks)
    assert "this cohort" in review.tasks.note.text() or "not yet" in review.tasks.note.text()

    press(review.cohort_button)
    cohort = open_widget(viewer, "Cohort")
    finish(cohort.models.tasks), finish(cohort.tasks)
    assert cohort.models.chosen == adapt.outcome.adapted and len(cohort.table.lines) == 3

    open_widget(viewer, "Heatmap"), open_widget(viewer, "Train")
    (tabs,) = (t for t in cohort.window().findChildren(QTabBar) if t.isVisible() and t.count() == 6)
    qtbot.waitUntil(lambda: tabs.sizeHint().width() <= tabs.width())


def test_a_new_window_finds_a_running_job_and_can_cancel_it(viewer, qtbot, tmp_path, finish):
    slide = shutil.copy(sample_slide("lab-b"), tmp_path)
    train = open_widget(viewer, "Train")
    train.slides.open(tmp_path / slide)
    finish(train.slides.tasks)
    for name, left in (("glands", 300), ("rest", 1100)):
        train.new_class.setText(name)
        train.draw()
        viewer.layers[name].add_rectangles([[[300, left], [1200, left + 700]]])
    train.keep_outlines()
    assert not slide_layers.shown_shapes(viewer)
    quick = {"arch": "test_resnet", "pretrained": False, "batch_size": "4", "augment": "none"}
    for name, value in (quick | {"steps": "1000000", "patch_size": "64"}).items():
        train.form.controls[name].value = value
    train.train_button.click()

    qtbot.addWidget(again := type(train)(viewer))
    jobs = again.jobs
    qtbot.waitUntil(lambda: bool(jobs.curves.curves) or not jobs.record.is_active, timeout=120_000)
    assert jobs.record.is_active and jobs.command.text().startswith("stainshift train")
    jobs.cancel_button.click()
    qtbot.waitUntil(lambda: jobs.record.state == "cancelled", timeout=60_000)
    assert not jobs.resume_button.isHidden()
