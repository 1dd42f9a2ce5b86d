"""Choose a slide, a model and an area, and watch the heatmap fill in."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import napari
from napari.layers import Image
from napari.utils.events import Event

from stainshift.core.errors import StainShiftError
from stainshift.core.progress import Progress
from stainshift.gui import slide_layers, workarounds
from stainshift.gui.grid_clipping import clip_overlays
from stainshift.gui.handover import open_widget
from stainshift.gui.heatmap import overlay
from stainshift.gui.heatmap.display import Display
from stainshift.gui.heatmap.quality_picker import QualityPicker
from stainshift.gui.model_picker import ModelPicker
from stainshift.gui.parts import Dock, Folded, button, choice, form, row
from stainshift.gui.slide_picker import SlidePicker
from stainshift.gui.spec_form import SpecForm
from stainshift.gui.tasks import TaskBar
from stainshift.heatmaps.heatmap import Heatmap
from stainshift.heatmaps.palette import first_malignant
from stainshift.heatmaps.spec import ScanSpec
from stainshift.slides.geometry import Box

if TYPE_CHECKING:
    from shapely import Geometry

WHOLE_SLIDE, CURRENT_VIEW, DRAWN_SHAPES = "Whole slide", "Current view", "Drawn shapes"


class HeatmapWidget(Dock):
    def __init__(self, napari_viewer: "napari.viewer.Viewer") -> None:
        super().__init__()
        self._viewer = viewer = workarounds.unwrapped(napari_viewer)
        slide_layers.prepare_viewer(viewer)
        clip_overlays(viewer, slide_layers.GRID_KEY)
        self._slide_layer: Image | None = None
        self._heatmap_layer: Image | None = None
        self._focus: Box | None = None

        self.slides, self.models = SlidePicker(viewer), ModelPicker()
        self.area = choice((name, name) for name in (WHOLE_SLIDE, CURRENT_VIEW, DRAWN_SHAPES))
        self.quality = QualityPicker()
        self.stride = choice(
            [("One patch", 1.0), ("Half (4 × the time)", 0.5), ("Quarter (16 × the time)", 0.25)],
            "The step between patches. A smaller step gives a finer map.",
        )
        self.form = SpecForm(ScanSpec, without=("region", "quality", "mask", "stride", "trust"))
        self.run_button = button("Run", self.run)
        self.compare_button = button("Next: stains", self._compare)
        self.tasks, self.display = TaskBar(), Display(viewer)
        advanced = form({"Quality": self.quality, "Stride": self.stride}), self.form.more
        self.fill(
            *(self.slides, self.models, form({"Area": self.area})),
            Folded("More options", *advanced, self.models.trust),
            row(self.run_button, self.display.export_button, self.compare_button),
            *(self.tasks, self.display),
        )

        self.slides.changed.connect(self._follow_slide)
        self.models.changed.connect(self._follow_model)
        self.area.currentIndexChanged.connect(self._offer_drawing)
        self.tasks.busy_changed.connect(self._update_run_button)
        self.models.tasks.busy_changed.connect(self._update_run_button)
        viewer.layers.events.removed.connect(self._stop_if_needed)
        self._follow_model()
        self._follow_slide()

    def run(self) -> None:
        layer, slide = self.slides.layer, self.slides.slide
        assert slide
        try:
            slide.require_mpp()
            spec = self.form.spec(area=self._chosen_area(layer), stride=self.stride.currentData())
        except StainShiftError as error:
            self.tasks.fail(error)
            return
        load, quality = self.models.loader(), self.quality.loader(slide)

        def work() -> Iterator[Progress[Heatmap]]:
            from stainshift.heatmaps.scan import ScanSettings, iter_heatmap

            settings = replace(ScanSettings.of(spec), quality=quality())
            yield from iter_heatmap(slide, load(), settings, lambda: self._focus)

        self.tasks.start(
            "Loading the model and finding tissue", work, on_step=self._show, on_end=self._settle
        )
        self._slide_layer, self._focus = layer, slide_layers.view_box(self._viewer, layer)

    def _update_run_button(self, *_: object) -> None:
        is_busy = self.tasks.is_busy or self.models.tasks.is_busy
        self.run_button.setEnabled(not is_busy and self.slides.slide is not None)

    def _compare(self) -> None:
        open_widget(self._viewer, "Compare stains").offer(self.models)

    def _chosen_area(self, layer: Image) -> "Geometry | None":
        if self.area.currentData() == CURRENT_VIEW:
            return slide_layers.view_box(self._viewer, layer).polygon()
        if self.area.currentData() == DRAWN_SHAPES:
            return slide_layers.drawn_area(self._viewer, layer)
        return None

    def _show(self, heatmap: Heatmap) -> None:
        assert self._slide_layer is not None
        self._focus = slide_layers.view_box(self._viewer, self._slide_layer)
        if self._heatmap_layer is not None:
            self.display.refresh(self._heatmap_layer, preview=True)
            return
        for layer in self._viewer.layers:
            if overlay.heatmap_of(layer):
                layer.visible = False
        look = self.display.look_for(heatmap, preview=True)
        self._heatmap_layer = overlay.add_heatmap(self._viewer, heatmap, look, self._slide_layer)
        self._heatmap_layer.visible = self._slide_layer.visible

    def _settle(self) -> None:
        """Borrowed values go when the run ends, however it ends."""
        if self._heatmap_layer in list(self._viewer.layers):
            self.display.refresh(self._heatmap_layer, preview=False)
        self._slide_layer = self._heatmap_layer = None

    def _stop_if_needed(self, event: Event) -> None:
        if event.value in (self._slide_layer, self._heatmap_layer):
            self.tasks.cancel()

    def _follow_slide(self) -> None:
        self._update_run_button()
        self.display.follow_slide()
        self.quality.follow(self.slides.slide)
        self.models.suggest_for(self.slides.slide)
        self._follow_model()

    def _follow_model(self) -> None:
        if self.display.layer is None:
            classes = self.models.config.class_names
            self.display.offer_classes(classes, first_malignant(classes))

    def _offer_drawing(self, *_: object) -> None:
        if self.area.currentData() == DRAWN_SHAPES and self.slides.layer is not None:
            slide_layers.start_drawing(self._viewer, self.slides.layer)
            self.tasks.note.say("Outline one or more areas on the slide, then press Run.")
