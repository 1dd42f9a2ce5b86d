import numpy as np
import pytest
from qtpy.QtCore import QEvent, QPointF, Qt
from qtpy.QtGui import QMouseEvent
from qtpy.QtWidgets import QAbstractButton, QApplication, QComboBox, QListWidget
from support import PINK, PURPLE, filled, write_tiff

import stainshift
from stainshift.gui.data_picker import DataPicker
from stainshift.gui.handover import open_widget
from stainshift.gui.paint.widget import PaintWidget

LEFT, NONE = Qt.MouseButton.LeftButton, Qt.MouseButton.NoButton


@pytest.fixture
def slides(tmp_path):
    """Each has five rows of patches: three purple columns, then five pink."""
    side = round(stainshift.load_encoder("demo").shape.microns)
    (tmp_path / "slides").mkdir()
    for name, grain in (("a", 20), ("b", 22)):
        rgb = filled(5 * side, 8 * side, PINK, grain)
        rgb[:, : 3 * side] = filled(5 * side, 3 * side, PURPLE, grain)
        write_tiff(tmp_path / f"slides/{name}.tiff", rgb)
    return tmp_path / "slides"


@pytest.fixture
def settle(qtbot):
    def wait(widget):
        parts = widget.current, widget.patches, widget.patches.gallery
        bars = widget.reading, widget.fitting, widget.saving, *(part.tasks for part in parts)
        qtbot.wait(20)
        qtbot.waitUntil(lambda: not any(bar.is_busy for bar in bars), timeout=120_000)
        assert [bar.note.text() for bar in bars if bar.note.is_error] == []

    return wait


@pytest.fixture
def paint(viewer, slides, settle):
    widget = open_widget(viewer, "Paint")
    widget.current.open(slides / "a.tiff"), settle(widget)
    widget.paintings.encoders.choose("demo")
    widget.start_button.click(), settle(widget)
    return widget


@pytest.fixture
def drag(viewer, paint, settle, qtbot):
    """With the real mouse, through the centres of these rows and columns."""
    canvas, camera = viewer.window._qt_viewer.canvas.native, viewer.scene.camera

    def send(kind, cell, button, buttons):
        offset = np.subtract(paint.canvas.map.data_to_world(cell), camera.center[-2:]) * camera.zoom
        at = QPointF(offset[1] + canvas.width() / 2, offset[0] + canvas.height() / 2)
        event = QMouseEvent(kind, at, at, button, buttons, Qt.KeyboardModifier.NoModifier)
        QApplication.sendEvent(canvas, event), qtbot.wait(30)

    def through(*cells, meanwhile=lambda: None):
        send(QEvent.Type.MouseButtonPress, cells[0], LEFT, LEFT)
        meanwhile()
        for cell in cells[1:]:
            send(QEvent.Type.MouseMove, cell, NONE, LEFT)
        send(QEvent.Type.MouseButtonRelease, cells[-1], LEFT, NONE), settle(paint)

    return through


def test_strokes_make_a_map_survive_the_window_and_become_a_model(
    viewer, paint, drag, settle, finish
):
    controls = paint.controls
    drag((0, 0), (2, 0))
    assert np.isnan(paint.canvas.map.data).all() and not paint.save_button.isEnabled()
    controls.classes.setCurrentRow(1)
    controls.tools["Outline"].click()
    drag((0, 5), (0, 7), (2, 7), (2, 5))
    painted = paint.canvas.strokes.data.copy()
    assert (painted[:3, 0] == 1).all() and (painted[:3, 5:] == 2).all() and painted.sum() == 21
    assert (paint.canvas.map.data == [0] * 3 + [1] * 5).all()
    assert "second place" in paint.note.text() and paint.patches.gallery.count()
    assert paint.verticalScrollBar().maximum() == 0
    kinds = QAbstractButton, QComboBox, QListWidget
    owners = controls, paint.paintings, paint.patches
    parts = [x for owner in owners for kind in kinds for x in owner.findChildren(kind)]
    assert [x for x in parts if x.isVisible() and not x.toolTip()] == []

    controls.tools["Erase"].click()
    drag((1, 6))
    assert paint.canvas.strokes.data.sum() == 19
    controls.undo_button.click(), settle(paint)
    assert (paint.canvas.strokes.data == painted).all()
    controls.classes.item(0).setText("other")
    assert paint.saving.note.is_error and controls.classes.item(0).text() == "tumour"
    controls.classes.item(0).setText("dark")

    viewer.layers.clear()
    paint.hide()
    viewer.window.add_dock_widget(again := PaintWidget(viewer))
    again.show(), again.on_enter()
    assert again.start_button.text() == "Go on painting"
    again.start_button.click(), settle(again)
    assert (again.canvas.strokes.data == painted).all()
    again.save_button.click(), settle(again)
    finish((heatmap := open_widget(viewer, "Heatmap")).models.tasks)
    assert heatmap.models.config.class_names == ["dark", "other"]


def test_a_similar_patch_leads_to_its_place_on_another_slide(viewer, paint, drag, settle, slides):
    stainshift.features(slides / "b.tiff", "demo")
    paint.cohort.form.picker("data", DataPicker).choose(slides)
    assert paint.cohort._spec().encoder == "demo"
    paint.controls.tools["Similar"].click()
    paint.patches.among.choose(slides)
    drag((2, 1))
    gallery = paint.patches.gallery
    assert not paint.canvas.strokes.data.any() and gallery.count() == 24
    row = [gallery.item(n).text() for n in range(24)].index("b")
    picture = gallery.item(row).icon().pixmap(8).toImage().pixelColor(4, 4)
    assert np.allclose(picture.getRgb()[:3], PURPLE, atol=15)
    gallery.setCurrentRow(row), settle(paint)
    view = paint.current.view
    assert paint.live.features.slide.name == "b" and gallery.count() == 24
    assert view.x + view.width / 2 < 3 * paint.live.grid.patch and paint.canvas.marker.visible


def test_train_offers_only_the_options_that_apply_to_an_encoder(viewer, slides):
    train = open_widget(viewer, "Train")
    train.data.choose(slides)
    train.classifier.controls["steps"].value = "5"
    train.encoders.choose("demo")
    assert (train.spec().encoder, train.spec().steps) == ("demo", None)
    assert not train.classifier.controls["recipe"].native.isVisible()


def test_a_stroke_stays_on_its_slide_and_the_brush_outlasts_an_outline(paint, slides, drag, settle):
    def turn_to(name):
        paint.current.open(slides / f"{name}.tiff"), settle(paint)

    drag((1, 1), (1, 2), (3, 2), meanwhile=lambda: turn_to("b"))
    assert not paint.canvas.strokes.data.any()
    turn_to("a")
    assert np.argwhere(paint.canvas.strokes.data).tolist() == [[1, 1]]
    paint.current.draw()
    paint.current.outlines.use(None)
    drag((3, 1))
    assert paint.canvas.strokes.data[3, 1]
