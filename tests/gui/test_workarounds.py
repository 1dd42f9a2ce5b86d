"""Each workaround is shown to work, and napari is shown to still need it."""

import gc
import threading

import dask.array as da
import napari
import numpy as np
import pytest
from napari._qt.utils import QImg2array
from napari.settings import NapariSettings
from napari.utils._proxies import PublicOnlyProxy
from superqt.utils._ensure_thread import CallCallable
from support import PINK, PURPLE, filled, modules_after, write_tiff

from stainshift import open_slide
from stainshift.gui import slide_layers, workarounds
from stainshift.slides.geometry import Box


@pytest.mark.parametrize("with_backdrop", [True, False])
def test_a_pan_is_black_while_loading_unless_there_is_a_backdrop(
    viewer, picture, tmp_path, with_backdrop
):
    rgb = filled(4096, 4096, PINK)
    rgb[3072:, 3072:] = PURPLE
    slide = open_slide(write_tiff(tmp_path / "a.tiff", rgb, mpp=0.5, levels=3))
    layer = slide_layers.add_slide(viewer, slide)
    if not with_backdrop:
        del layer.metadata[slide_layers.BACKDROP_KEY]
    slide_layers.look_at(viewer, layer, Box(100, 100, 300, 300))
    picture()
    gate, read = threading.Event(), slide.levels[0].read
    slide.levels[0].read = lambda box: gate.wait(20) and read(box)
    slide_layers.look_at(viewer, layer, Box(2922, 2922, 300, 300))
    # `viewer.screenshot` would wait for the pixels.
    canvas = viewer.window._qt_viewer.canvas
    shown = QImg2array([canvas.screenshot(), canvas.screenshot()][-1])[..., :3]
    still_loading = not layer.loaded
    gate.set()
    y, x = np.array(shown.shape[:2]) // 2
    corners = [shown[y - 12, x - 12].tolist(), shown[y + 12, x + 12].tolist()]
    assert still_loading
    assert corners == ([list(PINK), list(PURPLE)] if with_backdrop else [[0, 0, 0]] * 2)


def test_async_slicing_is_not_written_to_the_users_settings(tmp_path, monkeypatch):
    plain, ours = (NapariSettings(config_path=tmp_path / name) for name in ("a.yaml", "b.yaml"))
    plain.experimental.async_ = True
    monkeypatch.setattr(workarounds, "get_settings", lambda: ours)
    workarounds.slice_off_the_main_thread()
    plain.save(), ours.save()
    assert ours.experimental.async_
    assert ["async" in (tmp_path / name).read_text() for name in ("a.yaml", "b.yaml")] == [
        True,
        False,
    ]


def test_refresh_alone_keeps_the_old_coarsest_level(viewer, picture):
    grey = [50]
    levels = [da.zeros((n, n, 3), dtype="u1").map_blocks(lambda b: b + grey[0]) for n in (40, 20)]
    layer = viewer.add_image(levels, rgb=True, cache=False, contrast_limits=(0, 255))
    layer.locked_data_level = 1
    grey[0] = 200
    layer.refresh()
    assert picture().max() == 50
    workarounds.refresh_pixels(layer)
    assert picture().max() == 200


def test_a_refresh_repaints_the_layer_list_more_often_unless_quietened(viewer, picture):
    layer, counts = viewer.add_image([filled(n, n, PINK) for n in (40, 20)], rgb=True), []
    slide_layers.prepare_viewer(viewer)
    picture()
    viewer.window._qt_viewer.layers.model().dataChanged.connect(lambda *_: counts.append(1))
    totals = []
    for _ in range(2):
        counts.clear()
        workarounds.refresh_pixels(layer)
        picture()
        totals.append(len(counts))
        workarounds.quieten(layer)
    assert totals[1] < totals[0]


@pytest.mark.parametrize("is_guarded", [False, True])
def test_napari_makes_qt_objects_on_its_slicing_thread_unless_guarded(
    viewer, picture, monkeypatch, is_guarded
):
    threads, make = set(), CallCallable.__init__
    monkeypatch.setattr(
        CallCallable,
        "__init__",
        lambda *a, **k: threads.add(threading.current_thread()) or make(*a, **k),
    )
    workarounds.slice_off_the_main_thread()
    if is_guarded:
        workarounds.MainThreadOnly.install(viewer)
        assert not gc.isenabled()
    viewer.add_image(filled(40, 40, PINK), rgb=True).refresh()
    assert picture().max() == max(PINK)
    assert bool(threads - {threading.main_thread()}) != is_guarded


def test_a_layers_controls_are_built_at_once_unless_they_are_lazy(viewer, qtbot):
    controls = viewer.window._qt_viewer.controls
    assert viewer.add_image(np.zeros((2, 2))) in controls.widgets
    slide_layers.prepare_viewer(viewer)
    unseen, active = (viewer.add_image(np.zeros((2, 2))) for _ in range(2))
    qtbot.waitUntil(lambda: controls.currentWidget() is controls.widgets.get(active))
    assert unseen not in controls.widgets
    workarounds.remove_layers(viewer, [unseen, active])
    assert len(controls.widgets) == 1


def test_a_model_loads_after_opengl_has():
    """In a new process, since here torch came first. Triton and Mesa can crash each other."""
    opengl = "import napari; napari.Viewer().screenshot(flash=False)"
    assert "timm" in modules_after(f"{opengl}; stainshift.load_classifier('demo')")


def test_a_plugins_viewer_is_a_proxy_until_unwrapped():
    viewer = napari.components.ViewerModel()
    layer, proxy = viewer.add_image(np.zeros((2, 2))), PublicOnlyProxy(viewer)
    assert proxy.layers[0] is not layer
    assert workarounds.unwrapped(proxy).layers[0] is layer
