import gc
import time

import numpy as np
import pytest
from qtpy.QtWidgets import QApplication
from support import Darkness, darkness_model

from stainshift.gui.handover import open_panel


@pytest.fixture
def viewer(make_napari_viewer, qtbot):
    gc.collect()  # Earlier tests' windows must not be left for a worker thread to free.
    viewer = make_napari_viewer(show=True)
    viewer.window.resize(1366, 740)
    yield viewer
    viewer._layer_slicer.wait_until_idle(30)
    QApplication.processEvents()


@pytest.fixture
def panel(viewer):
    return open_panel(viewer)


@pytest.fixture
def picture(viewer, qtbot):
    """The canvas, once every layer has loaded."""

    def take():
        for _ in range(2):
            viewer.screenshot(flash=False)
            shown = [layer for layer in viewer.layers if layer.visible]
            qtbot.waitUntil(lambda shown=shown: all(x.loaded for x in shown), timeout=30_000)
        return np.asarray(viewer.screenshot(flash=False)[..., :3], int)

    return take


@pytest.fixture
def finish(qtbot):
    return lambda tasks: qtbot.waitUntil(lambda: not tasks.is_busy, timeout=120_000)


@pytest.fixture
def slow_model():
    class Slow(Darkness):
        def forward(self, images):
            time.sleep(0.15)
            return super().forward(images)

    return darkness_model(Slow(), patch=8)
