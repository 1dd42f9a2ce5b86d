"""The controls for one heatmap layer: class, opacity, threshold, results and export."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from napari import Viewer
from napari.layers import Image
from napari.utils.events import Event
from qtpy.QtWidgets import QFileDialog, QWidget

from stainshift.gui import slide_layers
from stainshift.gui.heatmap import overlay
from stainshift.gui.heatmap.overlay import HEATMAP_KEY, LOOK_KEY, Look
from stainshift.gui.heatmap.results import Results
from stainshift.gui.parts import Slider, button, choice, column, confirm, form
from stainshift.gui.tasks import TaskBar, single_step
from stainshift.heatmaps.heatmap import Heatmap, HotSpot
from stainshift.heatmaps.layers import LAYERS
from stainshift.heatmaps.palette import first_malignant
from stainshift.slides.geometry import Box
from stainshift.slides.slide import Slide, slide_stem

_SURROUNDING_PATCHES = 2
QUALITY = -1  # in the list of what to show, where a class has its name
LAYER_CODES = {name: code for code, name in enumerate(LAYERS)}


class Display(QWidget):
    """Follows the heatmap layer that was last added or selected. The owner places the button."""

    def __init__(self, viewer: Viewer) -> None:
        super().__init__()
        self._viewer = viewer
        self.layer: Image | None = None
        self.shown = choice()
        self.opacity = Slider(overlay.OPACITY)
        self.threshold = Slider(0, tip="Patches less probable than this are left clear.")
        self.results, self.tasks = Results(), TaskBar(interval_ms=50)
        self.export_button = button(
            "Export…", self._browse, "CSV, GeoJSON for QuPath, PNG and zarr"
        )
        sliders = form({"Opacity": self.opacity, "Threshold": self.threshold})
        self._for_a_layer = sliders, self.results, self.export_button
        self.setLayout(column(form({"Show": self.shown}), sliders, self.results, self.tasks))

        self.shown.currentIndexChanged.connect(self.redraw)
        self.threshold.changed.connect(self.redraw)
        self.opacity.changed.connect(self._set_opacity)
        self.results.spot_chosen.connect(self._go_to)
        self.results.class_chosen.connect(self._show_class)
        for event in ("inserted", "removed"):
            getattr(viewer.layers.events, event).connect(self._follow_layers)
        viewer.layers.selection.events.active.connect(self._follow_layers)
        viewer.cursor.events.position.connect(self._follow_cursor)
        self._attach(None)
        self._follow_layers()

    def offer_classes(
        self, classes: list[str], chosen: str | int | None = None, layers: Iterable[str] = ()
    ) -> None:
        """Before there is a heatmap, the class is chosen among the model's."""
        self.shown.blockSignals(True)
        self.shown.clear()
        self.shown.addItem("All classes", None)
        for name in classes:
            self.shown.addItem(f"Probability of {name}", name)
        for name in layers:
            self.shown.addItem(LAYERS[name].title, LAYER_CODES[name])
        self.shown.addItem("Tissue quality", QUALITY)
        self.shown.setCurrentIndex(max(0, self.shown.findData(chosen)))
        self.shown.blockSignals(False)

    def look_for(self, heatmap: Heatmap, preview: bool) -> Look:
        name, classes = self.shown.currentData(), heatmap.classes
        if layer := next((each for each in heatmap.layers if LAYER_CODES[each] == name), None):
            return Look(None, self.threshold.value, preview, layer=layer)
        if name == QUALITY:
            return Look(None, self.threshold.value, preview, quality=True)
        name = name if name in (None, *classes) else first_malignant(classes)
        return Look(name, self.threshold.value, preview)

    def redraw(self, *_: object) -> None:
        if self.layer is not None:
            facts = self.layer.metadata
            self._restyle(self.layer, self.look_for(facts[HEATMAP_KEY], facts[LOOK_KEY].preview))

    def refresh(self, layer: Image, preview: bool) -> None:
        self._restyle(layer, replace(layer.metadata[LOOK_KEY], preview=preview))

    def _restyle(self, layer: Image, look: Look) -> None:
        overlay.restyle(layer, look)
        if layer is self.layer:
            self._show_results(layer, look)

    def _show_results(self, layer: Image, look: Look) -> None:
        self.results.show_heatmap(layer.metadata[HEATMAP_KEY], look, self._slide_beneath())
        self.export_button.setEnabled(not look.preview)

    def export(self, folder: Path) -> None:
        from stainshift.heatmaps.exports import export_heatmap, export_paths

        assert self.layer is not None
        heatmap, look = self.layer.metadata[HEATMAP_KEY], self.layer.metadata[LOOK_KEY]
        slide, name = self._slide_beneath(), look.layer or look.name
        stem = slide.name if slide else slide_stem(Path(heatmap.provenance["slide"]))
        taken = [path.name for path in export_paths(folder, stem) if path.exists()]
        if taken and not confirm(self, f"Replace {', '.join(taken)} in {folder}?"):
            return

        def write() -> object:
            return export_heatmap(heatmap, folder, slide, shown_class=name, overwrite=bool(taken))

        message = f"Saved {stem}.csv, .geojson, .png and .zarr in {folder}"
        self.tasks.start(
            "Saving", single_step("Saving", write), lambda _: self.tasks.note.say(message)
        )

    def _browse(self) -> None:
        if name := QFileDialog.getExistingDirectory(self, "Folder for the heatmap's files"):
            self.export(Path(name))

    def _follow_layers(self, *_: object) -> None:
        heatmaps = [layer for layer in self._viewer.layers if overlay.heatmap_of(layer)]
        wishes = [self._viewer.layers.selection.active, self.layer, *reversed(heatmaps)]
        seen = [
            layer for layer in wishes if layer is not None and layer in heatmaps and layer.visible
        ]
        layer = next(iter(seen), self.layer if self.layer in heatmaps else None)
        if layer is not self.layer:
            self._attach(layer)

    def follow_slide(self) -> None:
        """Results that belong to a slide out of sight would be read as the new slide's."""
        if self.layer is not None and not self.layer.visible:
            self._attach(None)
        self._follow_layers()

    def _attach(self, layer: Image | None) -> None:
        self.layer = None
        for part in self._for_a_layer:
            part.setVisible(layer is not None)
        if layer is not None:
            heatmap, look = layer.metadata[HEATMAP_KEY], layer.metadata[LOOK_KEY]
            chosen = QUALITY if look.quality else LAYER_CODES.get(look.layer, look.name)
            self.offer_classes(heatmap.classes, chosen, heatmap.layers)
            self.opacity.value, self.threshold.value = layer.opacity, look.threshold
            self.layer = layer
            self._show_results(layer, look)  # No redraw: the viewer may be closing.

    def _follow_cursor(self, event: Event) -> None:
        if self.layer is not None:
            point = overlay.point_on_slide(self.layer, event.value)
            self.results.show_cursor(self.layer.metadata[HEATMAP_KEY].at(*point))

    def _set_opacity(self, *_: object) -> None:
        if self.layer is not None:
            self.layer.opacity = self.opacity.value

    def _show_class(self, name: str) -> None:
        self.shown.setCurrentIndex(max(0, self.shown.findData(name)))

    def _slide_beneath(self) -> Slide | None:
        layers = sorted(self._viewer.layers, key=lambda layer: not layer.visible)
        slides = filter(None, map(slide_layers.slide_of, layers))
        return next((each for each in slides if slide_layers.belongs_to(self.layer, each)), None)

    def _go_to(self, spot: HotSpot) -> None:
        assert self.layer is not None
        grid = self.layer.metadata[HEATMAP_KEY].grid
        row, column = -(-spot.box.y // grid.stride), -(-spot.box.x // grid.stride)
        margin = _SURROUNDING_PATCHES * grid.patch // grid.stride
        slide_layers.look_at(self._viewer, self.layer, Box(column, row, 1, 1).grown(margin))
