import json
import threading

import numpy as np
import pytest
from PIL import Image
from qtpy.QtCore import QPoint, QPointF, Qt
from qtpy.QtGui import QWheelEvent
from qtpy.QtWidgets import QApplication, QFileDialog
from support import (
    PINK,
    REAL,
    darkness_model,
    filled,
    needs_real_data,
    write_script_model,
    write_tiff,
)

import stainshift
from stainshift.gui import slide_layers
from stainshift.gui.heatmap import display
from stainshift.gui.heatmap.overlay import heatmap_of
from stainshift.heatmaps.heatmap import PENDING
from stainshift.slides.geometry import Box


@pytest.fixture
def widget(viewer):
    from stainshift.gui.heatmap.widget import HeatmapWidget

    widget = HeatmapWidget(viewer)
    viewer.window.add_dock_widget(widget)
    return widget


@pytest.fixture
def start(widget, spotted, finish, qtbot):
    """Opens the spotted slide; the returned function presses Run with a model."""
    widget.slides.open(spotted)
    finish(widget.slides.tasks)

    def press_run(model=None):
        widget.models.loader = lambda: lambda: model or darkness_model()
        qtbot.mouseClick(widget.run_button, Qt.MouseButton.LeftButton)

    return press_run


def show_class(widget, name):
    widget.display.shown.setCurrentIndex(widget.display.shown.findData(name))


@needs_real_data
def test_a_real_slide_gets_the_colon_models_heatmap_and_all_fits_a_laptop(
    viewer, widget, finish, picture
):
    widget.slides.open(REAL / "slides" / "cmu-1-small-region.svs")
    finish(widget.slides.tasks)
    plain = picture()
    assert "colon" in widget.models.notice.text() and "research" in widget.models.notice.text()
    widget.run_button.click()
    finish(widget.tasks)
    assert len(heatmap_of(viewer.layers[-1]).scored_cells) > 90
    assert (np.abs(picture() - plain).max(axis=-1) > 30).mean() > 0.1
    assert viewer.layers[-1].colorbar.visible and viewer.canvas.overlays.scale_bar.visible
    assert widget.verticalScrollBar().maximum() == 0
    assert widget.widget().width() <= widget.viewport().width()


@pytest.mark.parametrize("stride", [1.0, 0.5])
def test_the_overlay_is_drawn_on_the_hot_patch(viewer, widget, start, finish, picture, stride):
    widget.stride.setCurrentIndex(widget.stride.findData(stride))
    start()
    finish(widget.tasks)
    show_class(widget, "purple")
    widget.display.threshold.value, widget.display.opacity.value = 0.9, 1
    viewer.layers[-1].colorbar.visible = False
    slide_layers.look_at(viewer, viewer.layers[0], Box(270, 205, 60, 60))
    overlay = np.argwhere(np.abs(picture() - (215, 16, 28)).max(axis=-1) < 12)
    viewer.layers[-1].visible = False
    patch = np.argwhere(np.abs(picture() - (90, 50, 140)).max(axis=-1) < 68)
    zoom = viewer.scene.camera.zoom
    assert np.abs(overlay.mean(axis=0) - patch.mean(axis=0)).max() < 0.2 * zoom
    assert np.ptp(overlay, axis=0) / zoom == pytest.approx([32 * stride] * 2, abs=0.3)


def test_legend_cursor_hot_spots_and_export(viewer, widget, start, finish, tmp_path, monkeypatch):
    start()
    finish(widget.tasks)
    show_class(widget, "purple")
    results = widget.display.results
    viewer.cursor.position = (240, 300)
    assert [results.legend.topLevelItem(1).text(i) for i in range(4)] == [
        "purple",
        "0.001",
        "2 %",
        "100 %",
    ]
    results.spots.setCurrentRow(0)
    assert viewer.scene.camera.center[-2:] == pytest.approx((239.5, 303.5))

    widget.display.export(tmp_path / "out")
    finish(widget.display.tasks)
    first = viewer.layers[-1]
    (reopened,) = viewer.open(tmp_path / "out" / "spotted.zarr", plugin="napari-stainshift")
    assert np.array_equal(reopened.data, first.data, equal_nan=True)
    assert np.allclose([reopened.translate, reopened.scale], [first.translate, first.scale])
    assert widget.display.layer is reopened

    (tmp_path / "out" / "spotted.csv").write_text("edited")
    monkeypatch.setattr(display, "confirm", lambda *_: False)
    widget.display.export(tmp_path / "out")
    finish(widget.display.tasks)
    assert (tmp_path / "out" / "spotted.csv").read_text() == "edited"

    show_class(widget, None)
    assert set(np.unique(reopened.data)) == {0, 1} and not reopened.colorbar.visible


def test_current_view_and_drawn_shapes(viewer, widget, start, finish):
    widget.area.setCurrentText("Current view")
    slide_layers.look_at(viewer, viewer.layers[0], Box(100, 100, 24, 24))
    start()
    finish(widget.tasks)
    assert heatmap_of(viewer.layers[-1]).scored_cells.tolist() == [[3, 3]]

    widget.area.setCurrentText("Drawn shapes")
    start()
    assert "Nothing is drawn" in widget.tasks.note.text()
    viewer.layers["Drawn area"].add_ellipses([[0, 0], [0, 128], [128, 128], [128, 0]])
    start()
    finish(widget.tasks)
    assert len(heatmap_of(viewer.layers[-1]).scored_cells) == 12


def test_preview_time_left_and_cancel(viewer, widget, start, slow_model, qtbot, finish):
    start(slow_model)
    qtbot.waitUntil(
        lambda: "left" in widget.tasks.note.text() and widget.tasks.bar.value() > 110,
        timeout=30_000,
    )
    layer = viewer.layers[-1]
    assert np.isfinite(layer.data).all()
    widget.tasks.cancel_button.click()
    finish(widget.tasks)
    assert np.isnan(layer.data).sum() == heatmap_of(layer).count(PENDING) > 0
    assert "Unfinished" in widget.display.results.summary.text()


@pytest.mark.parametrize("removed", [0, 1, "all"])
def test_removing_a_layer_stops_the_work(viewer, widget, start, slow_model, qtbot, finish, removed):
    start(slow_model)
    qtbot.waitUntil(lambda: len(viewer.layers) == 2, timeout=30_000)
    heatmap = heatmap_of(viewer.layers[1])
    viewer.layers.clear() if removed == "all" else viewer.layers.pop(removed)
    finish(widget.tasks)
    assert heatmap.count(PENDING) > 0 and not widget.tasks.note.is_error


def test_closing_the_widget_stops_the_work(viewer, widget, start, slow_model, qtbot):
    start(slow_model)
    qtbot.waitUntil(lambda: len(viewer.layers) == 2, timeout=30_000)
    viewer.window.remove_dock_widget(widget)
    widget.deleteLater()
    qtbot.waitUntil(lambda: all(t.name != "stainshift-task" for t in threading.enumerate()))
    assert heatmap_of(viewer.layers[1]).count(PENDING) > 0
    viewer.cursor.position = (5, 5)
    viewer.layers.clear()


def test_resolution_and_trust_are_asked_for(viewer, widget, finish, tmp_path):
    widget.slides.open(write_tiff(tmp_path / "a.tiff", filled(200, 200, PINK), mpp=None))
    widget.models.choose(write_script_model(tmp_path / "zoo", stainshift={"label_level": "slide"}))
    finish(widget.slides.tasks), finish(widget.models.tasks)
    assert str(viewer.layers[0].units[0]) == "pixel"
    widget.run()
    assert "“Resolution”" in widget.tasks.note.text()
    widget.slides.resolution.setValue(0.5)
    widget.run()
    finish(widget.tasks)
    assert "Trust this model" in widget.tasks.note.text()
    widget.models.trust.setChecked(True)
    widget.run()
    finish(widget.tasks)
    assert heatmap_of(viewer.layers[-1]).grid.patch == 64
    assert "vote for the slide: pink" in widget.display.results.summary.text()


def test_another_slide_never_shows_under_the_first_ones_heatmap(
    viewer, widget, start, finish, tmp_path
):
    start()
    finish(widget.tasks)
    (tmp_path / "other").mkdir()
    widget.slides.open(write_tiff(tmp_path / "other" / "spotted.tiff", filled(270, 330, PINK)))
    finish(widget.slides.tasks)
    assert [layer.visible for layer in viewer.layers] == [False, False, True]
    assert widget.display.layer is None
    widget.slides.box.setCurrentIndex(0)
    widget.slides.box.activated.emit(0)
    assert [layer.visible for layer in viewer.layers] == [True, True, False]
    assert widget.display.layer is viewer.layers[1]


def test_bad_files_give_messages(widget, finish, tmp_path):
    (tmp_path / "a.svs").write_text("no")
    (tmp_path / "config.json").write_text(json.dumps({}))
    widget.slides.open(tmp_path / "a.svs")
    widget.models.choose(tmp_path)
    finish(widget.slides.tasks), finish(widget.models.tasks)
    assert "a.svs" in widget.slides.tasks.note.text()
    assert "config.json" in widget.models.tasks.note.text()
    assert not widget.run_button.isEnabled()


def test_a_saved_heatmap_sits_on_its_own_slide_only(viewer, widget, finish, spotted, tmp_path):
    heatmap = stainshift.heatmap(spotted, darkness_model(patch=16), mpp=0.5)
    store = stainshift.export_heatmap(heatmap, tmp_path / "out")[-1]
    widget.slides.open(write_tiff(tmp_path / "other.tiff", filled(270, 330, PINK)))
    finish(widget.slides.tasks)
    (overlay,) = viewer.open(store, plugin="napari-stainshift")
    assert not overlay.visible and widget.display.layer is None
    widget.slides.open(spotted)
    finish(widget.slides.tasks)
    for mpp in (1, 0.25):
        widget.slides.resolution.setValue(mpp)
        assert overlay.visible
        assert viewer.layers[-1].world_to_data(overlay.data_to_world((7, 9))) == pytest.approx(
            (239.5, 303.5)
        )


def test_closing_the_viewer_redraws_no_heatmap(viewer, widget, start, finish):
    start()
    finish(widget.tasks)
    first = viewer.layers[-1]
    widget.run_button.click()
    finish(widget.tasks)
    first.visible, redraws = True, []
    first.events.reload.connect(redraws.append)
    viewer.layers.pop()
    assert widget.display.layer is first and not redraws


def test_the_wheel_changes_no_value(widget, start):
    box, turn = widget.slides.resolution, QPoint(0, 120)
    buttons, keys = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier
    event = QWheelEvent(
        QPointF(), QPointF(), turn, turn, buttons, keys, Qt.ScrollPhase.NoScrollPhase, False
    )
    QApplication.sendEvent(box, event)
    assert box.value() == widget.slides.slide.mpp == 1


def legend(widget):
    tree = widget.display.results.legend
    items = map(tree.topLevelItem, range(tree.topLevelItemCount()))
    return {item.text(0): item.text(1) for item in items}


def test_pen_is_mapped_and_the_step_can_be_turned_off_or_replaced(
    viewer, widget, finish, tmp_path, monkeypatch
):
    rgb = filled(320, 320, PINK)
    rgb[:, 128:192] = 15, 12, 50
    Image.fromarray(np.tri(2, 2, dtype=bool)).save(tmp_path / "mask.png")
    widget.slides.open(write_tiff(tmp_path / "inked.tiff", rgb))
    finish(widget.slides.tasks)
    widget.models.loader = lambda: darkness_model
    show_class(widget, display.QUALITY)

    def run_with(index):
        widget.quality.box.setCurrentIndex(index)
        widget.run_button.click()
        finish(widget.tasks)
        return legend(widget)

    assert run_with(0) == {"Usable": "0.082", "Pen": "0.020"}
    assert (viewer.layers[-1].data[:, 4:6] == 1).all() and viewer.layers[-1].data.sum() == 20
    assert "pen 0.020 mm²" in widget.display.results.summary.text()
    assert run_with(1) == {"Usable": "0.102"}
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (tmp_path / "mask.png", ""))
    assert run_with(2) == {"Usable": "0.077", "Outside your mask": "0.026"}
    assert widget.quality.box.currentText() == "mask.png"

    widget.slides.open(write_tiff(tmp_path / "next.tiff", rgb))
    finish(widget.slides.tasks)
    assert widget.quality.box.currentIndex() == 0


def test_the_overlay_ends_at_the_slides_edge(viewer, widget, start, finish, picture):
    start()
    finish(widget.tasks)
    show_class(widget, None)
    widget.display.opacity.value = 1
    viewer.canvas.overlays.scale_bar.visible = False
    slide_layers.look_at(viewer, viewer.layers[0], Box(0, 0, 330, 270).grown(60))
    overlaid = picture().any(axis=-1)
    viewer.layers[-1].visible = False
    assert np.mean(overlaid != picture().any(axis=-1)) < 0.002


def test_a_layer_is_shown_in_steps_with_a_legend(viewer, widget, start, finish):
    start()
    finish(widget.tasks)
    layer = viewer.layers[-1]
    heatmap_of(layer).layers["uncertainty"][2, 3] = 0.9
    widget.display.shown.setCurrentText("Uncertainty")
    assert layer.data[2, 3] == 3 and not layer.colorbar.visible
    assert legend(widget)["Nearly a tie"] == "0.001"
    assert "second class" in widget.display.results.meaning.text()
    show_class(widget, None)
    assert "Sure" not in legend(widget) and not widget.display.results.meaning.text()
