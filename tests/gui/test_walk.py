"""A day's path through the panel, in which each step hands its result to the next."""

import re

from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QAbstractButton,
    QAbstractSpinBox,
    QComboBox,
    QFileDialog,
    QLabel,
    QLineEdit,
    QSlider,
    QToolButton,
    QWidget,
)

from stainshift.samples.cohort import SHIFTED_MODEL, sample_slide

JARGON = re.compile(
    r"\b(stride|ensemble|bfloat16|steps|loss|siamese|jackknife|recipe|waver)", re.IGNORECASE
)
CONTROLS = QAbstractButton, QComboBox, QAbstractSpinBox, QSlider, QLineEdit


def text_of(part):
    if isinstance(part, QComboBox):
        return part.currentText()
    return part.text() if isinstance(part, QLabel | QAbstractButton) else ""


def without_tooltips(panel):
    """Parts of a control, such as a spin box's field, show that control's."""
    controls = [part for part in panel.findChildren(QWidget) if isinstance(part, CONTROLS)]
    return [
        f"{type(part).__name__} {text_of(part)!r} in {type(part.parentWidget()).__name__}"
        for part in controls
        if not (part.toolTip() or part.parentWidget().toolTip() or type(part) is QToolButton)
        and not isinstance(part.parentWidget(), CONTROLS)
        and not part.inherits("QTableCornerButton")
    ]


def test_each_tab_fits_a_small_screen_in_plain_words_with_tooltips(viewer, panel, finish, qtbot):
    viewer.window.resize(1366, 700)
    panel.current.open(sample_slide("lab-b"))
    finish(panel.current.tasks)
    assert without_tooltips(panel) == []
    for name, step in panel.steps.items():
        panel.show_tab(name)
        qtbot.wait(50)
        shown = [text_of(part) for part in panel.findChildren(QWidget) if part.isVisible()]
        assert [text for text in shown if JARGON.search(text)] == [], name
        assert not step.verticalScrollBar().isVisible(), name
        assert step.widget().minimumSizeHint().width() <= step.viewport().width(), name
    assert panel.tabs.tabBar().sizeHint().width() <= panel.tabs.width()
    assert viewer.window._qt_viewer.canvas.native.width() > 700
    assert viewer.window._qt_window.height() == 700


def test_from_a_folder_to_the_report_without_a_file_dialog(
    viewer, panel, qtbot, finish, drag, monkeypatch
):
    for name in ("getOpenFileName", "getExistingDirectory", "getSaveFileName"):
        monkeypatch.setattr(QFileDialog, name, None)

    def press(button):
        qtbot.waitUntil(lambda: button.isVisible() and button.isEnabled(), timeout=60_000)
        qtbot.mouseClick(button, Qt.MouseButton.LeftButton)

    current = panel.current
    heatmap, compare, paint, _, adapt, review, cohort = panel.steps.values()
    panel.opening.open([sample_slide("lab-b").parent])
    finish(panel.opening.tasks), finish(current.tasks)
    first, second, _ = panel.slides.model.entries

    heatmap.models.select(SHIFTED_MODEL)
    press(heatmap.run_button)
    finish(heatmap.tasks)
    assert first.status == "done" and first.shift > 1 and not second.status

    press(heatmap.compare_button)
    qtbot.waitUntil(lambda: bool(compare.session and compare.session.panes.shown), timeout=120_000)
    press(panel.header.next_button)
    qtbot.waitUntil(
        lambda: bool(compare.session and compare.session.comparison.slide.path == second.path),
        timeout=120_000,
    )

    panel.show_tab("Paint")
    assert not viewer.canvas.grid.enabled
    paint.paintings.encoders.choose("demo")
    press(paint.start_button)
    finish(paint.reading)
    qtbot.waitUntil(lambda: paint.canvas.strokes in viewer.layers)
    drag((-60, 0), (0, 0), (60, 0))
    assert paint.canvas.strokes.data.any()

    panel.show_tab("Compare stains")
    press(compare.adapt_button)
    assert adapt.models.chosen == SHIFTED_MODEL and adapt.target.path.name == "lab-b.csv"
    adapt.form.controls["steps"].value = "20"
    press(adapt.adapt_button)
    qtbot.waitUntil(lambda: not adapt.jobs.record.is_active, timeout=240_000)
    assert "accuracy is not known yet" in adapt.outcome.note.text(), adapt.jobs.note.text()
    press((panes := adapt.outcome.before_after).button)
    finish(panes.tasks)
    assert list(panes.heatmaps) == ["before", "after", "truth"]
    adapt.outcome.labelled.choose(adapt.target.path)
    adapt.outcome.evaluate()
    finish(adapt.outcome.tasks)
    assert "%" in adapt.outcome.accuracy.note.text()

    press(adapt.outcome.audit_button)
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
    assert review.report.is_file() and review.answer.text()

    press(review.cohort_button)
    finish(cohort.models.tasks), finish(cohort.tasks)
    assert cohort.isVisible() and len(cohort.table.lines) == 3

    panel.show_tab("Heatmap")
    press(panel.header.previous_button)
    finish(current.tasks)
    qtbot.waitUntil(lambda: [x.name for x in viewer.layers if x.visible] == [first.name, "Map"])
    assert len(viewer.layers) <= 4 and without_tooltips(panel) == []


def test_a_new_window_finds_a_running_job_and_can_cancel_it(viewer, panel, qtbot, finish):
    train = panel.show_tab("Train")
    train.data.choose(sample_slide("lab-b").parent.with_suffix(".csv"))
    quick = {"arch": "test_resnet", "pretrained": False, "batch_size": "4", "augment": "none"}
    for name, value in (quick | {"steps": "1000000", "patch_size": "64"}).items():
        train.form.controls[name].value = value
    qtbot.waitUntil(train.train_button.isEnabled, timeout=60_000)
    train.train_button.click()
    finish(train.tasks)

    qtbot.addWidget(again := type(train)(viewer))
    jobs = again.jobs
    qtbot.waitUntil(lambda: bool(jobs.curves.curves) or not jobs.record.is_active, timeout=120_000)
    assert jobs.record.is_active and jobs.command.text().startswith("stainshift train")
    jobs.cancel_button.click()
    qtbot.waitUntil(lambda: jobs.record.state == "cancelled", timeout=60_000)
    assert not jobs.resume_button.isHidden()
