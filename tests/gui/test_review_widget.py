import json
import re
import shutil

import numpy as np
import pytest
import shapely
from qtpy.QtCore import QEvent, QPoint, Qt
from qtpy.QtGui import QKeyEvent
from qtpy.QtWidgets import QApplication, QFileDialog, QInputDialog, QWidget
from support import write_tiff

import stainshift
from stainshift.data.annotations.outlines import Outline
from stainshift.gui.parts import Note
from stainshift.gui.review.widget import ReviewWidget
from stainshift.gui.review.window import open_study
from stainshift.review.answers import ANSWERS, CANNOT_TELL, OTHER, SKIPPED, merged
from stainshift.review.damage import damaged
from stainshift.samples.cohort import sample_slide
from stainshift.slides.geometry import Box
from stainshift.stains.restainer import Restainer

Key = Qt.Key


@pytest.fixture
def study(tmp_path, labs):
    """Of 10 cases."""
    slide = write_tiff(tmp_path / "slide-alpha.tiff", labs["lab-a"])
    places = tmp_path / "study", tmp_path / "key.json"
    return stainshift.new_review(slide, *places, "reinhard", tiles=3, side=64, seed=0)


@pytest.fixture
def press(qtbot):
    """Keys go where a keyboard's would: to whatever has the focus."""

    def send(*keys, modifier=Qt.KeyboardModifier.NoModifier):
        for key in keys:
            qtbot.keyClick(QApplication.focusWidget(), key, modifier)

    return send


@pytest.fixture
def ready(qtbot):
    def wait(window):
        qtbot.waitUntil(lambda: QApplication.focusWidget() is window)
        return window

    yield wait
    while window := QApplication.activeModalWidget():
        window.close()


@pytest.fixture
def window(study, ready):
    return ready(open_study(study, "Simulated", None))


@pytest.fixture
def widget(viewer):
    viewer.window.add_dock_widget(widget := ReviewWidget(viewer))
    return widget


def saved(study, field="choice"):
    return {case: getattr(each, field) for case, each in merged([study])["Simulated"].items()}


def middles(window):
    """What is painted in each pane, away from its labels."""
    shown = window.pictures.grab().toImage()
    corners = [pane.center().toPoint() - QPoint(90, 90) for pane in window.pictures.panes()]
    return [shown.copy(corner.x(), corner.y(), 180, 180) for corner in corners]


def test_grade_skip_go_back_and_resume(study, window, press, ready):
    press("1", "s", "3", Key.Key_Left)
    assert window.case == 2 and window.buttons[2].isChecked()
    press("2", Key.Key_Right, "1")
    assert saved(study) == {0: 0, 1: SKIPPED, 2: 1, 4: 0}
    window.close()
    window = ready(open_study(study, "simulated", None))
    assert (window.case, window.bar.value()) == (3, 3)
    press(*"111111")
    assert window.case == 1 and "Only skipped cases" in window.note.text()
    press("3")
    assert "All done" in window.note.text() and SKIPPED not in saved(study).values()


def test_flicker_swaps_the_pictures_and_zoom_moves_both(tmp_path, window, press):
    roles = [pair["role"] for pair in json.loads((tmp_path / "key.json").read_text())["pairs"]]
    press(*[Key.Key_Right] * (case := roles.index("test")))
    left, right = middles(window)
    press(" ")
    assert left != right and middles(window) == [right, left]
    press(" ", "+", "+")
    zoomed = middles(window)
    press(Key.Key_Right, modifier=Qt.KeyboardModifier.ShiftModifier)
    assert all(a != b != c for a, b, c in zip((left, right), zoomed, middles(window), strict=True))
    assert window.case == case
    press(*"---")
    assert middles(window) == [left, right]


def test_typing_a_comment_never_grades(study, window, press, qtbot):
    press("c", *"3 cells, 1 mitosis?", Key.Key_Backspace, Key.Key_Left, Key.Key_Right)
    qtbot.addWidget(elsewhere := QWidget(window, Qt.WindowType.Window))
    for active in (elsewhere, window):
        active.show()
        active.activateWindow()
        qtbot.waitUntil(lambda active=active: QApplication.activeWindow() is active)
    press(*" or 2", Key.Key_Return)
    assert (saved(study), saved(study, "comment")) == ({0: None}, {0: "3 cells, 1 mitosis or 2"})
    press("2", "c", *"unfinished")
    window.close()
    assert (saved(study), saved(study, "comment")[1]) == ({0: 1, 1: None}, "unfinished")


def test_a_held_key_answers_one_case_only(study, window):
    for pressed, released in ((100, 700), (700, 740), (740, 760), (900, 950)):
        for kind, when in ((QEvent.Type.KeyPress, pressed), (QEvent.Type.KeyRelease, released)):
            event = QKeyEvent(kind, Key.Key_1, Qt.KeyboardModifier.NoModifier, "1")
            event.setTimestamp(when)
            QApplication.sendEvent(window, event)
    assert saved(study) == {0: 0, 1: 0}


def test_washed_out_nuclei_are_asked_about_before_the_grade(study, window, press):
    press(*"aba21s")
    assert saved(study, "washed_out") == {0: "B", 1: "", 2: None}
    press(*[Key.Key_Left] * 3)
    assert [each.isChecked() for each in window.washed_out.values()] == [False, True]


def test_marking_a_spot(study, window, press, qtbot):
    bare, pane = middles(window), window.pictures.panes()[1]
    press("m")
    assert saved(study, "x") == {0: 0.5}
    assert all(a != b for a, b in zip(bare, middles(window), strict=True))
    press(Key.Key_Delete)
    assert saved(study, "x") == {0: None} and middles(window) == bare
    window.pictures.zoom_by(2)
    spot = pane.center().toPoint() + QPoint(int(pane.width() / 4), 0)
    qtbot.mouseClick(window.pictures, Qt.MouseButton.LeftButton, pos=spot)
    press("1", Key.Key_Left)
    assert window.pictures.mark.toTuple() == pytest.approx((0.625, 0.5), abs=0.01)


def test_a_missing_picture_or_a_failed_save_is_never_taken_for_an_answer(study, window, press):
    study.pictures(1)[1].unlink()
    press("1", "1")
    assert window.note.is_error and saved(study) == {0: 0}
    press("s")
    (study.folder / ANSWERS).write_text("Not a database. " * 20)
    press("1")
    assert window.case == 2 and "not saved" in window.note.text()
    assert not window.buttons[0].isChecked()


def test_a_study_of_a_drawn_area_is_made_rated_and_reported(
    viewer, widget, finish, press, ready, monkeypatch, tmp_path
):
    new = widget.new
    widget.current.open(sample_slide("lab-b"))
    finish(widget.current.tasks)
    widget.new_box.header.setChecked(True)
    new.similarity.controls["tiles"].value = 1
    new.similarity.controls["side"].value = 256
    new.methods["histaugan"].click()
    new.drawn.click()
    new.make_button.click()
    assert "Nothing is drawn" in new.tasks.note.text()
    outline = Outline("here", shapely.box(600, 600, 800, 800))
    widget.current.workspace.set_outlines(widget.current.entry, [outline])
    new.make_button.click()
    finish(new.tasks)
    with open(widget.key.text()) as key:
        assert {tuple(pair["box"]) for pair in json.load(key)["pairs"]} == {(512, 512, 256, 256)}
    assert widget.verticalScrollBar().maximum() == 0

    copy = shutil.copytree(widget.study, tmp_path / "copy")
    stainshift.RatingSession(copy, "Simulated B").record(0, choice=0)
    monkeypatch.setattr(QInputDialog, "getItem", lambda *_: ("Simulated A", True))
    widget.rate_button.click()
    window = ready(widget.rating)
    shown = [p for each in (window, widget) for p in each.findChildren(QWidget) if p.isVisible()]
    words = " ".join([window.windowTitle(), *(p.text() for p in shown if hasattr(p, "text"))])
    assert "Moderate" in words and not re.search("(?i)macenko|histaugan|synthetic|json", words)
    press(Key.Key_Delete, *"2" * 6)
    window.close()

    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(copy))
    widget._browse_copy()
    widget.write_report()
    finish(widget.tasks)
    assert "Simulated A and Simulated B" in widget.report.read_text(encoding="utf-8")
    assert re.search(r"Macenko: 1 of 1 pairs usable.*\n.*35 of 40", widget.answer.text())


def test_an_audit_of_images_with_no_resolution(widget, finish, press, ready, tmp_path, labs):
    new, slide = widget.new, write_tiff(tmp_path / "a.tiff", labs["lab-c"], mpp=None)
    widget.offer_audit(
        slide, sample_slide("lab-c").parents[1] / "models/demo-one-lab", "demo", None
    )
    for picker in (new.model, new.against):
        finish(picker.tasks)
    new.audit.controls["patches"].value = 10
    new.make_button.click()
    finish(new.tasks)
    assert "“Resolution”" in new.tasks.note.text() and new.data.resolution.isVisible()
    new.data.resolution.setValue(1)
    new.make_button.click()
    finish(new.tasks)
    widget.rate("Simulated")
    window = ready(widget.rating)
    shown = [note.text() for note in window.findChildren(Note)]
    assert window.pictures.overview and window.session.study.about.definitions["stroma"] in shown
    press(*"30x")
    assert saved(window.session.study) == {0: 2, 1: CANNOT_TELL, 2: OTHER}
    window.close()
    widget.write_report()
    finish(widget.tasks)
    assert "demo-one-lab is better than demo is not yet known" in widget.answer.text()


def test_a_folder_that_is_no_study_is_explained(widget, tmp_path, monkeypatch):
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path))
    widget._browse_study()
    assert widget.note.is_error and "is not a study" in widget.note.text()


class SpoilsTheRightHalf(Restainer):
    def __call__(self, rgb):
        result, side = np.array(rgb), min(rgb.shape[0], rgb.shape[1] // 2)
        result[:side, -side:] = damaged(result[:side, -side:], np.random.default_rng(0))
        return result


def test_the_compare_widget_shows_where_structure_changed(viewer, finish, qtbot, picture):
    from stainshift.gui.compare.widget import CompareWidget

    viewer.window.add_dock_widget(compare := CompareWidget(viewer))
    compare.current.open(sample_slide("lab-b"))
    finish(compare.current.tasks)
    compare.start_button.click()
    finish(compare.tasks)
    compare.current.look_at(Box(800, 600, 400, 400))
    session, structure = compare.session, compare.structure
    session.show_network({"spcn": SpoilsTheRightHalf()})

    def green():
        shown = picture()
        return int((shown[..., 1] > shown[..., ::2].max(axis=2) + 15).sum())

    before = green()
    structure.tick.click()
    qtbot.waitUntil(lambda: bool(structure.overlays), timeout=60_000)
    assert green() > before + 2000
    assert "changes in green" in session.captions["spcn"][1]
    assert "no change" in session.captions["macenko"][1]
    overlay, view = structure.overlays["spcn"], session.view
    across = np.array([overlay.grid.box(*cell).x for cell in np.argwhere(overlay.values > 0)])
    assert view.x + 0.45 * view.width < across.min() < across.max() < view.right + 16
    structure.tick.click()
    assert green() == before and not session.captions["spcn"][1]
