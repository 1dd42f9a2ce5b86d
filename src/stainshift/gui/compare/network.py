"""Replacing a pane's colour preview with the network's own rendering, once the view is at rest."""

from collections.abc import Iterator

from napari import Viewer
from qtpy.QtCore import QTimer

from stainshift.compare.network import iter_network_views
from stainshift.compare.panes import GAN_PANES
from stainshift.core.progress import Progress
from stainshift.gui.compare.session import Session
from stainshift.gui.tasks import TaskBar
from stainshift.slides.geometry import Box
from stainshift.stains.restainer import Restainer

_SETTLE_MS = 300


class NetworkRendering(TaskBar):
    def __init__(self, viewer: Viewer) -> None:
        super().__init__(interval_ms=100)
        self._session: Session | None = None
        self._rendered: Box | None = None
        self._settle = QTimer(self, interval=_SETTLE_MS, singleShot=True)
        self._settle.timeout.connect(self._render)
        for event in (
            viewer.scene.camera.events.center,
            viewer.scene.camera.events.zoom,
            viewer.canvas.events.size,
        ):
            event.connect(self._follow_view)

    def attach(self, session: Session | None) -> None:
        """Call it whenever the panes have been given new previews."""
        self._session, self._rendered = session, None
        self._follow_view()

    def _follow_view(self, *_: object) -> None:
        self.abandon()
        if not (session := self._session) or not session.has_network:
            return
        view = session.full_resolution_view
        if view is None or self._rendered is None or view.overlap(self._rendered) != view:
            if self._rendered is not None:
                session.show_network({})
            self._rendered = None
            self._settle.start()

    def _render(self) -> None:
        if not (session := self._session) or not (view := session.full_resolution_view):
            return
        comparison, settings, previews = session.comparison, session.settings, session.restainers

        def work() -> Iterator[Progress[dict[str, Restainer]]]:
            networks = {
                pane: comparison.network(pane, settings) for pane in previews if pane in GAN_PANES
            }
            return iter_network_views(comparison.slide, networks, previews, view)

        def show(patched: dict[str, Restainer]) -> None:
            self._rendered = view
            session.show_network(patched)

        self.start("Rendering with the network", work, show)
