"""The same field under several stains, in linked panes that follow the sliders."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import napari
from napari.utils.events import Event
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QFileDialog

from stainshift.compare.panes import REFERENCE, Comparison
from stainshift.core.progress import Progress
from stainshift.gui.compare.controls import Controls
from stainshift.gui.compare.network import NetworkRendering
from stainshift.gui.compare.predictions import Predictions
from stainshift.gui.compare.session import Prepared, Session
from stainshift.gui.compare.ssim_overlay import SsimOverlay
from stainshift.gui.current_slide import CurrentSlide
from stainshift.gui.handover import open_widget
from stainshift.gui.latest import LatestTask
from stainshift.gui.model_picker import ModelPicker
from stainshift.gui.parts import Dock, Folded, Note, button, row
from stainshift.gui.tasks import TaskBar, single_step

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SETTLE_MS = 300


class CompareWidget(Dock):
    def __init__(self, napari_viewer: "napari.viewer.Viewer") -> None:
        super().__init__()
        self.current = current = CurrentSlide.of(napari_viewer)
        viewer = current.viewer
        self._comparison: Comparison | None = None
        self._goes_on = False
        # In a list, so that the panes can still be closed once the widget is gone.
        sessions = self._sessions = list[Session]()
        self.destroyed.connect(
            lambda: sessions.pop().panes.close() if sessions and viewer.layers else None
        )

        self.controls, self.predictions = Controls(viewer), Predictions()
        self.start_button = button(
            "Compare", self.toggle, "Show this slide in the target’s stain, by several methods."
        )
        self.save_button = button("Save figure…", self._browse, "Save the panes as one picture.")
        self.adapt_button = button(
            "Next: adapt", self._adapt, "Teach the model this lab’s stain, in the Adapt tab."
        )
        self.tasks, self._placing = LatestTask(), LatestTask()
        self.save_tasks, self.hint, self.status = TaskBar(interval_ms=50), Note(), Note()
        self.network, self.structure = NetworkRendering(viewer), SsimOverlay(viewer)
        self.model_box = Folded("Does the model depend on the stain?", self.predictions)
        self.fill(
            *(self.hint, row(self.start_button, self.save_button, self.adapt_button)),
            *(self.status, self.tasks, self.save_tasks, self.predictions.tasks, self.network),
            *(self.controls, self.structure, self.model_box),
            Folded("HistAuGAN’s styles", self.controls.gan),
            Folded("More options", self.controls.more, self.predictions.models.trust),
        )

        self._at_rest = QTimer(self, interval=_SETTLE_MS, singleShot=True)
        self._at_rest.timeout.connect(self._place_reference)
        self._slow = QTimer(self, interval=_SETTLE_MS, singleShot=True)
        self._slow.timeout.connect(self._update_buttons)
        for event in (viewer.scene.camera.events.center, viewer.scene.camera.events.zoom):
            event.connect(self._follow_view)
        self.controls.gan.gallery_button.clicked.connect(self.show_gallery)
        self.network.busy_changed.connect(self.structure.refresh)
        # A pane has room for one overlay.
        self.structure.tick.clicked.connect(lambda: self.predictions.overlay.setCurrentIndex(0))
        self.predictions.overlay.activated.connect(lambda: self.structure.tick.setChecked(False))
        self.controls.changed.connect(self._prepare)
        self.tasks.busy_changed.connect(self._follow_work)
        viewer.layers.events.removed.connect(self._notice_removal)
        current.canvas_wanted.connect(self._give_way)
        current.changed.connect(self._follow_slide)
        self._follow_slide()

    @property
    def session(self) -> Session | None:
        return self._sessions[0] if self._sessions else None

    def on_leave(self) -> None:
        self.leave()

    def offer(self, models: ModelPicker) -> None:
        self.predictions.models.take_over(models)
        if self.current.slide and not self.session:
            self.toggle()

    def toggle(self) -> None:
        if self.session:
            self.leave()
        elif comparison := self._comparison_of_slide():
            self.current.canvas_wanted.emit()
            self._sessions.append(Session(self.current, comparison))
            self._prepare()
            self._update_buttons()

    def leave(self) -> None:
        self._goes_on = False
        if not self.session:
            return
        session = self._sessions.pop()
        for tasks in (self.tasks, self._placing):
            tasks.abandon()
        for part in (self.predictions, self.network, self.structure):
            part.attach(None)
        session.panes.close()
        self.controls.swatches.hide()
        self._update_buttons()

    def save_figure(self, path: Path) -> None:
        session, entry = self.session, self.current.entry
        assert session and entry
        captions, shown = session.captions, session.shown
        drawn = {pane: session.panes.drawn(pane) for pane in shown}
        slide, view, settings = session.comparison.slide, session.view, session.settings
        outlines = list(entry.outlines)

        def save() -> None:
            from stainshift.compare.figure import Panel, caption, save_figure

            panels = [
                Panel(
                    "\n".join(filter(None, captions[pane])),
                    restainer,
                    *drawn[pane],
                    outlines * (pane != REFERENCE),
                )
                for pane, restainer in shown.items()
            ]
            save_figure(slide, panels, view, path, caption(settings), overwrite=True)

        work = single_step("Saving", save)
        self.save_tasks.start("Saving", work, lambda _: self.save_tasks.note.say(f"Saved {path}"))

    def show_gallery(self) -> None:
        """For the middle of the current view."""
        if (comparison := self._comparison_of_slide()) is None:
            self.controls.gan.tasks.note.say("Open a slide first.")
            return
        settings, view = self.controls.settings, self.current.view

        def work() -> Iterator[Progress["Figure | None"]]:
            from stainshift.compare.gallery import field_of
            from stainshift.histaugan.gallery import iter_gallery

            assert settings.gan
            field = field_of(comparison.slide, (view.x + view.width / 2, view.y + view.height / 2))
            first, second = comparison.nearest_domains(settings)
            yield from iter_gallery(comparison.fitted_gan(settings.gan), field, first, second)

        def show(figure: "Figure | None") -> None:
            from stainshift.gui.compare.gallery import GalleryWindow

            assert figure
            GalleryWindow(self, figure).show()

        self.controls.gan.tasks.start("Rendering the gallery", work, show)

    def _adapt(self) -> None:
        self.leave()
        open_widget(self.current.viewer, "Adapt").offer(self.predictions.models)

    def _comparison_of_slide(self) -> Comparison | None:
        slide = self.current.slide
        if self._comparison is None or self._comparison.slide is not slide:
            self._comparison = Comparison(slide) if slide else None
        return self._comparison

    def _browse(self) -> None:
        kinds = "Figure (*.png *.pdf *.svg *.jpg *.tiff)"
        # The dialog asks before replacing a file.
        if name := QFileDialog.getSaveFileName(self, "Save the panes", "stains.png", kinds)[0]:
            self.save_figure(Path(name))

    def _prepare(self) -> None:
        if session := self.session:
            work = session.preparation(self.controls.panes, self.controls.settings)
            self.tasks.request(work, self._show)

    def _show(self, prepared: Prepared) -> None:
        session = self.session
        assert session
        if session.panes.add_one(prepared.restainers, prepared.backdrops):
            self._prepare()  # The window gets a turn between two layers.
            return
        self._placing.abandon()
        session.show(prepared)
        for part in (self.predictions, self.network, self.structure):
            part.attach(session)
        self.controls.swatches.show_stains(prepared.stains)
        self._update_buttons()

    def _follow_work(self, *_: object) -> None:
        """A failure before there are panes ends the comparison, and leaves its message."""
        self._slow.start()
        if self.session and not self.session.panes.shown and not self.tasks.is_busy:
            self._sessions.pop().panes.close()
            self._update_buttons()

    def _follow_view(self, *_: object) -> None:
        if self.session:
            self._at_rest.start()

    def _place_reference(self) -> None:
        session = self.session
        if session and session.panes.shown and (place := session.reference_placement()):
            self._placing.request(place, session.show_reference)

    def _give_way(self) -> None:
        """If it is for another slide, the comparison goes on with that."""
        goes_on = self._goes_on or self.session is not None
        self.leave()
        self._goes_on = goes_on

    def _follow_slide(self) -> None:
        self.predictions.models.suggest_for(self.current.slide)
        self._comparison = None
        if self.session:
            self._give_way()
        if self._goes_on:  # The layer list may be in the middle of a change.
            QTimer.singleShot(0, self, self._go_on)
        self._update_buttons()

    def _go_on(self) -> None:
        if self._goes_on and not self.session:
            self.toggle()

    def _notice_removal(self, event: Event) -> None:
        if self.session and event.value in self.session.panes.layers:
            QTimer.singleShot(0, self, self.leave)

    def _update_buttons(self) -> None:
        session, has_slide = self.session, self.current.slide is not None
        has_panes = bool(session and session.panes.shown)
        self.start_button.setText("Close the panes" if session else "Compare")
        self.start_button.setEnabled(has_slide)
        self.save_button.setEnabled(has_panes)
        if not session:
            self.status.say(
                "Choose a target, then press Compare." if has_slide else "Open a slide first."
            )
        else:
            is_slow = not has_panes or (self.tasks.is_busy and not self._slow.isActive())
            self.status.say("Measuring the stains…" * is_slow)
