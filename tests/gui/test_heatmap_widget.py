import json
import threading

import numpy as np
import pytest
import shapely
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
from stainshift.data.annotations.outlines import Outline
from stainshift.gui.heatmap import display
from stainshift.gui.heatmap.overlay import heatmap_of
from stainshift.gui.heatmap.reading import Shown
from stainshift.gui.map_drawing import MapDrawing
from stainshift.gui.parts import DOCK_HEIGHT, DOCK_WIDTH
from stainshift.heatmaps.heatmap import PENDING
from stainshift.heatmaps.palette import class_colour
from stainshift.slides.geometry import Box


@pytest.fixture
def widget(viewer):
    from stainshift.gui.heatmap.widget import HeatmapWidget

    widget = HeatmapWidget(viewer)
    viewer.window.add_dock_widget(widget)
    return widget


@pytest.fixture
def settle(widget, finish):
    """Waits for whatever has been started; the returned function gives the map's layer."""

    def wait():
        for tasks in (widget.current.tasks, widget.tasks, widget.display.redrawing):
            finish(tasks)
        return widget.display.map.layer

    return wait


@pytest.fixture
def start(widget, spotted, settle, qtbot):
    """Opens the spotted slide; the returned function presses Run with a model."""
    widget.current.open(spotted)
    settle()

    def press_run(model=None):
        widget.models.loader = lambda: lambda: model or darkness_model()
        qtbot.mouseClick(widget.run_button, Qt.MouseButton.LeftButton)

    return press_run


@pytest.fixture
def show(widget, settle):
    def choose(*name, **others):
        settle()
        widget.display.choose(Shown(*name, **others))
        return settle()

    return choose


def legend(widget):
    tree = widget.display.results.legend
    items = map(tree.topLevelItem, range(tree.topLevelItemCount()))
    return {item.text(0): item.text(1) for item in items}


def in_colour_of(name, picture):
    return np.abs(picture - list(bytes.fromhex(class_colour(name)[1:]))).max(axis=-1) < 12


@needs_real_data
def test_a_real_slide_stays_visible_under_its_map(viewer, widget, settle, picture, qtbot):
    widget.current.open(REAL / "slides" / "cmu-1-small-region.svs")
    settle()
    plain = picture()
    assert "colon" in widget.models.notice.text() and "research" in widget.models.notice.text()
    widget.run_button.click()
    assert len(heatmap_of(settle()).scored_cells) > 90
    assert 0 < (np.abs(picture() - plain).max(axis=-1) > 30).mean() < 0.1
    assert "Probability of tumour" in MapDrawing.of(viewer).legend
    assert widget.widget().width() <= widget.viewport().width()
    assert not widget.display.maps.isVisible()
    widget.models.select("lymph-node")
    assert widget.display.maps.isVisible() and widget.display.maps.currentText() == "colon-tissue"
    widget.setFixedSize(DOCK_WIDTH, DOCK_HEIGHT + 40)
    qtbot.waitUntil(lambda: widget.display.results.legend.verticalScrollBar().value() > 0)
    qtbot.waitUntil(lambda: not widget.verticalScrollBar().isVisible())


@pytest.mark.parametrize("stride", [1.0, 0.5])
def test_the_hot_patch_is_outlined_or_filled_and_a_key_flicks_it(
    viewer, widget, start, show, picture, qtbot, stride
):
    widget.stride.setCurrentIndex(widget.stride.findData(stride))
    widget.display.threshold.value, widget.display.opacity.value = 0.9, 1
    start()
    show("purple")
    widget.current.look_at(Box(270, 205, 60, 60).grown(20))
    outline = np.argwhere(in_colour_of("purple", picture())[:-90])  # above the legend
    widget.display.filled.setChecked(True)
    fill = np.argwhere(in_colour_of("purple", picture())[:-90])
    viewer.window._qt_window.activateWindow()
    qtbot.waitUntil(widget.isActiveWindow)
    qtbot.keyClick(widget.run_button, Qt.Key.Key_H)
    hidden, zoom = picture(), viewer.scene.camera.zoom
    assert not in_colour_of("purple", hidden).any() and not widget.display.visible.isChecked()
    patch = np.argwhere(np.abs(hidden - (90, 50, 140)).max(axis=-1)[:-90] < 68)
    for drawn in (outline, fill):
        assert np.abs(drawn.mean(axis=0) - patch.mean(axis=0)).max() < 1.5
        assert np.ptp(drawn, axis=0) == pytest.approx([32 * stride * zoom] * 2, abs=3)
    assert len(outline) < len(fill) / 5


def test_legend_cursor_hot_spots_and_export(
    viewer, widget, start, show, finish, tmp_path, monkeypatch
):
    start()
    show("purple")
    results, out = widget.display.results, tmp_path / "out"
    viewer.cursor.position = (240, 300)
    row = [results.legend.topLevelItem(1).text(i) for i in range(4)]
    assert row == ["purple", "0.001", "2 %", "100 %"]
    results.spots.setCurrentRow(0)
    assert viewer.scene.camera.center[-2:] == pytest.approx((239.5, 303.5))

    widget.display.export(out)
    finish(widget.display.tasks)
    assert stainshift.load_heatmap(out / "spotted.zarr").shown_class == "purple"
    (region,) = json.loads((out / "spotted.regions.geojson").read_text())["features"]
    assert shapely.geometry.shape(region["geometry"]).bounds == (288, 224, 330, 256)

    (out / "spotted.csv").write_text("edited")
    monkeypatch.setattr(display, "confirm", lambda *_: False)
    widget.display.export(out)
    finish(widget.display.tasks)
    assert (out / "spotted.csv").read_text() == "edited"

    heatmap_of(show()).layers["uncertainty"][2, 3] = 0.9
    assert set(np.unique(show().data)) == {0, 1}
    assert show(layer="uncertainty").data[2, 3] == 3 and legend(widget)["Nearly a tie"] == "0.001"
    assert "second class" in results.summary.text()


def test_a_part_of_the_slide_never_replaces_the_whole(widget, start, settle):
    start()
    whole, entry = heatmap_of(settle()), widget.current.entry
    widget.area.setCurrentText("Current view")
    widget.current.look_at(Box(100, 100, 24, 24))
    start()
    assert heatmap_of(settle()).scored_cells.tolist() == [[3, 3]]
    assert len(entry.maps) == widget.display.maps.count() == 2 and whole in entry.maps.values()

    widget.area.setCurrentText("My outlines")
    start()
    assert widget.tasks.note.is_error
    widget.current.workspace.set_outlines(entry, [Outline(None, shapely.Point(64, 64).buffer(64))])
    start()
    assert len(heatmap_of(settle()).scored_cells) == 12


def test_preview_time_left_and_cancel(widget, start, slow_model, qtbot, settle):
    start(slow_model)
    qtbot.waitUntil(
        lambda: "left" in widget.tasks.note.text() and widget.tasks.bar.value() > 110,
        timeout=30_000,
    )
    qtbot.waitUntil(lambda: not widget.display.redrawing.is_busy)
    assert np.isfinite(widget.display.map.layer.data).all()
    widget.tasks.cancel_button.click()
    layer = settle()
    assert np.isnan(layer.data).sum() == heatmap_of(layer).count(PENDING) > 0
    assert "Unfinished" in widget.display.results.summary.text()


@pytest.mark.parametrize("closed", ["the slide", "the widget"])
def test_closing_stops_the_work(viewer, widget, start, slow_model, qtbot, closed):
    start(slow_model)
    qtbot.waitUntil(lambda: widget.display.map.layer is not None, timeout=30_000)
    heatmap = widget.display.heatmap
    if closed == "the widget":
        viewer.window.remove_dock_widget(widget)
        widget.deleteLater()
    else:
        viewer.layers.clear()
    qtbot.waitUntil(lambda: all(t.name != "stainshift-task" for t in threading.enumerate()))
    assert heatmap.count(PENDING) > 0
    viewer.cursor.position = (5, 5)


def test_resolution_and_trust_are_asked_for(widget, finish, settle, tmp_path):
    path = write_tiff(tmp_path / "a.tiff", filled(200, 200, PINK), mpp=None)
    (tmp_path / "config.json").write_text(json.dumps({}))
    widget.models.choose(tmp_path)
    finish(widget.models.tasks)
    assert "config.json" in widget.models.tasks.note.text() and not widget.run_button.isEnabled()
    widget.current.open(path)
    widget.models.choose(write_script_model(tmp_path / "zoo", stainshift={"label_level": "slide"}))
    settle(), finish(widget.models.tasks)
    widget.run()
    assert "“Resolution”" in widget.tasks.note.text()
    widget.current.open(path, 0.5)
    settle()
    assert not widget.tasks.note.text()
    widget.run()
    settle()
    assert "Trust this model" in widget.tasks.note.text()
    widget.models.trust.setChecked(True)
    widget.run()
    assert heatmap_of(settle()).grid.patch == 64
    assert "vote for the slide: pink" in widget.display.results.summary.text()


def test_each_slide_keeps_its_own_map_even_if_it_was_left_while_running(
    widget, start, settle, spotted, tmp_path
):
    (tmp_path / "other").mkdir()
    other = write_tiff(tmp_path / "other" / "spotted.tiff", filled(270, 330, PINK))
    start()
    widget.current.open(other)
    layer = settle()
    assert widget.display.heatmap is None and (layer is None or not layer.visible)
    assert not widget.display.export_button.isEnabled()
    start()
    assert not heatmap_of(settle()).hot_spots("purple")
    widget.current.open(spotted, 0.25)
    layer = settle()
    assert "not 0.25" in widget.display.results.summary.text()
    assert set(legend(widget).values()) == {"–"} and not widget.display.reading.spots
    assert layer.visible and heatmap_of(layer).hot_spots("purple")
    centre = widget.current.layer.world_to_data(layer.data_to_world((7, 9)))
    assert centre == pytest.approx((239.5, 303.5))
    widget.on_leave()
    assert not layer.visible


def test_the_wheel_changes_no_value(widget):
    turn, buttons, keys = QPoint(0, -120), Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier
    event = QWheelEvent(
        QPointF(), QPointF(), turn, turn, buttons, keys, Qt.ScrollPhase.NoScrollPhase, False
    )
    QApplication.sendEvent(widget.area, event)
    assert widget.area.currentIndex() == 0


def test_pen_is_mapped_and_the_step_can_be_turned_off_or_replaced(
    widget, settle, show, tmp_path, monkeypatch
):
    rgb = filled(320, 320, PINK)
    rgb[:, 128:192] = 15, 12, 50
    Image.fromarray(np.tri(2, 2, dtype=bool)).save(tmp_path / "mask.png")
    widget.current.open(write_tiff(tmp_path / "inked.tiff", rgb))
    settle()
    widget.models.loader = lambda: darkness_model

    def run_with(index):
        widget.quality.box.setCurrentIndex(index)
        widget.run_button.click()
        show(quality=True)
        return legend(widget)

    assert run_with(0) == {"Usable": "0.082", "Pen": "0.020"}
    assert (settle().data[:, 4:6] == 1).all() and settle().data.sum() == 20
    assert "pen 0.020 mm²" in widget.display.results.summary.text()
    assert run_with(1) == {"Usable": "0.102"}
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (tmp_path / "mask.png", ""))
    assert run_with(2) == {"Usable": "0.077", "Outside your mask": "0.026"}
    assert widget.quality.box.currentText() == "mask.png"

    widget.current.open(write_tiff(tmp_path / "next.tiff", rgb))
    settle()
    assert widget.quality.box.currentIndex() == 0


def test_at_low_power_the_map_is_filled_up_to_the_slides_edge(viewer, widget, start, show, picture):
    start()
    show()
    widget.display.opacity.value = 1
    viewer.canvas.overlays.scale_bar.visible = False
    viewer.scene.camera.zoom = 0.7
    overlaid = picture()[:-90]
    widget.display.visible.click()
    tissue = picture()[:-90].any(axis=-1)
    assert (overlaid.any(axis=-1) != tissue).sum() < 0.01 * tissue.sum()
    assert in_colour_of("pink", overlaid).sum() > 0.9 * tissue.sum()


def test_a_run_never_writes_into_a_workspace_that_was_opened_meanwhile(
    widget, start, settle, slow_model, qtbot, tmp_path
):
    autosave, first, second = widget.current.autosave, tmp_path / "a.stainshift", tmp_path / "b"
    start(), settle()
    autosave.save_as(first), autosave.flush(), autosave.save_as(second)
    folder, entries, _ = autosave.read(first)
    start(slow_model)
    qtbot.waitUntil(lambda: widget.tasks.bar.value() > 0, timeout=30_000)
    widget.current.close()
    autosave.switch_to(first, folder, entries)
    settle(), autosave.flush()
    assert autosave.read_maps(entries[0]) and not autosave.problems
