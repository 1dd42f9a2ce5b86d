"""Two models' heatmaps of the open slide, side by side, and its ground truth if it has one."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from napari.utils.events import Event
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QWidget

from stainshift.core.progress import Progress
from stainshift.gui.compare.layers import PaneLayers
from stainshift.gui.current_slide import CurrentSlide
from stainshift.gui.parts import button, choice, column, form
from stainshift.gui.tasks import TaskBar
from stainshift.heatmaps.heatmap import Heatmap
from stainshift.heatmaps.overlays import Overlay
from stainshift.stains.maps import Unchanged

TITLES = {"before": "Before", "after": "After", "truth": "Ground truth"}
_TURN_MS = 10


class BeforeAfter(QWidget):
    models: tuple[str | Path, str | Path]

    def __init__(self, current: CurrentSlide) -> None:
        super().__init__()
        self._current = current
        self.heatmaps: dict[str, Heatmap] = {}
        self.panes: PaneLayers | None = None
        self.button = button("", self.toggle, "Both models’ maps of the slide on screen.")
        self.shown, self.tasks = choice(tip="What both maps show."), TaskBar()
        self._choice = form({"Show": self.shown})
        self.setLayout(column(self.button, self.tasks, self._choice))
        self.shown.activated.connect(self._draw)
        for signal in (current.canvas_wanted, current.changed):
            signal.connect(self.leave)
        current.viewer.layers.events.removed.connect(self._notice_removal)
        self.leave()

    def toggle(self) -> None:
        if self.panes:
            self.leave()
            return
        slide, models, self._focus = self._current.slide, self.models, self._current.view
        assert slide
        self._current.canvas_wanted.emit()
        panes = PaneLayers(self._current.viewer, self._current.layer, list(TITLES))

        def work() -> Iterator[Progress[dict[str, Heatmap]]]:
            from stainshift.compare.models import iter_before_after

            panes.backdrop(Unchanged())  # Read here, it is at hand for the main thread.
            yield from iter_before_after(slide, *models, focus=lambda: self._focus)

        self.tasks.start(
            "Loading the models", work, on_step=partial(self._show, panes), on_end=self._draw
        )

    def leave(self) -> None:
        self.tasks.abandon()
        self.heatmaps, panes, self.panes = {}, self.panes, None
        if panes:
            panes.close()
        self._choice.hide()
        self.button.setText("Show before and after")
        self.button.setEnabled(self._current.slide is not None)

    def _show(self, panes: PaneLayers, heatmaps: dict[str, Heatmap]) -> None:
        self.heatmaps = heatmaps
        if not self.panes:
            self.panes = panes
            self.shown.clear()
            self.shown.addItem("All classes", None)
            for name in heatmaps["before"].classes:
                self.shown.addItem(f"Probability of {name}", name)
            self._choice.show()
            self.button.setText("Close the panes")
        self._focus = self._current.view
        self._draw()

    def _draw(self, *_: object) -> None:
        unchanged = dict.fromkeys(self.heatmaps, Unchanged())
        if self.panes and self.panes.add_one(unchanged):
            QTimer.singleShot(_TURN_MS, self, self._draw)  # The window's, between two layers.
        elif self.panes:
            if not self.panes.shown:
                self.panes.show(unchanged, {pane: TITLES[pane] for pane in unchanged})
            name, is_running = self.shown.currentData(), self.tasks.is_busy
            overlays = {
                p: Overlay.of(h, name, preview=is_running) for p, h in self.heatmaps.items()
            }
            self.panes.show_overlays(overlays)

    def _notice_removal(self, event: Event) -> None:
        if self.panes and event.value in self.panes.layers:
            QTimer.singleShot(0, self, self.leave)
