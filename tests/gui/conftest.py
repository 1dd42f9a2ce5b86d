import gc
import time

import numpy as np
import pytest
from qtpy.QtCore import QEvent, QPointF, Qt
from qtpy.QtGui import QMouseEvent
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
def drag(viewer, qtbot):
    """With the real mouse, through these offsets from the middle of the canvas."""
    canvas, left = viewer.window._qt_viewer.canvas.native, Qt.MouseButton.LeftButton

    def through(*points, modifiers=Qt.KeyboardModifier.NoModifier):
        steps = [(QEvent.Type.MouseButtonPress, points[0], left, left)]
        steps += [
            (QEvent.Type.MouseMove, each, Qt.MouseButton.NoButton, left) for each in points[1:]
        ]
        steps += [(QEvent.Type.MouseButtonRelease, points[-1], left, Qt.MouseButton.NoButton)]
        for kind, (x, y), button, buttons in steps:
            at = QPointF(canvas.width() / 2 + x, canvas.height() / 2 + y)
            QApplication.sendEvent(canvas, QMouseEvent(kind, at, at, button, buttons, modifiers))
            qtbot.wait(30)

    return through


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
