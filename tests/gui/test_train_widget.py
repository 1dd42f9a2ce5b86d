import shapely

from stainshift.data.annotations.outlines import Outline
from stainshift.gui.handover import open_widget
from stainshift.samples.cohort import sample_slide


def test_outlines_are_counted_before_a_run_and_tested_after_it(viewer, qtbot, finish):
    train = open_widget(viewer, "Train")
    current = train.current
    assert not train.train_button.isEnabled() and "Outline two classes" in train.hint.text()

    def outline(lab, *names):
        current.open(sample_slide(lab))
        finish(current.tasks)
        areas = shapely.box(300, 300, 1000, 1200), shapely.box(1100, 300, 1800, 1200)
        current.workspace.set_outlines(current.entry, map(Outline, names, areas))
        qtbot.waitUntil(lambda: train.counts.counts is not None, timeout=60_000)

    outline("lab-a", "glands")
    assert "two classes" in train.hint.text()
    outline("lab-b", "glands", "rest")
    outline("lab-c", "glands", "rest")
    counts = train.counts.counts
    assert min(counts.values()) >= 32 and str(counts["rest"]) in train.counts.key.text()
    quick = {"arch": "test_resnet", "pretrained": False, "augment": "none", "steps": "6"}
    for name, value in quick.items():
        train.form.controls[name].value = value
    train.train_button.click()
    finish(train.tasks)
    qtbot.waitUntil(lambda: not train.jobs.record.is_active, timeout=240_000)
    assert train.outcome.note.text().startswith("On 1 held-out slide: "), train.jobs.note.text()
    assert "glands" in train.outcome.table.text() and train.outcome.mistakes.isVisible()
