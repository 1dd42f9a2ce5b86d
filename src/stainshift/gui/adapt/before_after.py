"""Two models' heatmaps of the open slide, side by side, and its ground truth if it has one."""

from collections.abc import Iterator
from pathlib import Path

from napari import Viewer
from napari.layers import Layer
from napari.utils.events import Event
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QWidget

from stainshift.core.progress import Progress
from stainshift.gui import slide_layers
from stainshift.gui.compare.layers import PaneLayers
from stainshift.gui.parts import ColourKey, button, choice, column, form
from stainshift.gui.slide_picker import SlidePicker
from stainshift.gui.tasks import TaskBar
from stainshift.heatmaps.heatmap import Heatmap
from stainshift.heatmaps.overlays import Overlay
from stainshift.stains.maps import Unchanged

TITLES = {"before": "Before", "after": "After", "truth": "Ground truth"}


class BeforeAfter(QWidget):
    models: tuple[str | Path, str | Path]

    def __init__(self, viewer: Viewer, slides: SlidePicker) -> None:
        super().__init__()
        self._viewer, self._slides = viewer, slides
        self.heatmaps: dict[str, Heatmap] = {}
        self._shown_layer: Layer | None = None
        # In a list, so that the panes can still be closed once the widget is gone.
        opened = self._opened = list[PaneLayers]()
        self.destroyed.connect(lambda: opened.pop().close() if opened and viewer.layers else None)
        self.button, self.shown = button("", self.toggle), choice()
        self.key, self.tasks = ColourKey(), TaskBar()
        self._choice = form({"Show": self.shown})
        self.setLayout(column(self.button, self.tasks, self._choice, self.key))
        self.shown.activated.connect(self._draw)
        slides.changed.connect(self._follow_slide)
        viewer.layers.events.removed.connect(self._notice_removal)
        self.leave()

    @property
    def panes(self) -> PaneLayers | None:
        return self._opened[0] if self._opened else None

    def toggle(self) -> None:
        if self.panes:
            self.leave()
            return
        slide, models, self._shown_layer = self._slides.slide, self.models, self._slides.layer
        assert slide
        self._focus = slide_layers.view_box(self._viewer, self._shown_layer)

        def work() -> Iterator[Progress[dict[str, Heatmap]]]:
            from stainshift.compare.models import iter_before_after

            yield from iter_before_after(slide, *models, focus=lambda: self._focus)

        self.tasks.start("Loading the models", work, on_step=self._show, on_end=self._draw)

    def leave(self) -> None:
        self.tasks.abandon()
        self.heatmaps, self._shown_layer = {}, None
        if self._opened:
            self._opened.pop().close()
        self._choice.hide()
        self.key.say("")
        self.button.setText("Show before and after")
        self.button.setEnabled(self._slides.slide is not None)
        self.button.setToolTip("On the slide that is chosen above.")

    def _show(self, heatmaps: dict[str, Heatmap]) -> None:
        self.heatmaps = heatmaps
        if not self.panes:
            self._opened.append(PaneLayers(self._viewer, self._shown_layer, list(TITLES)))
            self._opened[0].show(
                dict.fromkeys(heatmaps, Unchanged()), {p: TITLES[p] for p in heatmaps}
            )
            self.shown.clear()
            self.shown.addItem("All classes", None)
            for name in heatmaps["before"].classes:
                self.shown.addItem(f"Probability of {name}", name)
            self._choice.show()
            self.button.setText("Leave the comparison")
        self._focus = slide_layers.view_box(self._viewer, self._shown_layer)
        self._draw()

    def _draw(self, *_: object) -> None:
        if self.panes:
            name, is_running = self.shown.currentData(), self.tasks.is_busy
            overlays = {
                p: Overlay.of(h, name, preview=is_running) for p, h in self.heatmaps.items()
            }
            self.panes.show_overlays(overlays)
            first = overlays["before"]
            self.key.show_colours(first.key)

    def _follow_slide(self) -> None:
        """Leaving waits a moment, since the layer list may be in the middle of a change."""
        self.button.setEnabled(self._slides.slide is not None)
        if self._shown_layer not in (None, self._slides.layer):
            self.tasks.abandon()
            if self.panes:
                self.panes.forget_slides()
            QTimer.singleShot(0, self, self.leave)

    def _notice_removal(self, event: Event) -> None:
        if self.panes and event.value in self.panes.layers:
            QTimer.singleShot(0, self, self.leave)
