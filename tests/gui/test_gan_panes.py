import numpy as np
import pytest

import stainshift
from stainshift.samples.cohort import sample_slide
from stainshift.slides.geometry import Box


@pytest.fixture
def widget(viewer, finish):
    from stainshift.gui.compare.widget import CompareWidget

    widget = CompareWidget(viewer)
    viewer.window.add_dock_widget(widget)
    widget.current.open(sample_slide("lab-b"))
    finish(widget.current.tasks)
    for pane, is_on in (("macenko", False), ("spcn", False), ("histaugan", True)):
        widget.controls.ticks[pane].setChecked(is_on)
    widget.toggle()
    finish(widget.tasks)
    return widget


def shown(widget, pane="histaugan"):
    return np.asarray(widget.session.panes.pictures[pane].data[0][700:764, 900:964]).astype(int)


def test_every_control_gives_what_the_python_call_gives(widget, finish):
    gan, controls, slide = stainshift.load_histaugan(), widget.controls.gan, widget.current.slide

    def is_like(*domain, pane="histaugan", **options):
        finish(widget.tasks)
        expected = gan.fit(slide, *domain, **options)(slide.read(900, 700, 64, 64))
        return np.abs(shown(widget, pane) - expected).max() <= 2

    assert is_like("centre-0") and not is_like("centre-4")
    widget.controls.second.select_domain("centre-4")
    widget.controls.sliders["position"].value = 0.25
    assert is_like({"centre-0": 0.75, "centre-4": 0.25})
    controls.weights[1].value = 1
    assert is_like("centre-1") and widget.session.captions["histaugan"][0].endswith("→ centre-1")
    widget.controls.sliders["position"].value = 1
    controls.attributes[2].value = -2
    assert is_like("centre-4", attribute=[0, 0, -2, 0, 0, 0, 0, 0])
    controls.random_button.click()
    assert is_like("centre-4", seed=1)
    controls.ends.setChecked(True)
    finish(widget.tasks)
    assert is_like("centre-0", seed=1, pane="histaugan-a")


def test_the_gallery_opens(widget, finish):
    from stainshift.gui.compare.gallery import GalleryWindow

    widget.controls.gan.gallery_button.click()
    finish(widget.controls.gan.tasks)
    window = widget.findChild(GalleryWindow)
    assert len(window.figure.axes) == 18
    window.close()


def test_the_network_replaces_its_preview_at_high_zoom_and_the_pane_says_which(
    viewer, widget, finish, qtbot, published_file
):
    widget.controls.gan.choose(published_file)
    finish(widget.controls.gan.tasks), finish(widget.tasks)
    layer, slide = widget.session.panes.pictures["histaugan"], widget.current.slide
    qtbot.wait(500)
    assert "colour preview" in layer.name and not widget.network.is_busy
    preview = shown(widget)

    widget.current.look_at(Box(890, 690, 84, 84))
    qtbot.waitUntil(lambda: "network" in layer.name, timeout=120_000)
    network = stainshift.load_histaugan(published_file).fit(slide, "centre-0")
    assert np.array_equal(shown(widget), network.read(slide.levels[0], Box(900, 700, 64, 64)).rgb)
    assert np.abs((shown(widget) - preview).mean(axis=(0, 1))).max() < 10
    assert not np.array_equal(shown(widget), preview)

    widget.controls.sliders["position"].value = 0.5
    finish(widget.tasks)
    assert "colour preview" in layer.name
    qtbot.waitUntil(lambda: "network" in layer.name, timeout=120_000)
    widget.current.look_at(Box(0, 0, 2000, 2000))
    assert "colour preview" in layer.name
