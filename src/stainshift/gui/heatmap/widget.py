"""Choose a model and an area of the current slide, and watch the heatmap fill in."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import napari
from qtpy.QtCore import QEvent, QTimer

from stainshift.core.errors import StainShiftError
from stainshift.core.progress import Progress
from stainshift.gui.current_slide import CurrentSlide
from stainshift.gui.handover import open_widget
from stainshift.gui.heatmap.display import Display
from stainshift.gui.heatmap.quality_picker import QualityPicker
from stainshift.gui.model_picker import ModelPicker
from stainshift.gui.parts import Dock, Folded, Note, button, choice, form, row
from stainshift.gui.spec_form import SpecForm
from stainshift.gui.tasks import TaskBar
from stainshift.gui.workspace.state import PART, SlideEntry
from stainshift.heatmaps.heatmap import PENDING, Heatmap
from stainshift.heatmaps.spec import ScanSpec
from stainshift.slides.geometry import Box

if TYPE_CHECKING:
    from shapely import Geometry

WHOLE_SLIDE, CURRENT_VIEW, OUTLINES = "Whole slide", "Current view", "My outlines"


class HeatmapWidget(Dock):
    """A run goes on when the user turns to another slide, and its map goes to its own."""

    def __init__(self, napari_viewer: "napari.viewer.Viewer") -> None:
        super().__init__()
        self.current = current = CurrentSlide.of(napari_viewer)
        self._scored: SlideEntry | None = None
        self._heatmap: Heatmap | None = None
        self._focus: Box | None = None

        self.models, self.quality, self.hint = ModelPicker(), QualityPicker(), Note()
        self.area = choice(
            ((name, name) for name in (WHOLE_SLIDE, CURRENT_VIEW, OUTLINES)),
            "The part of the slide to score.",
        )
        self.stride = choice(
            [("Usual", 1.0), ("Fine (4 × the time)", 0.5), ("Finest (16 × the time)", 0.25)],
            "A finer map scores overlapping patches: a stride of a half or a quarter.",
        )
        self.form = SpecForm(ScanSpec, without=("region", "quality", "mask", "stride", "trust"))
        self.run_button = button("Run", self.run, "Score the tissue and draw the model’s map.")
        self.run_button.setMinimumWidth(90)
        self.compare_button = button(
            "Next: stains", self._compare, "See whether the model’s answer depends on the stain."
        )
        self.tasks, self.display = TaskBar(), Display(current)
        advanced = form({"Artefacts": self.quality, "Detail": self.stride}), self.form.more
        self.fill(
            *(self.models, form({"Area": row(self.area, self.run_button)})),
            *(self.hint, self.tasks, self.display),
            row(self.display.export_button, self.compare_button),
            Folded("More options", self.display.options, *advanced, self.models.trust),
        )

        current.changed.connect(self._follow_slide)
        current.workspace.maps_changed.connect(self._update_buttons)
        current.workspace.listed.connect(self._stop_if_closed)
        self.area.currentIndexChanged.connect(self._offer_drawing)
        self.tasks.busy_changed.connect(self._update_buttons)
        self.models.tasks.busy_changed.connect(self._update_buttons)
        self.models.changed.connect(self._follow_model)
        self._follow_slide()
        self._follow_model()

    def event(self, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.LayoutRequest, QEvent.Type.Resize):
            QTimer.singleShot(0, self, self._fit_table)
        return bool(super().event(event))

    def on_enter(self) -> None:
        self.display.set_in_front(True)

    def on_leave(self) -> None:
        self.display.set_in_front(False)

    def run(self) -> None:
        slide, entry = self.current.slide, self.current.entry
        assert slide and entry
        try:
            slide.require_mpp()
            spec = self.form.spec(area=self._chosen_area(), stride=self.stride.currentData())
        except StainShiftError as error:
            self.tasks.fail(error)
            return
        load, quality = self.models.loader(), self.quality.loader(slide)

        def work() -> Iterator[Progress[Heatmap]]:
            from stainshift.heatmaps.scan import ScanSettings, iter_heatmap

            settings = replace(ScanSettings.of(spec), quality=quality())
            yield from iter_heatmap(slide, load(), settings, lambda: self._focus)

        self._scored, self._heatmap, self._focus = entry, None, self.current.view
        self.tasks.start(
            "Loading the model and finding tissue",
            work,
            on_step=self._show,
            on_end=self._keep,
        )

    def _update_buttons(self, *_: object) -> None:
        entry, is_busy = self.current.entry, self.tasks.is_busy or self.models.tasks.is_busy
        self.run_button.setEnabled(not is_busy and entry is not None)
        if self._scored and self._scored is not entry:
            self.hint.say(f"Still scoring {self._scored.name}. Wait for it, or press Cancel.")
        elif entry is None:
            self.hint.say("Open a slide, then press Run.")
        elif self.current.slide and not self.current.slide.mpp:
            self.hint.say("Enter this slide’s resolution below the list, then press Run.")
        else:
            self.hint.say("" if is_busy or entry.maps else "Press Run to map this slide.")

    def _fit_table(self) -> None:
        """The table of classes scrolls, sooner than the whole tab."""
        room = self.maximumViewportSize()
        needed = self.widget().layout().totalHeightForWidth(room.width())
        if needed > 0 and self.display.results.isVisible():
            self.display.results.grow_table(room.height() - needed)

    def _follow_model(self) -> None:
        self.display.set_chosen_model(self.models.box.currentText())

    def _compare(self) -> None:
        open_widget(self.current.viewer, "Compare stains").offer(self.models)

    def _chosen_area(self) -> "Geometry | None":
        if self.area.currentData() == CURRENT_VIEW:
            return self.current.view.polygon()
        return self.current.drawn_area() if self.area.currentData() == OUTLINES else None

    def _show(self, heatmap: Heatmap) -> None:
        assert self._scored
        self._heatmap = heatmap
        if self._scored is self.current.entry:
            self._focus = self.current.view
            self.display.show_run((self._scored, heatmap))

    def _keep(self) -> None:
        """However the run has ended. A map of a part never replaces one of the whole slide."""
        entry, heatmap, self._scored, self._heatmap = self._scored, self._heatmap, None, None
        if entry and heatmap and self._is_listed(entry):
            name = heatmap.provenance["model"]["name"]
            name += PART if heatmap.is_of_part or heatmap.count(PENDING) else ""
            self.current.workspace.keep_map(entry, heatmap, name)
        self.display.show_run(None)

    def _is_listed(self, entry: SlideEntry) -> bool:
        """Another workspace may have been opened, with its own maps of the same slide."""
        return self.current.workspace.entries.get(entry.path) is entry

    def _stop_if_closed(self) -> None:
        if self.current.slide is None or not (self._scored and self._is_listed(self._scored)):
            self.tasks.cancel()

    def _follow_slide(self) -> None:
        if not self.tasks.is_busy:
            self.tasks.note.say("")
        self._stop_if_closed()
        self._update_buttons()
        self.quality.follow(self.current.slide)
        self.models.suggest_for(self.current.slide)

    def _offer_drawing(self, *_: object) -> None:
        entry = self.current.entry
        if self.area.currentData() == OUTLINES and entry and not entry.outlines:
            self.current.draw()
            self.tasks.note.say("Outline one or more areas on the slide, then press Run.")
