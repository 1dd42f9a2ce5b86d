"""The overlay of where structure changed, which follows the view and the sliders."""

from collections.abc import Iterator

from napari import Viewer
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QCheckBox, QWidget

from stainshift.compare.panes import ORIGINAL
from stainshift.core.progress import Progress
from stainshift.gui.compare.session import Session
from stainshift.gui.parts import column
from stainshift.gui.tasks import TaskBar
from stainshift.heatmaps.overlays import Overlay

_SETTLE_MS = 400


class SsimOverlay(QWidget):
    def __init__(self, viewer: Viewer) -> None:
        super().__init__()
        self._session: Session | None = None
        self.overlays: dict[str, Overlay] = {}
        self.tick, self.tasks = QCheckBox("Show where structure changed"), TaskBar(interval_ms=50)
        self.tick.setToolTip("Green where a pane’s detail differs from the original’s. Zoom in.")
        self.setLayout(column(self.tick, self.tasks))
        self._settle = QTimer(self, interval=_SETTLE_MS, singleShot=True)
        self._settle.timeout.connect(self._measure)
        self.tick.toggled.connect(self.refresh)
        viewer.scene.camera.events.center.connect(self._follow_view)
        viewer.scene.camera.events.zoom.connect(self._follow_view)

    def attach(self, session: Session | None) -> None:
        self._session = session
        self.refresh()

    def refresh(self, *_: object) -> None:
        """What is shown belongs to the old stains, so it goes at once."""
        if self.overlays:
            self._show({})
        self._follow_view()

    def _follow_view(self, *_: object) -> None:
        self.tasks.abandon()
        if self.tick.isChecked():
            self._settle.start()

    def _measure(self) -> None:
        if not (session := self._session) or not self.tick.isChecked():
            return
        restainers = {pane: session.shown[pane] for pane in session.restainers if pane != ORIGINAL}
        view = session.view

        def work() -> Iterator[Progress[dict[str, Overlay]]]:
            from stainshift.compare.ssim_overlay import iter_structure_changes

            return iter_structure_changes(session.comparison.slide, restainers, view)

        self.tasks.start("Comparing structure", work, self._show)

    def _show(self, overlays: dict[str, Overlay]) -> None:
        self.overlays = overlays
        if self._session:
            remarks = {
                pane: "changes in green" if (each.values > 0).any() else "no change at this zoom"
                for pane, each in overlays.items()
            }
            self._session.show_overlays(overlays, remarks)
