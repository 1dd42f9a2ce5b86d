"""The current slide's maps: which is shown and how, its results, and its export."""

from pathlib import Path

from napari.utils.events import Event
from qtpy.QtWidgets import QCheckBox, QFileDialog, QWidget

from stainshift.gui.current_slide import CurrentSlide
from stainshift.gui.heatmap.overlay import MapLayer
from stainshift.gui.heatmap.reading import Reading, Shown, read_heatmap
from stainshift.gui.heatmap.results import Results
from stainshift.gui.latest import LatestTask
from stainshift.gui.map_drawing import MapDrawing
from stainshift.gui.map_legend import FLICK_KEY
from stainshift.gui.parts import Slider, button, choice, column, confirm, form, row, stack
from stainshift.gui.tasks import TaskBar, single_step
from stainshift.gui.workspace.state import SlideEntry
from stainshift.heatmaps.heatmap import Heatmap, HotSpot
from stainshift.heatmaps.layers import LAYERS
from stainshift.heatmaps.overlays import OPACITY, THRESHOLD

_SURROUNDING_PATCHES = 2


class Display(QWidget):
    """The owner places `export_button` and `options`."""

    def __init__(self, current: CurrentSlide) -> None:
        super().__init__()
        self._current, self._drawing = current, MapDrawing.of(current.viewer)
        self.map, self._is_in_front = MapLayer(current.viewer), True
        self._running: tuple[SlideEntry, Heatmap] | None = None
        self._views: list[Shown] = []
        self._wish: Shown | None = None
        self._chosen_model = ""
        self.reading: Reading | None = None

        self.maps = choice(tip="The model whose map is shown. Each model’s map is kept.")
        self.shown = choice(tip="One class, all classes, or where the map deserves less trust.")
        self.visible = QCheckBox(f"Map ({FLICK_KEY})", checked=True)
        self.visible.setToolTip(f"Press {FLICK_KEY} to flick the map off and on.")
        self.threshold = Slider(
            THRESHOLD, 0.05, tip="Tissue less probable than this is left clear."
        )
        self.opacity = Slider(OPACITY, tip="How strongly the map colours the tissue.")
        self.filled = QCheckBox("Keep the colour at high power")
        self.filled.setToolTip("From 10x up, a map is otherwise drawn as outlines only.")
        self.export_button = button(
            "Export…", self._browse, "Save tables, a picture, and regions and tiles for QuPath."
        )
        self.results, self.redrawing, self.tasks = Results(), LatestTask(), TaskBar(interval_ms=50)
        self.options = stack(form({"Opacity": self.opacity}), self.filled)
        self._maps_row, self._cut_off = (
            form({"Map by": self.maps}),
            form({"Threshold": self.threshold}),
        )
        shown = form({"Show": row(self.shown, self.visible)})
        self._for_a_map = stack(self._maps_row, shown, self._cut_off, self.results)
        self.setLayout(column(self.tasks, self.redrawing, self._for_a_map))

        self.maps.activated.connect(self.redraw)
        self.shown.currentIndexChanged.connect(self._follow_choice)
        self.threshold.changed.connect(self.redraw)
        self.opacity.changed.connect(self._set_opacity)
        self.visible.clicked.connect(self._drawing.set_shown)
        self.filled.toggled.connect(self._drawing.set_always_filled)
        self._drawing.flicked.connect(self.visible.setChecked)
        self.results.spot_chosen.connect(self._go_to)
        self.results.class_chosen.connect(lambda name: self.choose(Shown(name)))
        current.leaving.connect(self._clear)
        current.leaving.connect(lambda: self.tasks.note.say(""))
        current.changed.connect(self._list_maps)
        current.workspace.maps_changed.connect(self._follow_maps)
        current.viewer.cursor.events.position.connect(self._follow_cursor)
        self._clear()
        self._list_maps()

    @property
    def heatmap(self) -> Heatmap | None:
        entry = self._current.entry
        if self._running and self._running[0] is entry:
            return self._running[1]
        return entry.maps.get(self.maps.currentText()) if entry else None

    def set_in_front(self, is_in_front: bool) -> None:
        """Other tabs draw maps of their own, which this one's would be mistaken for."""
        self._is_in_front = is_in_front
        self.redraw()

    def show_run(self, running: tuple[SlideEntry, Heatmap] | None) -> None:
        """A map that is still filling in takes the place of its slide's others."""
        if running and not self._running:
            self._drawing.set_shown(True)
        self._running = running
        self.redraw()

    def choose(self, shown: Shown) -> None:
        if shown in self._views:
            self.shown.setCurrentIndex(self._views.index(shown))

    def set_chosen_model(self, name: str) -> None:
        """The one that Run would use. A map of any other is named, so as not to pass for its."""
        self._chosen_model = name
        self.redraw()

    def redraw(self, *_: object) -> None:
        if (heatmap := self.heatmap) is None or not self._is_in_front:
            self._clear()
            return
        is_running = bool(self._running and self._running[1] is heatmap)
        shown, threshold = self._offer_views(heatmap), self.threshold.value
        is_by_another = heatmap.provenance["model"]["name"] != self._chosen_model
        self._maps_row.setVisible((self.maps.count() > 1 or is_by_another) and not is_running)
        self.export_button.setEnabled(not is_running)
        mpp = self._current.slide.mpp if self._current.slide else None
        self.redrawing.request(
            lambda: read_heatmap(heatmap, shown, threshold, is_running, mpp), self._show
        )

    def export(self, folder: Path) -> None:
        from stainshift.heatmaps.exports import export_heatmap, export_paths
        from stainshift.heatmaps.regions import find_regions, region_paths, write_regions

        slide, reading = self._current.slide, self.reading
        assert slide and reading
        heatmap, shown = reading.heatmap, reading.shown
        threshold = reading.overlay.threshold if shown.name else None
        wanted = [*export_paths(folder, slide.name), *region_paths(folder, slide.name)]
        taken = [path for path in wanted if path.exists()]
        if taken and not confirm(self, f"Replace {', '.join(p.name for p in taken)} in {folder}?"):
            return

        def write() -> str:
            name, regions = shown.layer or shown.name, find_regions(heatmap, shown.name, threshold)
            table, *_ = export_heatmap(
                heatmap, folder, slide, shown_class=name, overwrite=bool(taken)
            )
            paths = region_paths(folder, table.stem)
            write_regions(heatmap, regions, paths, overwrite=any(p in taken for p in paths))
            return f"Saved in {folder}. To see the regions in QuPath, drop {paths[0].name} on it."

        self.tasks.start("Saving", single_step("Saving", write), self.tasks.note.say)

    def _browse(self) -> None:
        if name := QFileDialog.getExistingDirectory(self, "Folder for the heatmap's files"):
            self.export(Path(name))

    def _offer_views(self, heatmap: Heatmap) -> Shown:
        """The user's choice holds from slide to slide, wherever a map has it."""
        titles = {
            **{Shown(name): f"{name} (probability)" for name in heatmap.classes},
            Shown(): "All classes",
            **{Shown(layer=name): LAYERS[name].title for name in heatmap.layers},
            Shown(quality=True): "Tissue quality",
        }
        shown = self._wish if self._wish in titles else Shown(heatmap.shown_class)
        self.shown.blockSignals(True)
        if list(titles) != self._views:
            self._views = list(titles)
            self.shown.clear()
            self.shown.addItems(list(titles.values()))
        self.choose(shown)
        self.shown.blockSignals(False)
        return shown

    def _follow_choice(self, index: int) -> None:
        self._wish = self._views[index]
        self.redraw()

    def _follow_maps(self, entry: SlideEntry) -> None:
        if entry is self._current.entry:
            self._list_maps()

    def _list_maps(self) -> None:
        entry = self._current.entry
        self.maps.clear()
        self.maps.addItems(list(entry.maps) if entry else [])
        self.maps.setCurrentIndex(self.maps.count() - 1)
        self.redraw()

    def _clear(self) -> None:
        self.redrawing.abandon()
        self.reading = None
        self.map.hide()
        self._for_a_map.hide()
        self.export_button.setEnabled(False)

    def _show(self, reading: Reading) -> None:
        self.reading = reading
        self.map.show(reading.heatmap, reading.overlay, self._current.layer, self.opacity.value)
        self.results.show_reading(reading, self._current.slide)
        self._cut_off.setVisible(reading.shown.name is not None)
        self._for_a_map.show()

    def _follow_cursor(self, event: Event) -> None:
        if self.reading:
            self.results.show_cursor(self.reading.heatmap.at(*self.map.point_on_slide(event.value)))

    def _set_opacity(self, *_: object) -> None:
        if (layer := self.map.layer) is not None:
            layer.opacity = self.opacity.value

    def _go_to(self, spot: HotSpot) -> None:
        self._current.look_at(spot.box.grown(_SURROUNDING_PATCHES * spot.box.width))
