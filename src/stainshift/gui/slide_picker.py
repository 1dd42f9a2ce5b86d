"""Choosing among the open slides, opening another, and giving a missing resolution."""

from pathlib import Path

from napari import Viewer
from napari.layers import Image
from napari.utils.events import Event
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QCheckBox, QFileDialog, QWidget

from stainshift.core.errors import SlideError
from stainshift.gui import slide_layers
from stainshift.gui.parts import button, choice, column, form, resolution_box, row
from stainshift.gui.tasks import TaskBar, single_step
from stainshift.slides.formats import SUFFIXES, is_zarr, list_scenes
from stainshift.slides.slide import Slide


class SlidePicker(QWidget):
    changed = Signal()

    def __init__(self, viewer: Viewer) -> None:
        super().__init__()
        self._viewer = viewer
        self._layers: list[Image] = []
        self.tasks = TaskBar(interval_ms=20)
        self.box = choice(tip="The open slide to work on.")
        self.box.setPlaceholderText("No slide is open")
        self.box.activated.connect(self.bring_forward)
        self.resolution = resolution_box(" ")
        self.resolution.valueChanged.connect(self._apply_resolution)
        self.open_button = button("Open…", self._browse, "Open a slide or an image.")
        fields = {"Slide": row(self.box, self.open_button), "Resolution": self.resolution}
        self.profile = QCheckBox("Show the scanner's colours (ICC profile)")
        self.profile.setToolTip("For viewing only. Models and stain fits use the stored values.")
        self.profile.clicked.connect(self._show_profile_colours)
        self.setLayout(column(form(fields), self.profile, self.tasks))
        viewer.layers.events.inserted.connect(self._list_layers)
        viewer.layers.events.inserted.connect(self._place_saved_overlay)
        viewer.layers.events.removed.connect(self._list_layers)
        self._list_layers()

    @property
    def layer(self) -> Image | None:
        return self._layers[self.box.currentIndex()] if self._layers else None

    @property
    def slide(self) -> Slide | None:
        return None if self.layer is None else slide_layers.slide_of(self.layer)

    def open(self, path: Path) -> None:
        work = single_step(
            "Opening", lambda: [*map(slide_layers.open_for_viewing, list_scenes(path))]
        )
        self.tasks.start(f"Opening {path.name}", work, self._add)

    def _browse(self) -> None:
        patterns = " ".join(f"*{suffix}" for suffix in SUFFIXES)
        kinds = f"Slides and images ({patterns});;OME-Zarr (zarr.json .zattrs);;All files (*)"
        folder = str(self.slide.path.parent) if self.slide else ""
        if name := QFileDialog.getOpenFileName(self, "Open a slide", folder, kinds)[0]:
            self.open(Path(name).parent if is_zarr(Path(name).parent) else Path(name))

    def _add(self, scenes: list[Slide]) -> None:
        for slide in scenes:
            slide_layers.add_slide(self._viewer, slide)

    def _list_layers(self, event: Event | None = None) -> None:
        layers = [layer for layer in self._viewer.layers if slide_layers.slide_of(layer)]
        if event is not None and layers == self._layers:
            return
        added = [layer for layer in layers if layer not in self._layers]
        current = added[-1] if added else self.layer
        self._layers = layers
        self.box.clear()
        self.box.addItems([layer.name for layer in layers])
        self.box.setCurrentIndex(layers.index(current) if current in layers else len(layers) - 1)
        for layer in added:
            layer.events.visible.connect(self._follow_visible)
            layer.events.scale.connect(self._show_resolution)
            layer.events.data.connect(self._follow_profile)
        if event is not None and added:
            self.bring_forward()
        else:
            self._show_resolution()

    def _place_saved_overlay(self, event: Event) -> None:
        """A saved heatmap brings its own slide forward, and is never left on top of another."""
        owner = event.value.metadata.get(slide_layers.OWNER_KEY)
        if not isinstance(owner, str) or not self._layers:
            return
        for layer in [self._layers[self.box.currentIndex()], *self._layers]:
            if slide_layers.belongs_to(event.value, layer.metadata[slide_layers.SLIDE_KEY]):
                self.box.setCurrentIndex(self._layers.index(layer))
                break
        else:
            self.tasks.note.say(f"That heatmap is of {owner}. It shows when you open that slide.")
        self.bring_forward()

    def _follow_visible(self, event: Event) -> None:
        """Keeps every widget's picker on the slide that the user, or another picker, has shown."""
        layer = event.source
        if layer.visible and layer in self._layers and layer is not self.layer:
            self.box.setCurrentIndex(self._layers.index(layer))
            self.bring_forward()

    def bring_forward(self, *_: object) -> None:
        """Slides share one origin, so only one at a time can be seen, and only its overlays fit."""
        assert self.slide
        for layer in self._viewer.layers:
            is_ours = layer in self._layers or slide_layers.OWNER_KEY in layer.metadata
            is_wanted = layer is self.layer or slide_layers.belongs_to(layer, self.slide)
            if is_ours and layer.visible != is_wanted:
                layer.visible = is_wanted
        self._show_resolution()

    def _show_resolution(self, *_: object) -> None:
        for layer in self._viewer.layers:
            if self.slide and slide_layers.belongs_to(layer, self.slide):
                grid = layer.metadata[slide_layers.GRID_KEY]
                placement = slide_layers.grid_placement(grid, self.layer)
                if (tuple(layer.scale), layer.units) != (placement["scale"], placement["units"]):
                    slide_layers.assign(layer, placement)
        self.resolution.setEnabled(self.slide is not None)
        self.resolution.setSpecialValueText("Not recorded: enter µm/px" if self.slide else " ")
        self.resolution.blockSignals(True)
        self.resolution.setValue((self.slide and self.slide.mpp) or 0)
        self.resolution.blockSignals(False)
        self._follow_profile()
        self.changed.emit()

    def _follow_profile(self, *_: object) -> None:
        self.profile.setVisible(bool(self.slide and self.slide.icc_profile))
        is_shown = self.layer is not None and self.layer.metadata.get(slide_layers.PROFILE_KEY)
        self.profile.setChecked(bool(is_shown))

    def _show_profile_colours(self, is_shown: bool) -> None:
        try:
            slide_layers.show_profile_colours(self.layer, is_shown)
        except SlideError as error:
            self.tasks.note.say(str(error), is_error=True)
        self._follow_profile()

    def _apply_resolution(self, mpp: float) -> None:
        if mpp and self.layer is not None:
            view = slide_layers.view_box(self._viewer, self.layer)
            slide_layers.set_resolution(self.layer, mpp)
            slide_layers.look_at(self._viewer, self.layer, view)
        self._show_resolution()
