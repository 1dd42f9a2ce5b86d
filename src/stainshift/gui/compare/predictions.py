"""A model's heatmap on each pane, where its answer changes, and its answer along a slider."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QWidget

from stainshift.compare import predictions
from stainshift.compare.panes import ORIGINAL, SLIDERS
from stainshift.compare.predictions import UNTOUCHED, Sweep
from stainshift.core.progress import Progress
from stainshift.gui.compare.session import Session
from stainshift.gui.model_picker import ModelPicker
from stainshift.gui.parts import button, choice, column, form, row, scroll_to
from stainshift.gui.tasks import TaskBar
from stainshift.heatmaps.heatmap import Heatmap
from stainshift.heatmaps.overlays import Overlay
from stainshift.heatmaps.palette import first_malignant

if TYPE_CHECKING:
    from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg

    from stainshift.models.classifier import Classifier

NOTHING, ALL_CLASSES, FLIPS = range(3)
_SETTLE_MS = 350


class Predictions(QWidget):
    """Whatever it shows is for the present stains: a change clears it, and it is scored anew.
    `tasks` is left for the owner to place where it is always seen."""

    def __init__(self) -> None:
        super().__init__()
        self._session: Session | None = None
        self._load: Callable[[], Classifier] | None = None
        self.heatmaps: dict[str, Heatmap] = {}
        self.sweep: Sweep | None = None
        self._canvas: FigureCanvasQTAgg | None = None
        self.models = ModelPicker()
        self.overlay = choice(tip="Draw the model’s map on every pane. Press H to flick it.")
        self.slider = choice(
            ((text, name) for name, text in SLIDERS.items()), "The slider to plot along."
        )
        self.plot_button = button(
            "Plot", self.plot, "The prediction in this view, along the slider."
        )
        self.tasks, self.plot_tasks = TaskBar(), TaskBar()
        fields = {"Map": self.overlay, "Plot along": row(self.slider, self.plot_button)}
        self.setLayout(column(self.models, form(fields), self.plot_tasks))
        self._settle = QTimer(self, interval=_SETTLE_MS, singleShot=True)
        self._settle.timeout.connect(self._score)
        self.models.changed.connect(self._follow_model)
        self.models.trust.toggled.connect(self._forget_model)
        self.overlay.currentIndexChanged.connect(self._follow_overlay)
        self._follow_model()
        self.attach(None)

    def attach(self, session: Session | None) -> None:
        self._session = session
        for part in (self.overlay, self.plot_button):
            part.setEnabled(session is not None)
        self.stains_changed()

    def stains_changed(self) -> None:
        self.tasks.abandon()
        self.plot_tasks.abandon()
        if self.sweep and self._canvas:
            self.sweep = None
            self._canvas.hide()
        if self.heatmaps:
            self._show({})
        self._settle.start()

    @property
    def overlays(self) -> dict[str, Overlay]:
        mode = self.overlay.currentData()
        heatmaps = {pane: each for pane, each in self.heatmaps.items() if pane != UNTOUCHED}
        if mode == FLIPS:
            return {
                p: predictions.flip_overlay(h, self.heatmaps[UNTOUCHED])
                for p, h in heatmaps.items()
            }
        name = None if mode == ALL_CLASSES else mode
        if mode == NOTHING:
            return {}
        return {p: Overlay.of(h, name, preview=self.tasks.is_busy) for p, h in heatmaps.items()}

    def plot(self) -> None:
        session, load, slider = self._session, self._loader(), self.slider.currentData()
        assert session
        panes, settings, area = list(session.restainers), session.settings, session.view.polygon()

        def work() -> Iterator[Progress[Sweep]]:
            yield from predictions.iter_sweep(
                session.comparison, load(), panes, settings, slider, area
            )

        self.plot_tasks.start("Loading the model", work, self._draw_plot)

    def _loader(self) -> Callable[[], "Classifier"]:
        self._load = self._load or cache(self.models.loader())
        return self._load

    def _forget_model(self, *_: object) -> None:
        self._load = None
        self.stains_changed()

    def _follow_model(self) -> None:
        self._forget_model()
        chosen = self.overlay.currentData()
        self.overlay.blockSignals(True)
        self.overlay.clear()
        for text, mode in (
            ("None", NOTHING),
            ("Where its answer changes", FLIPS),
            ("All classes", ALL_CLASSES),
        ):
            self.overlay.addItem(text, mode)
        for name in self.models.config.class_names:
            self.overlay.addItem(f"Probability of {name}", name)
        self.overlay.setCurrentIndex(max(0, self.overlay.findData(chosen)))
        self.overlay.blockSignals(False)

    def _follow_overlay(self, *_: object) -> None:
        if self.overlay.currentData() == NOTHING:
            self.tasks.abandon()
            self._show({})
        elif self.heatmaps:
            self._show(self.heatmaps)
        else:
            self._score()

    def _score(self) -> None:
        if (session := self._session) is None or self.overlay.currentData() == NOTHING:
            return
        load, restainers = self._loader(), session.restainers
        self._focus = session.view

        def work() -> Iterator[Progress[dict[str, Heatmap]]]:
            slide = session.comparison.slide
            yield from predictions.iter_pane_heatmaps(
                slide, load(), restainers, focus=lambda: self._focus
            )

        def follow(heatmaps: dict[str, Heatmap]) -> None:
            self._focus = session.view
            self._show(heatmaps)

        self.tasks.start(
            "Loading the model", work, on_step=follow, on_end=lambda: self._show(self.heatmaps)
        )

    def _show(self, heatmaps: dict[str, Heatmap]) -> None:
        self.heatmaps = heatmaps
        overlays = self.overlays
        if self._session is None:
            return
        shares = {
            pane: predictions.flipped_share(heatmaps[pane], heatmaps[UNTOUCHED])
            for pane in overlays
            if pane != ORIGINAL
        }
        self._session.show_overlays(
            overlays, {p: f"{100 * s:.0f} % of the answers change" for p, s in shares.items()}
        )

    def _draw_plot(self, sweep: Sweep) -> None:
        from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
        from matplotlib.figure import Figure

        from stainshift.compare.plot import draw_sweep

        if self._canvas is None:
            self._canvas = FigureCanvasQTAgg(Figure(layout="constrained"))
            self._canvas.setFixedHeight(250)
            self.layout().addWidget(self._canvas)
        self.sweep, chosen = sweep, self.overlay.currentData()
        likeliest = sweep.classes[int(np.argmax(sweep.untouched.mean(axis=0)))]
        name = chosen if chosen in sweep.classes else first_malignant(sweep.classes) or likeliest
        self._canvas.figure.clear()
        draw_sweep(self._canvas.figure, sweep, name)
        self._canvas.draw()
        self._canvas.show()
        QTimer.singleShot(0, self, lambda: scroll_to(self._canvas))
