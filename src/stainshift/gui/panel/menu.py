"""The entries of napari's Plugins menu. Each opens the one panel, at its tab."""

import napari
from qtpy.QtWidgets import QWidget

from stainshift.gui.panel.panel import Panel


class _Entry(QWidget):
    """napari hands its viewer only to a class, and docks whatever calling that class returns."""

    tab: str

    def __new__(cls, napari_viewer: "napari.viewer.Viewer") -> Panel:
        panel = Panel.of(napari_viewer)
        panel.undock()
        panel.show_tab(cls.tab)
        return panel

    def __init__(self, napari_viewer: "napari.viewer.Viewer") -> None:
        """Never called. napari reads its signature."""


class Heatmap(_Entry):
    tab = "Heatmap"


class Compare(_Entry):
    tab = "Compare stains"


class Paint(_Entry):
    tab = "Paint"


class Train(_Entry):
    tab = "Train"


class Adapt(_Entry):
    tab = "Adapt"


class Review(_Entry):
    tab = "Review"


class Cohort(_Entry):
    tab = "Cohort"
