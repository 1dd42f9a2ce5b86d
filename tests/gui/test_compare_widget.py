import numpy as np
import pytest
from PIL import Image

import stainshift
from stainshift.gui import slide_layers
from stainshift.samples.cohort import sample_slide
from stainshift.slides.geometry import Box


@pytest.fixture
def widget(viewer, finish):
    from stainshift.gui.compare.widget import CompareWidget

    widget = CompareWidget(viewer)
    viewer.window.add_dock_widget(widget)
    widget.slides.open(sample_slide("lab-b"))
    finish(widget.slides.tasks)
    return widget


@pytest.fixture
def panes(widget, finish, picture):
    """Starts a comparison of four panes; the returned function gives their middles on screen."""
    widget.controls.ticks["reinhard"].setChecked(True)
    widget.start_button.click()
    finish(widget.tasks)

    def middles():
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
    slide_layers.look_at(viewer, widget.slides.layer, Box(1024, 768, 0, 0).grown(side // 2))
    inner = slice(45, 75)

    def seen():
        return colours([middle[inner, inner] for middle in panes()])

    at_a = seen()
    assert np.abs(at_a[1:] - at_a[0]).max(axis=1).min() > 15
    for value in (0.2, 0.9, 0.5, 1):
        widget.controls.sliders["position"].value = value
    at_b = seen()
    assert np.abs(at_b - at_a).max(axis=1)[1:].min() > 15
    assert np.abs(at_b[0] - at_a[0]).max() < 0.5
    widget.controls.sliders["strength"].value = 0
    assert np.abs(seen() - at_a[0]).max() < 4


def test_a_pane_is_what_the_python_call_gives_and_all_fits_a_laptop(widget, panes):
    widget.controls.sliders["eosin"].value = 1.3
    slide = widget.slides.slide
    for method in ("macenko", "spcn", "reinhard"):
        layer = widget.session.panes.pictures[method]
        expected = stainshift.fit_stain(slide, "centre-0", method, eosin=1.3)(
            slide.read(900, 700, 64, 64)
        )
        assert np.abs(np.asarray(layer.data[0][700:764, 900:964]).astype(int) - expected).max() <= 1
        assert layer.name_overlay.visible and layer.name.lower() == method
    assert widget.controls.swatches.isVisible()
    assert widget.verticalScrollBar().maximum() == 0


def test_single_stains_and_new_augmentations(widget, panes, finish):
    both = colours(panes())
    widget.controls.only.setCurrentIndex(widget.controls.only.findData("eosin"))
    finish(widget.tasks)
    assert (colours(panes())[:, 0] > both[:, 0] + 5).all()
    widget.controls.ticks["reinhard"].setChecked(False)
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
    slide_layers.look_at(viewer, viewer.layers[0], Box(300, 200, 500, 500))

    def state():
        camera, grid = viewer.scene.camera, viewer.canvas.grid
        layers = [(layer, layer.visible) for layer in viewer.layers]
        view = np.round([*camera.center[-2:], camera.zoom], 3).tolist()
        return layers, set(viewer.layers.selection), view, grid.enabled, grid.stride, grid.shape

    before = state()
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
    qtbot.waitUntil(lambda: len(viewer.layers) == 3)
    viewer.screenshot(flash=False)
    assert state() == before


def test_heatmaps_flips_plot_and_figure_never_go_stale(widget, panes, finish, qtbot, tmp_path):
    box, shown = widget.controls.reference_a.box, widget.predictions
    box.setCurrentText("demo-one-lab (its training data)")
    shown.models.box.setCurrentText("demo-one-lab")
    shown.overlay.setCurrentText("Where the call flips")
    shown.plot_button.click()
    qtbot.waitUntil(lambda: bool(shown.heatmaps) and not shown.tasks.is_busy, timeout=120_000)
    finish(shown.plot_tasks)
    overlays = widget.session.panes.overlays
    assert np.isnan(overlays["original"].data).all()
    assert (overlays["spcn"].data == 0).sum() > 100
    assert "% of calls flip" in widget.session.panes.pictures["spcn"].name
    assert shown.sweep.flipped("macenko")[-1] > 0.5
    widget.save_figure(tmp_path / "a.png")
    finish(widget.save_tasks)
    assert Image.open(tmp_path / "a.png").width > 1500

    widget.controls.sliders["strength"].value = 0
    assert not any(layer.visible for layer in overlays.values()) and shown.sweep is None
    qtbot.waitUntil(lambda: bool(shown.heatmaps) and not shown.tasks.is_busy, timeout=120_000)
    assert overlays["spcn"].visible and np.isnan(overlays["spcn"].data).all()


def test_a_drawn_region_and_a_file_as_references(viewer, widget, finish, tmp_path):
    picker = widget.controls.reference_b
    picker.use_slide(drawn=True)
    viewer.layers["Drawn area"].add_rectangles([[500, 1200], [1000, 1700]])
    picker.use_slide(drawn=True)
    finish(picker.tasks)
    assert (
        picker.profile.lab.mean[0] < stainshift.stain_profile(widget.slides.slide).lab.mean[0] - 2
    )
    Image.new("RGB", (99, 99), "white").save(tmp_path / "glass.png")
    picker.use_path(tmp_path / "glass.png")
    finish(picker.tasks)
    assert "glass.png has too little tissue" in picker.tasks.note.text()


def test_opening_another_slide_ends_the_comparison(viewer, widget, panes, qtbot):
    widget.slides.open(sample_slide("lab-c"))
    qtbot.waitUntil(lambda: widget.session is None)
    assert [layer.visible for layer in viewer.layers] == [False, True]
    assert widget.slides.layer is viewer.layers[1]
