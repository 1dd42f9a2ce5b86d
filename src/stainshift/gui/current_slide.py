"""The one slide that is on screen, which every step works on."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from napari import Viewer
from napari.layers import Image
from napari.utils.events import Event
from qtpy.QtCore import QObject, QTimer, Signal

from stainshift.gui import slide_layers, workarounds
from stainshift.gui.tasks import TaskBar, single_step
from stainshift.gui.workspace.state import SlideEntry, Workspace
from stainshift.slides.geometry import Box
from stainshift.slides.slide import Slide

if TYPE_CHECKING:
    from shapely import Geometry

    from stainshift.heatmaps.heatmap import Heatmap


class CurrentSlide(QObject):
    """One for each viewer. `slide`, `layer` and `entry` are all None while no slide is open.

    `leaving` comes before the slide changes, and `changed` after it or after a new resolution.
    At `canvas_wanted`, whoever has split the canvas into panes must close them at once.
    """

    leaving, changed, canvas_wanted = Signal(), Signal(), Signal()

    @classmethod
    def of(cls, viewer: Viewer) -> "CurrentSlide":
        viewer = workarounds.unwrapped(viewer)
        return workarounds.main_window(viewer).findChild(cls) or cls(viewer)

    def __init__(self, viewer: Viewer) -> None:
        super().__init__(workarounds.main_window(viewer))
        slide_layers.prepare_viewer(viewer)
        self.viewer, self.workspace, self.tasks = viewer, Workspace(), TaskBar(interval_ms=5)
        self.layer: Image | None = None
        viewer.layers.events.inserted.connect(self._notice_insertion)
        viewer.layers.events.removed.connect(self._notice_removal)
        for layer in filter(slide_layers.slide_of, list(viewer.layers)):
            self._adopt(layer)

    @property
    def slide(self) -> Slide | None:
        return None if self.layer is None else slide_layers.slide_of(self.layer)

    @property
    def entry(self) -> SlideEntry | None:
        return self.workspace.current

    @property
    def view(self) -> Box:
        """What is on screen, in level-0 pixels."""
        return slide_layers.view_box(self.viewer, self.layer)

    def look_at(self, box: Box) -> None:
        slide_layers.look_at(self.viewer, self.layer, box)

    def open(
        self, path: Path, mpp: float | None = None, then: Callable[[], object] = lambda: None
    ) -> None:
        """Lists the slide, reads it and its maps off the main thread, and makes it current."""
        (entry,) = self.workspace.add([path])
        entry.mpp = mpp or entry.mpp
        unread = {name: file for name, file in entry.map_files.items() if name not in entry.maps}

        def read() -> "tuple[Slide, dict[str, Heatmap]]":
            from stainshift.heatmaps.store import load_heatmap

            maps = {name: load_heatmap(file) for name, file in unread.items()}
            return slide_layers.open_for_viewing(entry.path, entry.mpp), maps

        def show(found: "tuple[Slide, dict[str, Heatmap]]") -> None:
            entry.maps |= found[1]
            slide_layers.add_slide(self.viewer, found[0])
            then()

        self.tasks.start(f"Opening {entry.name}", single_step("Opening", read), show)

    def draw(self, class_name: str | None = None) -> None:
        """Puts the lasso in the user's hand."""
        slide_layers.start_drawing(self.viewer, self.layer, class_name)

    def drawn_area(self) -> "Geometry":
        """All of the slide's outlines as one, in level-0 pixels. It is an error to have none."""
        return slide_layers.drawn_area(self.viewer, self.layer)

    def _notice_insertion(self, event: Event) -> None:
        if slide_layers.slide_of(event.value):
            self._adopt(event.value)

    def _notice_removal(self, event: Event) -> None:
        if event.value is self.layer:
            self._adopt(None)

    def _adopt(self, layer: Image | None) -> None:
        self.canvas_wanted.emit()
        self.leaving.emit()
        old, self.layer = self.layer, layer
        self.workspace.current = self.slide and self.workspace.entry_of(self.slide)
        if old is not None and layer is not None:
            old.visible = False
            QTimer.singleShot(0, self, lambda: workarounds.remove_layers(self.viewer, [old]))
        self.changed.emit()
