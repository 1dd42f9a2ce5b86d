"""Opening the widget of the next step, so that a result needs no file dialog to get there."""

from typing import Any

PLUGIN = "napari-stainshift"


def open_widget(viewer: Any, name: str) -> Any:
    """As a tab beside the plugin's other widgets, and in front."""
    dock, widget = viewer.window.add_plugin_dock_widget(PLUGIN, name, tabify=True)
    dock.show()
    dock.raise_()
    return widget
