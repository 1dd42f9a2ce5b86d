import threading

import numpy as np
import pytest
import shapely
from PIL import Image

import stainshift
from stainshift.data.annotations.outlines import Outline
from stainshift.gui.map_drawing import CAPTION_KEY
from stainshift.samples.cohort import sample_slide
from stainshift.slides.geometry import Box
from stainshift.stains.maps import StainMap


@pytest.fixture
def widget(viewer, finish):
    from stainshift.gui.compare.widget import CompareWidget

    widget = CompareWidget(viewer)
    viewer.window.add_dock_widget(widget)
    widget.current.open(sample_slide("lab-b"))
    finish(widget.current.tasks)
    return widget


@pytest.fixture
def panes(widget, finish, picture):
    """Starts a comparison of four panes; the returned function gives their middles on screen."""
    widget.start_button.click()
    finish(widget.tasks)

    def middles():
        finish(widget.tasks)
        shown = picture()
        rows, columns = (
            [round((n - 4) / 4 + k * (n + 4) / 2) for k in (0, 1)] for n in shown.shape[:2]
        )
        centres = [(y, x) for y in rows for x in columns]
        return [shown[y - 60 : y + 60, x - 60 : x + 60] for y, x in centres]

    return middles


def colours(middles):
    return np.array([middle.mean(axis=(0, 1)) for middle in middles])


@pytest.mark.parametrize("side", [200, 2000, 6000])
def test_every_pane_follows_the_sliders_at_any_zoom(viewer, widget, panes, side):
    widget.current.look_at(Box(1024, 768, 0, 0).grown(side // 2))
    inner = slice(45, 75)

    def seen():
        return colours([middle[inner, inner] for middle in panes()])

    at_a = seen()
    assert np.abs(at_a[1:] - at_a[0]).max(axis=1).min() > 8
    for value in (0.2, 0.9, 0.5, 1):
        widget.controls.sliders["position"].value = value
    at_b = seen()
    assert np.abs(at_b - at_a).max(axis=1)[1:].min() > 8
    assert np.abs(at_b[0] - at_a[0]).max() < 0.5
    widget.controls.sliders["strength"].value = 0
    assert np.abs(seen() - at_a[0]).max() < 4


def test_every_pane_names_one_target_and_is_what_the_python_call_gives(widget, panes, finish):
    for method in ("reinhard", "textbook-macenko"):
        widget.controls.ticks[method].setChecked(True)
    widget.controls.sliders["eosin"].value = 1.3
    widget.controls.target.select_domain("centre-3")
    finish(widget.tasks)
    slide, pictures = widget.current.slide, widget.session.panes.pictures
    for method in ("macenko", "spcn", "reinhard", "textbook-macenko"):
        restain = stainshift.fit_stain(slide, "centre-3", method, eosin=1.3)
        shown = np.asarray(pictures[method].data[0][700:764, 900:964]).astype(int)
        assert np.abs(shown - restain(slide.read(900, 700, 64, 64))).max() <= 1
    for method in ("macenko", "spcn", "reinhard", "histaugan"):
        assert pictures[method].metadata[CAPTION_KEY][0].lower() == f"{method} → centre-3"
    assert widget.verticalScrollBar().maximum() == 0


def test_the_main_thread_restains_nothing(widget, finish, picture, monkeypatch):
    threads, restain = set(), StainMap.__call__

    def watched(*arguments):
        threads.add(threading.current_thread())
        return restain(*arguments)

    monkeypatch.setattr(StainMap, "__call__", watched)
    widget.toggle()
    for position in (0, 0.5):
        widget.controls.sliders["position"].value = position
        finish(widget.tasks), picture()
    assert threads and threading.main_thread() not in threads


def test_single_stains_and_new_augmentations(widget, panes, finish):
    both = colours(panes())
    widget.controls.only.setCurrentIndex(widget.controls.only.findData("eosin"))
    finish(widget.tasks)
    assert (colours(panes())[:, 0] > both[:, 0] + 5).all()
    widget.controls.ticks["histaugan"].setChecked(False)
    draws = []
    for _ in range(2):
        widget.controls.draw_button.click()
        finish(widget.tasks)
        draws.append(colours(panes()))
    assert np.abs(draws[0] - draws[1]).max(axis=1).round().astype(bool).tolist() == [False] * 3 + [
        True
    ]


@pytest.mark.parametrize("how", ["button", "a pane is deleted", "the widget is closed"])
def test_leaving_restores_layers_and_view(viewer, widget, finish, qtbot, how):
    points = viewer.add_points([[5, 5]], units="um")
    viewer.add_points([[9, 9]], visible=False, units="um")
    viewer.layers.selection.active = points
    widget.current.look_at(Box(300, 200, 500, 500))

    def state():
        camera, grid = viewer.scene.camera, viewer.canvas.grid
        layers = [(layer, layer.visible) for layer in viewer.layers]
        view = np.round([*camera.center[-2:], camera.zoom], 3).tolist()
        return layers, set(viewer.layers.selection), view, grid.enabled, grid.stride, grid.shape

    before = state()
    widget.toggle(), widget.toggle()  # left before there are panes
    widget.toggle()
    finish(widget.tasks)
    assert viewer.canvas.grid.enabled and not points.visible
    viewer.scene.camera.zoom *= 3
    if how == "button":
        widget.start_button.click()
    elif how == "a pane is deleted":
        viewer.layers.pop(2)
    else:
        viewer.window.remove_dock_widget(widget)
        widget.deleteLater()
    qtbot.waitUntil(lambda: len(viewer.layers) == 3, timeout=30_000)
    viewer.screenshot(flash=False)
    assert state() == before


def test_heatmaps_flips_plot_and_figure_never_go_stale(widget, panes, finish, qtbot, tmp_path):
    shown = widget.predictions
    widget.controls.target.box.setCurrentText("demo-one-lab (its training slides)")
    finish(widget.tasks)
    shown.models.box.setCurrentText("demo-one-lab")
    shown.overlay.setCurrentText("Where its answer changes")
    shown.plot_button.click()
    qtbot.waitUntil(lambda: bool(shown.heatmaps) and not shown.tasks.is_busy, timeout=120_000)
    finish(shown.plot_tasks)
    overlays = widget.session.panes.overlays
    assert np.isnan(overlays["original"].values).all()
    assert (overlays["spcn"].values == 0).sum() > 100
    assert "% of the answers change" in widget.session.captions["spcn"][1]
    assert shown.sweep.flipped("macenko")[-1] > 0.5
    widget.save_figure(tmp_path / "a.png")
    finish(widget.save_tasks)
    assert Image.open(tmp_path / "a.png").width > 1500

    widget.controls.sliders["strength"].value = 0
    finish(widget.tasks)
    assert not widget.session.panes.overlays and shown.sweep is None
    qtbot.waitUntil(lambda: bool(shown.heatmaps) and not shown.tasks.is_busy, timeout=120_000)
    assert np.isnan(widget.session.panes.overlays["spcn"].values).all()


def test_a_reference_with_pixels_has_a_pane_wherever_the_view_goes(widget, panes, finish, qtbot):
    widget.current.look_at(Box(0, 0, 200, 200))
    widget.controls.target.use_path(sample_slide("lab-c"))
    finish(widget.controls.target.tasks), finish(widget.tasks)
    session, reference = widget.session, stainshift.open_slide(sample_slide("lab-c"))
    assert session.captions["reference"][0] == f"Reference: {reference.name}"
    assert session.captions["histaugan"][0] == f"HistAuGAN → near {reference.name}"
    widget.current.look_at(Box(1500, 1000, 200, 200))
    window = session.panes.pictures["reference"].data[0][1000:1200, 1500:1700]
    qtbot.waitUntil(lambda: bool(np.asarray(window).mean() < 200), timeout=30_000)
    x, y = map(round, session.shown["reference"].origin)
    assert np.array_equal(np.asarray(window), reference.read(1500 - x, 1000 - y, 200, 200))


def test_outlines_and_a_file_as_references(widget, finish, tmp_path):
    picker, current = widget.controls.second, widget.current
    picker.use_slide(drawn=True)
    assert "Outline a region" in picker.tasks.note.text()
    current.workspace.set_outlines(
        current.entry, [Outline(None, shapely.box(1200, 500, 1700, 1000))]
    )
    picker.use_slide(drawn=True)
    finish(picker.tasks)
    assert picker.target.name == f"part of {current.slide.name}"
    assert picker.value.lab.mean[0] < stainshift.stain_profile(current.slide).lab.mean[0] - 2
    Image.new("RGB", (99, 99), "white").save(tmp_path / "glass.png")
    picker.use_path(tmp_path / "glass.png")
    finish(picker.tasks)
    assert "glass.png has too little tissue" in picker.tasks.note.text()

    current.open(tmp_path / "glass.png")
    finish(current.tasks)
    widget.toggle()
    finish(widget.tasks)
    assert widget.session is None and "too little tissue" in widget.tasks.note.text()


def test_the_comparison_goes_on_with_the_next_slide(widget, panes, qtbot, finish):
    widget.current.open(sample_slide("lab-c"))
    finish(widget.current.tasks)
    qtbot.waitUntil(lambda: bool(widget.session and widget.session.panes.shown), timeout=60_000)
    shown = np.asarray(widget.session.panes.pictures["original"].data[0][700:764, 900:964])
    assert np.array_equal(
        shown, stainshift.open_slide(sample_slide("lab-c")).read(900, 700, 64, 64)
    )


def test_the_panes_keep_the_magnification_or_else_the_whole_slide(widget, finish):
    current = widget.current
    current.look_at(Box(600, 500, 300, 200))
    before = current.camera
    widget.start_button.click()
    finish(widget.tasks)
    widget.controls.ticks["reinhard"].click()
    finish(widget.tasks)
    assert len(widget.session.panes.shown) == 5 and current.camera == pytest.approx(before)
    widget.leave()
    current.fit()
    widget.start_button.click()
    finish(widget.tasks)
    assert current.view.grown(1).overlap(current.slide.bounds) == current.slide.bounds
