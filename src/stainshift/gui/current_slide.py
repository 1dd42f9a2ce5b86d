"""The one slide that is on screen, which every step works on."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import shapely
from napari import Viewer
from napari.layers import Image, Layer
from napari.utils.events import Event
from qtpy.QtCore import QObject, QTimer, Signal
from qtpy.QtWidgets import QApplication
from shapely import Geometry

from stainshift.core.errors import OptionError, SlideError
from stainshift.core.identity import file_of
from stainshift.gui import slide_layers, workarounds
from stainshift.gui.outline_editor import DRAW, OutlineEditor
from stainshift.gui.tasks import TaskBar, single_step
from stainshift.gui.workspace.autosave import Autosave
from stainshift.gui.workspace.state import Camera, SlideEntry, Workspace, is_map_of
from stainshift.heatmaps.heatmap import Heatmap
from stainshift.slides.formats import list_scenes
from stainshift.slides.geometry import Box
from stainshift.slides.pixels import fitted_into
from stainshift.slides.slide import Slide

_SAVE_EVERY_MS, _OVERVIEW_SIDE, _KEPT_OPEN = 1000, 460, 4

# A file's scenes, the first of them opened, and its maps.
Read = tuple[list[Path], Slide, dict[str, Heatmap]]


def _modified(slide: Path) -> int | None:
    with suppress(OSError):
        return file_of(slide).stat().st_mtime_ns
    return None


class CurrentSlide(QObject):
    """One for each viewer. `slide`, `layer` and `entry` are all None while no slide is open.

    `leaving` comes before the slide changes, and `changed` after it or after a new resolution.
    At `canvas_wanted`, whoever has split the canvas into panes must close them at once.
    """

    leaving, changed, canvas_wanted = Signal(), Signal(), Signal()

    map_opened = Signal()
    overview_read = Signal(object)  # the current slide's thumbnail

    @classmethod
    def of(cls, viewer: Viewer) -> "CurrentSlide":
        viewer = workarounds.unwrapped(viewer)
        return workarounds.main_window(viewer).findChild(cls) or cls(viewer)

    def __init__(self, viewer: Viewer) -> None:
        super().__init__(workarounds.main_window(viewer))
        slide_layers.prepare_viewer(viewer)
        self.viewer, self.workspace = viewer, Workspace()
        self.layer: Image | None = None
        self.wanted: SlideEntry | None = None  # the last one asked for, which may not open
        self.shows_profile_colours = False
        self.tasks, self.autosave = TaskBar(interval_ms=5, is_quiet=True), Autosave(self.workspace)
        self.outlines = OutlineEditor(viewer, self.workspace, lambda: self.layer)
        self._overview, self._maps, self._ahead = (TaskBar(20, is_quiet=True) for _ in range(3))
        # The last few stay open, with their decoded tiles.
        self._open_slide = lru_cache(_KEPT_OPEN)(
            lambda path, mpp, _modified: slide_layers.open_for_viewing(path, mpp)
        )
        self._spare: list[Layer] = []
        viewer.layers.events.inserted.connect(self._notice_insertion)
        viewer.layers.events.removing.connect(self._notice_removal)
        for layer in sorted(viewer.layers, key=lambda layer: layer.visible):
            if slide_layers.slide_of(layer):
                self._adopt(layer, keeps_camera=True)
        self.workspace.updated.connect(self._read_new_maps)
        self._saving = QTimer(self, interval=_SAVE_EVERY_MS)
        self._saving.timeout.connect(self.save)
        self._saving.start()
        QApplication.instance().aboutToQuit.connect(self.save)

    @property
    def slide(self) -> Slide | None:
        return None if self.layer is None else slide_layers.slide_of(self.layer)

    @property
    def entry(self) -> SlideEntry | None:
        return self.workspace.current

    @property
    def view(self) -> Box:
        """What is on screen, in level-0 pixels."""
        return slide_layers.view_box(self.viewer, self.layer)

    def look_at(self, box: Box) -> None:
        slide_layers.look_at(self.viewer, self.layer, box)

    def fit(self) -> None:
        if self.slide:
            bounds = self.slide.bounds
            self.look_at(bounds.grown(max(bounds.width, bounds.height) // 50))

    @property
    def camera(self) -> Camera:
        return Camera(*slide_layers.camera_on(self.viewer, self.layer))

    @camera.setter
    def camera(self, camera: Camera) -> None:
        slide_layers.point_camera(self.viewer, self.layer, *camera)

    def open(
        self, path: Path, mpp: float | None = None, then: Callable[[], object] = lambda: None
    ) -> None:
        """Lists the slide, reads it and its maps off the main thread, and makes it current."""
        (entry,) = self.workspace.add([path])
        self.wanted = entry
        if mpp and mpp != entry.mpp:
            entry.mpp = mpp
            self.workspace.updated.emit(entry)

        def show(found: Read) -> None:
            scenes, slide, maps = found
            if slide.path != entry.path:
                self.workspace.add(scenes, entry.mpp)
                self.workspace.remove([entry])
                self.open(slide.path, then=then)
                return
            entry.maps = maps | entry.maps
            self._show(slide)
            then()

        def note_failure() -> None:
            # The last slide must not pass for the one that was chosen.
            if entry.error:
                self.close()

        work = single_step("Opening", lambda: self.read(entry))
        self.tasks.start(f"Opening {entry.name}", work, show, on_end=note_failure)

    def read(self, entry: SlideEntry) -> Read:
        """Off the main thread."""
        scenes = list_scenes(entry.path)
        try:
            slide = self._open_slide(scenes[0], entry.mpp, _modified(entry.path))
            entry.error, entry.recorded_mpp = "", slide.scan.mpp
        except (SlideError, OptionError) as error:
            entry.error = str(error)
            raise
        return scenes, slide, self.autosave.read_maps(entry)

    def read_ahead(self, entry: SlideEntry) -> None:
        """So that it shows at once when it is opened."""

        def read() -> Slide:
            return self._open_slide(list_scenes(entry.path)[0], entry.mpp, _modified(entry.path))

        if not self._ahead.is_busy:
            self._ahead.start("Opening", single_step("Opening", read))

    def close(self) -> None:
        if self.layer is not None:
            self.canvas_wanted.emit()
            workarounds.remove_layers(self.viewer, [self.layer])

    def set_resolution(self, mpp: float) -> None:
        if self.slide and self.entry and mpp and mpp != self.slide.mpp:
            self.entry.mpp = mpp
            self.workspace.updated.emit(self.entry)
            self._show(self.slide.at_mpp(mpp))

    def show_profile_colours(self, is_shown: bool) -> None:
        """For this slide and later ones. Only what is drawn changes: `slide` stays as stored."""
        self.shows_profile_colours = is_shown
        if self.slide:
            self._show_pixels(self.slide)

    def draw(self, class_name: str | None = None) -> None:
        """Puts the lasso in the user's hand."""
        self.canvas_wanted.emit()
        self.outlines.use(DRAW, class_name)

    def drawn_area(self) -> Geometry:
        """All of the slide's outlines as one, in level-0 pixels. It is an error to have none."""
        areas = [each.area for each in self.entry.outlines] if self.entry else []
        if not areas:
            raise OptionError("Nothing is drawn yet. Outline an area on the slide first.")
        return shapely.union_all(areas)

    def save(self) -> None:
        if self.entry and not self.viewer.canvas.grid.enabled:
            self.entry.camera = self.camera
        self.autosave.save_list()
        while self.autosave.problems:
            self.tasks.note.say(self.autosave.problems.popleft(), is_error=True)

    def _read_new_maps(self, entry: SlideEntry) -> None:
        """A cohort's run has reached the slide on screen."""

        def show(maps: dict[str, Heatmap]) -> None:
            entry.maps = maps | entry.maps
            self.workspace.maps_changed.emit(entry)

        if entry is self.entry and entry.map_files.keys() - entry.maps.keys():
            work = single_step("Reading", lambda: self.autosave.read_maps(entry))
            self._maps.start("Reading", work, show)

    def _show(self, slide: Slide) -> None:
        """In the last slide's layer, since adding and removing one takes napari much longer."""
        self.canvas_wanted.emit()
        if self.layer is None:
            self.viewer.add_layer(Layer.create(*slide_layers.slide_layer_data(slide)))
            return
        self._leave(slide)
        self._show_pixels(slide)
        slide_layers.match_units(self.viewer, self.layer)
        if not self.layer.visible:
            self.layer.visible = True
        self._arrive(slide)

    def _show_pixels(self, slide: Slide) -> None:
        try:
            slide_layers.show_in(self.layer, slide, self.shows_profile_colours)
        except SlideError as error:
            slide_layers.show_in(self.layer, slide, False)
            self.tasks.fail(error)

    def _leave(self, next_slide: Slide | None) -> None:
        self._overview.abandon()
        self._maps.abandon()
        self.leaving.emit()
        self.outlines.leave_slide()
        if entry := self.entry:
            self.save()
            if next_slide is None or next_slide.path != entry.path:
                self.autosave.release_maps(entry)

    def _arrive(self, slide: Slide, keeps_camera: bool = False) -> None:
        entry = self.wanted = self.workspace.current = self.workspace.entry_of(slide)
        if entry.camera and not keeps_camera:
            self.camera = entry.camera
        elif not keeps_camera:
            self.fit()
        self.outlines.take_shapes()
        self.changed.emit()
        work = single_step("Reading", lambda: fitted_into(slide.thumbnail(), _OVERVIEW_SIDE))
        self._overview.start("Reading", work, self.overview_read.emit)
        self._take_saved_maps()

    def _notice_insertion(self, event: Event) -> None:
        if slide_layers.slide_of(event.value):
            self.tasks.abandon()
            self.canvas_wanted.emit()
            self._adopt(event.value)
        elif slide_layers.SAVED_MAP_KEY in event.value.metadata:
            self._take_saved_maps(event.value)

    def _notice_removal(self, event: Event) -> None:
        if self.viewer.layers[event.index] is not self.layer:
            return
        if workarounds.is_closing(self.viewer):
            self.save()
            self._saving.stop()
        else:
            self.outlines.use(None)
            self._leave(None)
            self.layer = self.workspace.current = None
            self.changed.emit()

    def _adopt(self, layer: Image, keeps_camera: bool = False) -> None:
        """A layer that napari's reader, or a script, has added."""
        slide = layer.metadata[slide_layers.SLIDE_KEY]
        self.outlines.use(None)
        self._leave(slide)
        slide_layers.match_units(self.viewer, layer)
        if self.layer is not None:
            self._discard(self.layer)
        self.layer, entry = layer, self.workspace.entry_of(slide)
        entry.recorded_mpp = slide.scan.mpp
        if slide.mpp != slide.scan.mpp:
            entry.mpp = slide.mpp
        if entry.mpp not in (None, slide.mpp):
            self._show_pixels(slide := slide.at_mpp(entry.mpp))
        elif self.shows_profile_colours and slide.icc_profile:
            self._show_pixels(slide)
        entry.maps = self.autosave.read_maps(entry) | entry.maps
        if index := self.viewer.layers.index(layer):  # Maps and strokes lie above it.
            self.viewer.layers.move(index, 0)
        self._arrive(slide, keeps_camera)

    def _take_saved_maps(self, added: Layer | None = None) -> None:
        """A saved heatmap joins its slide's maps. Until then it is never seen over another."""
        for layer in list(self.viewer.layers):
            heatmap = layer.metadata.get(slide_layers.SAVED_MAP_KEY)
            if heatmap is None or not self.slide or not self.entry:
                continue
            layer.visible = False
            if is_map_of(heatmap, self.entry, self.slide):
                del layer.metadata[slide_layers.SAVED_MAP_KEY]
                self._discard(layer)
                self.workspace.keep_map(self.entry, heatmap)
                self.map_opened.emit()
            elif layer is added:
                others = (
                    each for each in self.workspace.entries.values() if each is not self.entry
                )
                if owner := next((each for each in others if is_map_of(heatmap, each)), None):
                    self.open(owner.path)
                else:
                    name = heatmap.provenance["slide"]
                    self.tasks.note.say(f"That map is of {name}. Open that slide to see it.")

    def _discard(self, layer: Layer) -> None:
        """Later, since the layer list may be in the middle of a change."""
        layer.visible = False
        self._spare.append(layer)
        QTimer.singleShot(0, self, self._tidy_layers)

    def _tidy_layers(self) -> None:
        layers = self.viewer.layers
        if spare := [layer for layer in self._spare if layer in layers]:
            workarounds.remove_layers(self.viewer, spare)
        self._spare.clear()
        if self.slide and self.layer is not None:
            self.layer.name = self.slide.name
