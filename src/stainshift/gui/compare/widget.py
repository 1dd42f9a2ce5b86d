"""The same field under several stains, in linked panes that follow the sliders."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import napari
from napari.utils.events import Event
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QFileDialog

from stainshift.compare.panes import ORIGINAL, Comparison, Recipe
from stainshift.core.progress import Progress
from stainshift.gui import slide_layers, workarounds
from stainshift.gui.compare.controls import Controls
from stainshift.gui.compare.network import NetworkRendering
from stainshift.gui.compare.predictions import Predictions
from stainshift.gui.compare.session import Session
from stainshift.gui.compare.ssim_overlay import SsimOverlay
from stainshift.gui.handover import open_widget
from stainshift.gui.model_picker import ModelPicker
from stainshift.gui.parts import Dock, Folded, Note, button, row
from stainshift.gui.slide_picker import SlidePicker
from stainshift.gui.tasks import TaskBar, single_step
from stainshift.methods import NORMALISERS

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class CompareWidget(Dock):
    def __init__(self, napari_viewer: "napari.viewer.Viewer") -> None:
        super().__init__()
        self._viewer = viewer = workarounds.unwrapped(napari_viewer)
        slide_layers.prepare_viewer(viewer)
        self._comparison: Comparison | None = None
        # In a list, so that the panes can still be closed once the widget is gone.
        sessions = self._sessions = list[Session]()

        def close_panes() -> None:
            if sessions and viewer.layers:
                sessions.pop().panes.close()

        self.destroyed.connect(close_panes)

        self.slides = SlidePicker(viewer)
        self.controls, self.predictions = Controls(viewer, self.slides), Predictions()
        self.start_button = button("Compare", self.toggle)
        self.save_button = button("Save figure…", self._browse)
        self.tasks, self.save_tasks = TaskBar(interval_ms=10), TaskBar(interval_ms=50)
        self.network, self.structure = NetworkRendering(viewer), SsimOverlay(viewer)
        self.hint, self.adapt_button = Note(), button("Next: adapt the model", self._adapt)
        self.model_box = Folded("Does the model depend on the stain?", self.predictions)
        self.fill(
            *(self.hint, self.slides, row(self.start_button, self.save_button), self.adapt_button),
            *(self.tasks, self.save_tasks, self.predictions.tasks, self.predictions.key),
            self.network,
            *(self.controls, self.structure, self.model_box),
            Folded("More options", self.controls.extra_ticks, self.predictions.models.trust),
        )

        self.controls.gan.gallery_button.clicked.connect(self.show_gallery)
        self.slides.changed.connect(self._follow_slide)
        self.network.busy_changed.connect(self.structure.refresh)
        # A pane has room for one overlay.
        self.structure.tick.clicked.connect(lambda: self.predictions.overlay.setCurrentIndex(0))
        self.predictions.overlay.activated.connect(lambda: self.structure.tick.setChecked(False))
        self.controls.changed.connect(self._follow_controls)
        self.controls.refit_needed.connect(self._refit_if_comparing)
        for picker in (self.controls.reference_a, self.controls.reference_b):
            picker.drawing_wanted.connect(self.leave)
        viewer.layers.events.removed.connect(self._notice_removal)
        self._follow_slide()

    @property
    def session(self) -> Session | None:
        return self._sessions[0] if self._sessions else None

    def offer(self, models: ModelPicker) -> None:
        self.predictions.models.take_over(models)
        if self.slides.slide and not self.session:
            self._fit()

    def toggle(self) -> None:
        self.leave() if self.session else self._fit()

    def leave(self) -> None:
        self.tasks.abandon()
        self.predictions.attach(None)
        self.network.attach(None)
        self.structure.attach(None)
        if self._sessions:
            self._sessions.pop().panes.close()
        self.controls.swatches.hide()
        self._update_buttons()

    def save_figure(self, path: Path) -> None:
        from stainshift.compare.figure import Panel, caption, save_figure

        session, overlays = self.session, self.structure.overlays or self.predictions.overlays
        assert session
        panels = [Panel(session.labels[p], r, overlays.get(p)) for p, r in session.shown.items()]
        text = caption(
            session.recipe, self.controls.reference_a.name, self.controls.reference_b.name
        )
        slide, view = session.comparison.slide, session.view
        work = single_step("Saving", lambda: save_figure(slide, panels, view, path, text, True))
        self.save_tasks.start("Saving", work, lambda _: self.save_tasks.note.say(f"Saved {path}"))

    def show_gallery(self) -> None:
        """For the middle of the current view."""
        if (comparison := self._comparison_of_slide()) is None:
            return
        gan, view = self.controls.gan.recipe, slide_layers.view_box(self._viewer, self.slides.layer)

        def work() -> Iterator[Progress["Figure | None"]]:
            from stainshift.compare.gallery import field_of
            from stainshift.histaugan.gallery import iter_gallery

            field = field_of(comparison.slide, (view.x + view.width / 2, view.y + view.height / 2))
            yield from iter_gallery(comparison.fitted_gan(gan), field, gan.domain_a, gan.domain_b)

        def show(figure: "Figure | None") -> None:
            from stainshift.gui.compare.gallery import GalleryWindow

            assert figure
            GalleryWindow(self, figure).show()

        self.controls.gan.tasks.start("Rendering the gallery", work, show)

    def _adapt(self) -> None:
        self.leave()
        open_widget(self._viewer, "Adapt").offer(self.predictions.models)

    def _comparison_of_slide(self) -> Comparison | None:
        if self._comparison is None or self._comparison.slide is not self.slides.slide:
            self._comparison = Comparison(self.slides.slide) if self.slides.slide else None
        return self._comparison

    def _browse(self) -> None:
        kinds = "Figure (*.png *.pdf *.svg *.jpg *.tiff)"
        # The dialog asks before replacing a file.
        if name := QFileDialog.getSaveFileName(self, "Save the panes", "stains.png", kinds)[0]:
            self.save_figure(Path(name))

    def _fit(self) -> None:
        """Does each pane's slow first step off the main thread; the sliders then need none."""
        comparison, layer = self._comparison_of_slide(), self.slides.layer
        assert comparison
        recipe = self.controls.recipe
        panes = self.controls.panes or [ORIGINAL]

        def show(_: object) -> None:
            if not self.session:
                self._sessions.append(Session(self._viewer, layer, comparison))
            self._show(panes, recipe)
            self._update_buttons()

        work = single_step("Fitting", lambda: comparison.prepare(panes, recipe))
        self.tasks.start("Measuring the stains", work, show)

    def _show(self, panes: list[str], fitted: Recipe) -> None:
        """The sliders are read now; the choices that need fitting are those of `fitted`."""
        session = self.session
        assert session
        self.predictions.attach(session)
        session.show(panes, fitted.with_sliders_of(self.controls.recipe))
        self.network.attach(session)
        self.structure.attach(session)
        if method := next((p for p in panes if p in NORMALISERS and p != "reinhard"), None):
            stains = (
                session.comparison.sample.stains(method),
                session.recipe.reference.stains(method),
            )
            self.controls.swatches.show_stains(method, *stains)
        else:
            self.controls.swatches.hide()

    def _follow_controls(self) -> None:
        if self.session:
            self._show(list(self.session.restainers), self.session.recipe)

    def _refit_if_comparing(self) -> None:
        if self.session or self.tasks.is_busy:
            self._fit()

    def _follow_slide(self) -> None:
        """Leaving waits a moment, since the layer list may be in the middle of a change."""
        self.predictions.models.suggest_for(self.slides.slide)
        if self._comparison and self._comparison.slide is not self.slides.slide:
            self._comparison = None
            self.tasks.abandon()
            QTimer.singleShot(0, self, self._leave_for_another_slide)
        self._update_buttons()

    def _leave_for_another_slide(self) -> None:
        if self.session:
            is_same_layer = self.session.slide_layer is self.slides.layer
            self.session.panes.forget_slides()
            self.leave()
            if self.slides.layer is not None:
                self.slides.bring_forward()
                self._viewer.fit_to_view(layers=[self.slides.layer])
            if is_same_layer:
                self._fit()

    def _notice_removal(self, event: Event) -> None:
        if self.session and event.value in self.session.panes.layers:
            QTimer.singleShot(0, self, self.leave)

    def _update_buttons(self) -> None:
        self.start_button.setText("Leave the comparison" if self.session else "Compare")
        self.start_button.setEnabled(self.slides.slide is not None)
        self.save_button.setEnabled(self.session is not None)
