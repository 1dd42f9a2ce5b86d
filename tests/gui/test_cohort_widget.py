import shutil

from qtpy.QtCore import Qt

from stainshift.gui.cohort.table import RESULT, SLIDE, STATUS
from stainshift.gui.handover import open_widget
from stainshift.gui.heatmap.overlay import Look, add_heatmap, heatmap_of
from stainshift.samples.cohort import sample_slide


def column(table, number):
    return [table.topLevelItem(row).text(number) for row in range(table.topLevelItemCount())]


def test_a_cohort_runs_as_a_job_and_a_click_opens_a_slide_with_its_heatmap(
    viewer, tmp_path, qtbot, finish
):
    (tmp_path / "in").mkdir()
    for lab in ("lab-a", "lab-c"):
        shutil.copy(sample_slide(lab), tmp_path / "in" / f"={lab}.tiff")
    (tmp_path / "in" / "broken.svs").write_text("no")
    widget = open_widget(viewer, "Cohort")
    table = widget.table
    widget.offer(tmp_path / "in", "demo-one-lab")
    finish(widget.tasks), finish(widget.models.tasks)
    assert column(table, STATUS) == ["Not run"] * 3

    qtbot.mouseClick(widget.run_button, Qt.MouseButton.LeftButton)
    qtbot.waitUntil(lambda: "2 of 3 done, 1 failed" in widget.summary.text(), timeout=180_000)
    assert column(table, SLIDE) == ["=lab-c", "=lab-a", "broken"]
    assert column(table, RESULT)[1].startswith("high-grade")
    finish(widget.thumbnails)
    assert not table.topLevelItem(0).icon(SLIDE).isNull()

    def click(row):
        place = table.visualItemRect(table.topLevelItem(row)).center()
        qtbot.mouseClick(table.viewport(), Qt.MouseButton.LeftButton, pos=place)
        finish(widget.tasks)

    click(0)
    assert "Unlike" in widget.tasks.note.text()
    table.sortByColumn(SLIDE, Qt.SortOrder.AscendingOrder)
    click(0)
    assert len(viewer.layers) == 2 and all(layer.visible for layer in viewer.layers)
    assert heatmap_of(viewer.layers[1]).provenance["slide"] == "=lab-a.tiff"
    earlier = add_heatmap(viewer, heatmap_of(viewer.layers[1]), Look(None), viewer.layers[0])
    open_widget(viewer, "Heatmap")
    click(0)
    assert not earlier.visible
    click(2)
    assert widget.tasks.note.is_error and "broken.svs" in widget.tasks.note.text()
    assert not any(layer.visible for layer in viewer.layers)
    assert not widget.data.warning.text()
    widget.data.resolution.setValue(0.5)
    assert "record none" in widget.data.warning.text()


def test_encoders_are_compared_as_a_job(viewer, qtbot, finish):
    widget = open_widget(viewer, "Cohort")
    panel = widget.encoders
    assert not panel.run_button.isEnabled() and not panel.report_button.isEnabled()
    widget.offer(sample_slide("lab-a").parent.parent / "cohort.csv", "demo")
    finish(widget.tasks), finish(widget.models.tasks)
    panel.form.controls["encoders"].value = "demo; demo-one-lab"
    panel.form.controls["patches"].value = 60
    panel.run_button.click()
    qtbot.waitUntil(lambda: not panel.jobs.record.is_active, timeout=180_000)
    assert panel.report_button.isEnabled(), panel.jobs.record.error
    assert ">demo-one-lab</td><td>HistAuGAN</td>" in panel.jobs.record.out.read_text("utf-8")
