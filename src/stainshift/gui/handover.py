"""Opening the widget of the next step, so that a result needs no file dialog to get there."""

from pathlib import Path

from napari import Viewer
from qtpy.QtCore import Qt, QUrl
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QTabBar, QWidget

PLUGIN = "napari-stainshift"
_DIRECT = Qt.FindChildOption.FindDirectChildrenOnly


def open_widget(viewer: Viewer, name: str) -> QWidget:
    """As a tab beside the plugin's other widgets, and in front."""
    dock, widget = viewer.window.add_plugin_dock_widget(PLUGIN, name, tabify=True)
    dock.setWindowTitle(name.split()[0])  # Six tabs must fit the dock's width.
    dock.show()
    dock.raise_()
    for tabs in dock.parent().findChildren(QTabBar, options=_DIRECT):
        tabs.setStyleSheet("QTabBar { font-size: 12px } QTabBar::tab { padding: 3px 2px }")
        tabs.setElideMode(Qt.TextElideMode.ElideNone)
    return widget


def open_file(path: Path | None) -> None:
    """In the program that the user has for it."""
    QDesktopServices.openUrl(QUrl.fromLocalFile(str(path)))
