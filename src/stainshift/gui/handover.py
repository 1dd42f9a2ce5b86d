"""Going to the tab of the next step, so that a result needs no file dialog to get there."""

from pathlib import Path

from napari import Viewer
from qtpy.QtCore import QUrl
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QWidget

PLUGIN, DOCK_NAME = "napari-stainshift", "StainShift"


def open_panel(viewer: Viewer, tab: str = "Heatmap") -> QWidget:
    """One that is open already stays at its own tab."""
    if DOCK_NAME not in viewer.window.dock_widgets:
        viewer.window.add_plugin_dock_widget(PLUGIN, tab)
    panel = viewer.window.dock_widgets[DOCK_NAME]
    panel.parentWidget().show()
    panel.parentWidget().raise_()
    return panel


def open_widget(viewer: Viewer, name: str) -> QWidget:
    """The panel's tab of that name, in front."""
    return open_panel(viewer, name).show_tab(name)


def open_file(path: Path | None) -> None:
    """In the program that the user has for it."""
    QDesktopServices.openUrl(QUrl.fromLocalFile(str(path)))
