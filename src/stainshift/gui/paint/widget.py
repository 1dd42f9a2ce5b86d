"""Paint a few strokes of each class, and watch the map follow."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import napari
from napari.utils.events import Event

from stainshift.core.errors import OptionError, StainShiftError
from stainshift.core.progress import Progress
from stainshift.data.strokes import Painting
from stainshift.gui import slide_layers, workarounds
from stainshift.gui.handover import open_widget
from stainshift.gui.job_panel import JobPanel
from stainshift.gui.output_picker import OutputPicker
from stainshift.gui.paint.canvas import MOVE, SIMILAR, Canvas, go_to, mark, unmark
from stainshift.gui.paint.controls import Controls
from stainshift.gui.paint.painting_picker import PaintingPicker
from stainshift.gui.paint.patches import Patches, Spot
from stainshift.gui.parts import Dock, Folded, Note, button, form
from stainshift.gui.slide_picker import SlidePicker
from stainshift.gui.spec_form import SpecForm
from stainshift.gui.tasks import TaskBar, single_step
from stainshift.jobs.spec import FeaturesSpec
from stainshift.slides.geometry import Box

if TYPE_CHECKING:
    from stainshift.training.held_out import HeldOut
    from stainshift.training.painting import LiveSlide, Outcome, Painter

_INTRODUCTION = (
    "Teach a model by painting a few strokes of each class. Each slide is read once, starting "
    "where you look, and you can paint meanwhile."
)
_FIRST_STROKES = (
    "Choose a class and paint some of its tissue. The map appears with the second class."
)


class PaintWidget(Dock):
    def __init__(self, napari_viewer: "napari.viewer.Viewer") -> None:
        super().__init__()
        self._viewer = viewer = workarounds.unwrapped(napari_viewer)
        slide_layers.prepare_viewer(viewer)
        self.painter: Painter | None = None
        self.live: LiveSlide | None = None
        self.canvas: Canvas | None = None
        self._followed: object = None
        self._focus: Box | None = None

        self.slides, self.paintings = SlidePicker(viewer), PaintingPicker()
        self.controls, self.patches, self.note = Controls(), Patches(), Note()
        self.reading, self.saving = TaskBar(), TaskBar(interval_ms=50)
        self.fitting = TaskBar(interval_ms=15, is_quiet=True)
        self.start_button = button(
            "Start painting", self.start, "Read this slide, and paint on it."
        )
        self.save_button = button(
            "Save model", self.save, "Keep the model that is shown, and open it in Heatmap."
        )
        self.output = OutputPicker()
        self.output.setToolTip("The folder for the model.")
        self.cohort, self.jobs = (
            SpecForm(FeaturesSpec, ["encoder"]),
            JobPanel([FeaturesSpec.command]),
        )
        tip = "Read these slides once now, so that searching and painting them needs no wait."
        self.encode_button = button("Encode these slides", self.encode_cohort, tip)
        self.fill(
            *(self.slides, self.paintings, self.start_button, self.controls, self.reading),
            *(self.fitting, self.note, self.patches, self.save_button, self.saving),
            Folded(
                "More options",
                form({"Save as": self.output}),
                Folded(
                    "Encode many slides in the background",
                    *(self.cohort.main, Folded("Its options", self.cohort.more)),
                    *(self.encode_button, self.jobs),
                ),
            ),
        )

        self.note.setToolTip(
            "Each stroke, or slide, is judged by a model that has not seen it. All classes count "
            "the same."
        )
        self.slides.changed.connect(self._follow_slide)
        self.paintings.changed.connect(self._close_painting)
        self.controls.changed.connect(self._take_up_tool)
        self.controls.opacity.changed.connect(self._set_opacity)
        self.controls.named.connect(self._name_class)
        self.controls.undo_asked.connect(self.undo)
        self.patches.chosen.connect(self._go_to)
        self.jobs.changed.connect(self.patches.forget_cohort)
        self.reading.busy_changed.connect(self._update_buttons)
        viewer.layers.events.removed.connect(self._follow_removed)
        self.output.offer("painted-model")
        self.cohort.picker("out", OutputPicker).offer("features")
        self._follow_slide()

    def start(self) -> None:
        """A saved painting opens its last slide, if none is open."""
        try:
            painting = self.painter.painting if self.painter else self.paintings.painting()
            if self.slides.slide is None:
                if not painting.record.slides:
                    raise OptionError("Open a slide first.")
                self._open(*((last := painting.record.slides[-1]).path, last.mpp), self.start)
                return
            self.slides.slide.require_mpp()
        except StainShiftError as error:
            self.reading.fail(error)
            return
        self._read(painting)

    def undo(self) -> None:
        self._edit(lambda painting, live: painting.undo(live.painted))

    def save(self) -> None:
        painter, live, out = self.painter, self.live, self.output.path
        assert painter and live
        self.saving.start(
            "Saving", single_step("Saving", lambda: painter.save(live, out)), self._hand_over
        )

    def encode_cohort(self) -> None:
        """With the painting's encoder."""
        self.jobs.start(lambda: self.cohort.spec(encoder=self.paintings.painting().record.encoder))

    def _read(self, painting: Painting) -> None:
        self._stop()
        known, slide = self.painter, self.slides.slide
        assert slide

        def work() -> Iterator[Progress[tuple["Painter", "LiveSlide"]]]:
            from stainshift.models.encoders import load_encoder
            from stainshift.training.painting import Painter

            painter = known or Painter(painting, load_encoder(painting.record.encoder))
            for step in painter.open(slide).fill(lambda: self._focus):
                yield Progress(step.stage, step.done, step.total, (painter, step.result))

        self._focus = slide_layers.view_box(self._viewer, self.slides.layer)
        self.reading.start("Finding the tissue", work, on_step=self._grow, on_end=self._refit)

    def _grow(self, step: tuple["Painter", "LiveSlide"]) -> None:
        self._focus = slide_layers.view_box(self._viewer, self.slides.layer)
        if self.live is None:
            self.painter, self.live = step
            self.canvas = Canvas(self._viewer, self.slides.layer, self.live.grid)
            self.canvas.stroked.connect(self._keep_stroke)
            self.canvas.undo_asked.connect(self.undo)
            self.canvas.clicked.connect(self._search)
            self._show_painting()
            self._set_opacity()
            self._take_up_tool()
        if not self.fitting.is_busy:
            self._refit()

    def _stop(self) -> None:
        canvas, self.canvas, self.live = self.canvas, None, None
        self.reading.abandon()
        self.fitting.abandon()
        self.patches.suggest(None, [])
        self.save_button.setEnabled(False)
        self.note.say(_INTRODUCTION)
        if canvas:
            canvas.remove()
        unmark(self._viewer)
        self._update_buttons()

    def _close_painting(self) -> None:
        self.painter = None
        self._stop()

    def _follow_slide(self) -> None:
        """Out of sight, it does not start to encode each slide that another widget opens."""
        slide = self.slides.slide
        if (followed := (self.slides.layer, slide and slide.mpp)) == self._followed:
            return
        self._followed, was_painting = followed, self.live is not None or self.reading.is_busy
        if self.painter is None:
            self.paintings.suggest_for(slide.path if slide else None)
        self._stop()
        if was_painting and slide and not self.visibleRegion().isEmpty():
            self.start()

    def _follow_removed(self, event: Event) -> None:
        if self.canvas and event.value in self.canvas.layers:
            self._stop()

    def _keep_stroke(self) -> None:
        if canvas := self.canvas:
            self._edit(
                lambda painting, live: painting.paint(live.painted, live.grid, canvas.strokes.data)
            )

    def _name_class(self, index: int, name: str) -> None:
        self._edit(lambda painting, _: painting.name_class(index, name))

    def _edit(self, change: "Callable[[Painting, LiveSlide], object]") -> None:
        """What cannot be saved is taken off the screen again."""
        if not (self.painter and self.live):
            return
        try:
            change(self.painter.painting, self.live)
            self.saving.note.say("")
        except StainShiftError as error:
            self.saving.fail(error)
        self._refit()
        self._show_painting()

    def _show_painting(self) -> None:
        assert self.painter and self.live and self.canvas
        painting = self.painter.painting
        self.controls.show_classes(painting.record.classes)
        self.canvas.colour(painting.record.classes)
        self.canvas.show_labels(painting.labels(self.live.painted, self.live.grid))
        self.controls.undo_button.setEnabled(painting.can_undo(self.live.painted))
        if painting.record.slides:
            self.paintings.choose(painting.folder, quietly=True)
        self._update_buttons()

    def _refit(self) -> None:
        if (painter := self.painter) and (live := self.live):
            self.fitting.start("Learning", lambda: painter.update(live), on_step=self._show)

    def _show(self, outcome: "Outcome") -> None:
        assert self.canvas and self.live
        self.canvas.show_calls(outcome.calls)
        self.save_button.setEnabled(outcome.fitted is not None)
        if outcome.is_final:
            verdict = _accuracy(outcome.held_out) if outcome.fitted else _FIRST_STROKES
            self.note.say(" ".join([verdict, *outcome.remarks]))
            self.patches.suggest(self.live.features.slide, outcome.suggestions)

    def _take_up_tool(self) -> None:
        self.patches.switch(is_searching=self.controls.tool == SIMILAR)
        if self.canvas:
            self.canvas.show(True)
            self.canvas.take_up(
                self.controls.tool, self.controls.label, self.controls.brush.value()
            )

    def _set_opacity(self, *_: object) -> None:
        if self.canvas:
            self.canvas.map.opacity = self.controls.opacity.value

    def _update_buttons(self, *_: object) -> None:
        is_unread = self.live is None or not self.live.is_filled
        self.start_button.setVisible(is_unread and not self.reading.is_busy)
        is_new = self.paintings.is_new
        text = "Read the rest" if self.live else "Start painting" if is_new else "Go on painting"
        self.start_button.setText(text)
        for part in (self.controls, self.patches, self.save_button):
            part.setVisible(self.live is not None)

    def _search(self, x: float, y: float) -> None:
        if self.live:
            if cell := self.live.grid.cell_at(x, y):
                mark(self._viewer, self.slides.layer, self.live.grid.box(*cell))
            self.patches.search(self.live.features, x, y)

    def _go_to(self, spot: Spot) -> None:
        path, mpp, box = spot
        self._open(path, mpp, lambda: go_to(self._viewer, self.slides.layer, box))

    def _open(self, path: Path, mpp: float | None, then: Callable[[], object]) -> None:
        for layer in list(self._viewer.layers):
            if (slide := slide_layers.slide_of(layer)) and slide.path == path:
                layer.visible = True
                then()
                return
        work = single_step("Opening", lambda: slide_layers.open_for_viewing(path, mpp))
        self.slides.tasks.start(
            f"Opening {path.name}",
            work,
            lambda opened: (slide_layers.add_slide(self._viewer, opened), then()),
        )

    def _hand_over(self, out: Path) -> None:
        self.controls.tools[MOVE].click()
        if self.canvas:
            self.canvas.show(False)
        self.saving.note.say(f"Saved as {out}")
        self.output.offer("painted-model")
        open_widget(self._viewer, "Heatmap").models.choose(out)


def _accuracy(held_out: "list[HeldOut]") -> str:
    if not held_out:
        return "Paint each class in a second place, to see how often the model is right."
    shares = (f"on {each.unit} held out: {100 * each.balanced_accuracy:.0f} %" for each in held_out)
    text = f"Accuracy {'; '.join(shares)}."
    if held_out[0].untested:
        text += f" Needs a second stroke: {', '.join(held_out[0].untested)}."
    return text + " Expect less on other slides." * (held_out[-1].unit == "strokes")
