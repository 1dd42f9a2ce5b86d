"""Paint a few strokes of each class, and watch the map follow."""

from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import napari

from stainshift.core.errors import OptionError, StainShiftError
from stainshift.core.progress import Progress
from stainshift.data.strokes import Painting
from stainshift.gui.current_slide import CurrentSlide
from stainshift.gui.handover import open_widget
from stainshift.gui.job_form import JobForm
from stainshift.gui.output_picker import OutputPicker
from stainshift.gui.paint.canvas import SIMILAR, Canvas
from stainshift.gui.paint.controls import Controls
from stainshift.gui.paint.painting_picker import PaintingPicker
from stainshift.gui.paint.patches import Patches, Spot
from stainshift.gui.parts import Dock, Folded, Note, button, form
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
        self.current, self.paintings = CurrentSlide.of(napari_viewer), PaintingPicker()
        self.painter: Painter | None = None
        self.live: LiveSlide | None = None
        self._focus: Box | None = None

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
        self.cohort = JobForm(
            FeaturesSpec,
            "Read these slides",
            "Read these slides once now, so that searching and painting them needs no wait.",
            {"encoder": lambda: self.paintings.painting().record.encoder},
        )
        self.fill(
            *(self.paintings, self.start_button, self.controls, self.reading),
            *(self.fitting, self.note, self.patches, self.save_button, self.saving),
            Folded(
                "More options",
                self.paintings.encoder_row,
                form({"Save as": self.output}),
                Folded("Read many slides in the background", self.cohort),
            ),
        )

        self.note.setToolTip(
            "Each stroke, or slide, is judged by a model that has not seen it. All classes count "
            "the same."
        )
        self.current.leaving.connect(self._stop)
        self.current.changed.connect(self._follow_slide)
        self.current.outlines.tool_changed.connect(self._take_back_mouse)
        self.paintings.changed.connect(self._close_painting)
        self.controls.changed.connect(self._take_up_tool)
        self.controls.opacity.changed.connect(self._set_opacity)
        self.controls.named.connect(self._name_class)
        self.controls.undo_asked.connect(self.undo)
        self.patches.chosen.connect(self._go_to)
        self.cohort.jobs.changed.connect(self.patches.forget_cohort)
        self.reading.busy_changed.connect(self._update_buttons)
        self.output.offer("painted-model")
        self._follow_slide()

    @cached_property
    def canvas(self) -> Canvas:
        canvas = Canvas(self.current)
        canvas.stroked.connect(self._keep_stroke)
        canvas.undo_asked.connect(self.undo)
        canvas.clicked.connect(self._search)
        return canvas

    def on_enter(self) -> None:
        if self.live:
            self._take_up_tool()
        elif self.painter and self.current.slide and not self.reading.is_busy:
            self.start()
        elif self.painter is None:
            self.paintings.suggest_for(self.current.slide.path if self.current.slide else None)
            self._update_buttons()

    def on_leave(self) -> None:
        if "canvas" in vars(self):
            self.canvas.hide()

    def start(self) -> None:
        """A saved painting opens its last slide, if none is open."""
        try:
            painting = self.painter.painting if self.painter else self.paintings.painting()
            if self.current.slide is None:
                if not painting.record.slides:
                    raise OptionError("Open a slide first.")
                last = painting.record.slides[-1]
                self.current.open(last.path, last.mpp, self.start)
                return
            self.current.slide.require_mpp()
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

    def _read(self, painting: Painting) -> None:
        self._stop()
        known, slide = self.painter, self.current.slide
        assert slide

        def work() -> Iterator[Progress[tuple["Painter", "LiveSlide"]]]:
            from stainshift.models.encoders import load_encoder
            from stainshift.training.painting import Painter

            painter = known or Painter(painting, load_encoder(painting.record.encoder))
            for step in painter.open(slide).fill(lambda: self._focus):
                yield Progress(step.stage, step.done, step.total, (painter, step.result))

        self._focus = self.current.view
        self.reading.start("Finding the tissue", work, on_step=self._grow, on_end=self._refit)

    def _grow(self, step: tuple["Painter", "LiveSlide"]) -> None:
        self._focus = self.current.view
        if self.live is None:
            self.painter, self.live = step
            self.canvas.clear(self.live.grid)
            self._show_painting()
            self._set_opacity()
            self._take_up_tool()
        if not self.fitting.is_busy:
            self._refit()

    def _stop(self) -> None:
        self.on_leave()
        self.live = None
        self.reading.abandon()
        self.fitting.abandon()
        self.patches.suggest(None, [])
        self.save_button.setEnabled(False)
        self.note.say(_INTRODUCTION)
        self._update_buttons()

    def _close_painting(self) -> None:
        self._stop()
        self.painter = None

    def _follow_slide(self) -> None:
        """Out of sight, it does not start to encode each slide that is opened."""
        self._stop()
        if self.isVisible():
            self.on_enter()

    def _keep_stroke(self) -> None:
        labels = self.canvas.strokes.data
        self._edit(lambda painting, live: painting.paint(live.painted, live.grid, labels))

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
        assert self.painter and self.live
        painting = self.painter.painting
        self.controls.show_classes(painting.record.classes)
        labels = painting.labels(self.live.painted, self.live.grid)
        self.canvas.show_labels(labels, painting.record.classes)
        self.controls.undo_button.setEnabled(painting.can_undo(self.live.painted))
        if painting.record.slides:
            self.paintings.choose(painting.folder, quietly=True)
        self._update_buttons()

    def _refit(self) -> None:
        if (painter := self.painter) and (live := self.live):
            self.fitting.start("Learning", lambda: painter.update(live), on_step=self._show)

    def _show(self, outcome: "Outcome") -> None:
        assert self.live
        self.canvas.show_calls(outcome.calls)
        self.save_button.setEnabled(outcome.fitted is not None)
        if outcome.is_final:
            verdict = _accuracy(outcome.held_out) if outcome.fitted else _FIRST_STROKES
            self.note.say(" ".join([verdict, *outcome.remarks]))
            self.patches.suggest(self.live.features.slide, outcome.suggestions)

    def _take_up_tool(self) -> None:
        self.patches.switch(is_searching=self.controls.tool == SIMILAR)
        if self.live and self.isVisible():
            self.canvas.take_up(
                self.controls.tool, self.controls.label, self.controls.brush.value()
            )

    def _take_back_mouse(self) -> None:
        """From the outline tools, unless the user has selected another layer."""
        current = self.current
        is_free = (
            not current.outlines.tool and current.viewer.layers.selection.active is current.layer
        )
        if self.live and is_free and self.canvas.strokes.visible:
            self._take_up_tool()

    def _set_opacity(self, *_: object) -> None:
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
                self.canvas.mark(self.live.grid.box(*cell))
            self.patches.search(self.live.features, x, y)

    def _go_to(self, spot: Spot) -> None:
        path, mpp, box = spot
        if self.current.slide and self.current.slide.path == path:
            self.canvas.go_to(box)
        else:
            self.current.open(path, mpp, lambda: self.canvas.go_to(box))

    def _hand_over(self, out: Path) -> None:
        self.saving.note.say(f"Saved as {out}")
        self.output.offer("painted-model")
        open_widget(self.current.viewer, "Heatmap").models.choose(out)


def _accuracy(held_out: "list[HeldOut]") -> str:
    if not held_out:
        return "Paint each class in a second place, to see how often the model is right."
    shares = (
        f"{100 * each.balanced_accuracy:.0f} % of the time on {each.unit}" for each in held_out
    )
    text = f"Right {' and '.join(shares)} that it had not seen."
    if held_out[0].untested:
        text += f" Paint a second stroke of: {', '.join(held_out[0].untested)}."
    return text + " Expect less on other slides." * (held_out[-1].unit == "strokes")
