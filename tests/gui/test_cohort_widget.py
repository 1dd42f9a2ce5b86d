import shutil

from qtpy.QtCore import Qt
from support import write_tiff

from stainshift.gui.cohort.table import RESULT, SLIDE
from stainshift.gui.data_picker import DataPicker
from stainshift.gui.handover import open_widget
from stainshift.samples.cohort import sample_slide


def column(table, number):
    return [line.texts[number] for line in table.lines]


def test_a_row_opens_its_slide_with_its_map_and_takes_its_own_resolution(
    viewer, tmp_path, qtbot, finish, labs
):
    (tmp_path / "in").mkdir()
    for lab in ("lab-a", "lab-c"):
        shutil.copy(sample_slide(lab), tmp_path / "in" / f"={lab}.tiff")
    write_tiff(tmp_path / "in" / "no-scale.tiff", labs["lab-a"], mpp=None)
    widget = open_widget(viewer, "Cohort")
    table, current = widget.table, widget.current
    widget.offer(tmp_path / "in", "demo-one-lab")
    finish(widget.tasks), finish(widget.models.tasks)
    assert column(table, RESULT) == ["Not run"] * 3

    def run(outcome):
        qtbot.mouseClick(widget.run_button, Qt.MouseButton.LeftButton)
        finish(widget.tasks)
        qtbot.waitUntil(lambda: not widget.jobs.record.is_active, timeout=180_000)
        qtbot.waitUntil(lambda: outcome in widget.summary.text(), timeout=10_000)

    def click(row):
        open_widget(viewer, "Cohort")
        spot = table.visualRect(table.model().index(row, 0)).center()
        qtbot.mouseClick(table.viewport(), Qt.MouseButton.LeftButton, pos=spot)
        finish(current.tasks)

    run("2 of 3 done, 1 failed")
    assert column(table, SLIDE) == ["=lab-c", "=lab-a", "no-scale"]
    assert column(table, RESULT)[1].startswith("high-grade")
    assert len(current.workspace.entries) == 3
    table.sortByColumn(SLIDE, Qt.SortOrder.AscendingOrder)
    click(0)
    (heatmap,) = current.entry.maps.values()
    assert heatmap.provenance["slide"] == current.slide.path.name == "=lab-a.tiff"

    click(2)
    assert widget.note.is_error and "no-scale" in widget.note.text() and not current.entry.maps
    widget.resolution.setValue(1.25)
    run("3 of 3 done")
    assert [float(line.row["mpp"]) for line in table.lines] == [1, 1, 1.25]

    folder = widget.output.path
    widget.data.choose(None)  # The list now holds each slide's resolution, which changes nothing.
    widget.output.choose(folder)
    run("3 of 3 done")


def test_encoders_are_compared_and_tiles_are_cut_as_jobs(viewer, qtbot, finish):
    widget = open_widget(viewer, "Cohort")
    panel = widget.encoders
    assert not panel.run_button.isEnabled() and not panel.report_button.isEnabled()
    widget.offer(sample_slide("lab-a").parent.parent / "cohort.csv", "demo")
    finish(widget.tasks), finish(widget.models.tasks)
    panel.form.controls["encoders"].value = "demo; demo-one-lab"
    panel.form.controls["patches"].value = 60
    tiles = widget.tiles
    tiles.form.picker("data", DataPicker).choose(sample_slide("lab-a"))
    tiles.form.controls["limit"].value = "3"
    tiles.run_button.click(), panel.run_button.click()
    qtbot.waitUntil(lambda: not tiles.jobs.record.is_active, timeout=180_000)
    assert len((tiles.jobs.record.out / "tiles.csv").read_text("utf-8").splitlines()) == 4
    qtbot.waitUntil(lambda: not panel.jobs.record.is_active, timeout=180_000)
    assert panel.report_button.isEnabled(), panel.jobs.record.error
    assert ">demo-one-lab</td><td>HistAuGAN</td>" in panel.jobs.record.out.read_text("utf-8")
