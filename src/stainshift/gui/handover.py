"""Opening the widget of the next step, so that a result needs no file dialog to get there."""

from pathlib import Path
from typing import Any

from qtpy.QtCore import QUrl
from qtpy.QtGui import QDesktopServices

PLUGIN = "napari-stainshift"


def open_widget(viewer: Any, name: str) -> Any:
    """As a tab beside the plugin's other widgets, and in front."""
    dock, widget = viewer.window.add_plugin_dock_widget(PLUGIN, name, tabify=True)
    dock.setWindowTitle(name)  # With the plugin's name, five tabs would show none of theirs.
    dock.show()
    dock.raise_()
    return widget


def open_file(path: Path | None) -> None:
    """In the program that the user has for it."""
    QDesktopServices.openUrl(QUrl.fromLocalFile(str(path)))
