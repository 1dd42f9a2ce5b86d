"""A second slide beside the current one, at the same magnification. It is only looked at."""

from collections.abc import Iterator

import numpy as np
from napari import Viewer
from napari.layers import Layer
from napari.utils.events import Event
from qtpy.QtCore import QObject, QTimer

from stainshift.gui import slide_layers, workarounds
from stainshift.gui.current_slide import CurrentSlide, Read
from stainshift.gui.heatmap.overlay import heatmap_layer_data
from stainshift.gui.layer_changes import insert_unselected, scene_paused
from stainshift.gui.map_drawing import CAPTION_KEY
from stainshift.gui.outline_editor import ENTRY_KEY
from stainshift.gui.parts import small_button
from stainshift.gui.tasks import TaskBar, single_step
from stainshift.gui.workspace.state import SlideEntry

_GRID_FIELDS = "enabled", "shape", "stride", "spacing"
_HINT = "Hold Shift and drag to move the second slide alone. The steps work on {}."
_NOT_TO_SCALE = " A resolution is missing, so their magnifications may differ."


class SideBySide(QObject):
    def __init__(self, current: CurrentSlide) -> None:
        super().__init__(current)
        self._current, self._viewer = current, current.viewer
        self.layers: list[Layer] = []
        self._seen: list[SlideEntry] = []
        self._grid: dict[str, object] = {}
        tip = "Show the slide that you saw last beside this one. Right-click the list for another."
        self.button = small_button("Two slides", tip, checkable=True)
        self.tasks = TaskBar(interval_ms=5, is_quiet=True)
        self.button.clicked.connect(self._toggle)
        current.canvas_wanted.connect(self.close)
        current.leaving.connect(self._remember)
        current.changed.connect(self._refresh)
        current.workspace.listed.connect(self._refresh)
        self._viewer.layers.events.inserted.connect(self._follow_layers)
        self._viewer.layers.events.removed.connect(self._follow_layers)
        self._viewer.mouse_drag_callbacks.append(self._follow_drag)
        self._refresh()

    def show(self, entry: SlideEntry) -> None:
        self._current.canvas_wanted.emit()
        self._current.outlines.use(None)
        self.tasks.start(
            f"Opening {entry.name}",
            single_step("Opening", lambda: self._current.read(entry)),
            lambda found: self._add(entry, found),
            on_end=self._refresh,
        )

    def close(self) -> None:
        self.tasks.abandon()
        layers, self.layers = self.layers, []
        if layers:
            camera = self._current.slide and self._current.camera
            with scene_paused(self._viewer):
                for name, value in self._grid.items():
                    setattr(self._viewer.canvas.grid, name, value)
            workarounds.remove_layers(self._viewer, [x for x in layers if x in self._viewer.layers])
            if camera and self._current.layer is not None:
                self._current.layer.metadata[CAPTION_KEY] = None
                self._current.camera = camera
        self.tasks.note.say("")
        self._refresh()

    def _other(self) -> SlideEntry | None:
        workspace = self._current.workspace
        choices = (*self._seen, *workspace.entries.values())
        listed = (each for each in choices if each.path in workspace.entries)
        return next((each for each in listed if each is not workspace.current), None)

    def _toggle(self, is_on: bool) -> None:
        self.show(other) if is_on and (other := self._other()) else self.close()

    def _remember(self) -> None:
        if (entry := self._current.entry) and entry not in self._seen[:1]:
            self._seen = [entry, *self._seen[:1]]

    def _refresh(self) -> None:
        self.button.setEnabled(bool(self._current.entry and self._other()))
        self.button.setChecked(bool(self.layers))

    def _add(self, entry: SlideEntry, found: Read) -> None:
        (_, slide, maps), viewer, first = found, self._viewer, self._current.layer
        assert first is not None and self._current.slide
        field = self._current.view.overlap(self._current.slide.bounds)
        field = self._current.slide.bounds if field.is_empty else field
        camera, bounds = self._current.camera, slide.bounds
        middle = entry.camera or (bounds.x + bounds.width / 2, bounds.y + bounds.height / 2)
        levels, options, kind = slide_layers.slide_layer_data(slide)
        options["metadata"] = {slide_layers.BACKDROP_KEY: True, ENTRY_KEY: entry}
        is_to_scale = bool(slide.mpp and self._current.slide.mpp)
        if not is_to_scale:
            options |= slide_layers.placement(self._current.slide)
        centre = np.array(first.data_to_world((camera.y, camera.x)))
        options["translate"] = centre - np.array(middle[1::-1]) * options["scale"]
        layers = [second := Layer.create(levels, options, kind)]
        if maps:
            values, options, kind = heatmap_layer_data(heatmap := [*maps.values()][-1])
            options |= slide_layers.grid_placement(heatmap.grid, second) | {"name": "Its map"}
            layers.append(Layer.create(values, options, kind))
        with scene_paused(viewer):
            for layer in layers:
                insert_unselected(viewer, len(viewer.layers), layer)
        for layer, name in ((first, self._current.slide.name), (second, slide.name)):
            layer.metadata[CAPTION_KEY] = name, ""
        self.layers, grid = layers, viewer.canvas.grid
        self._grid = {name: getattr(grid, name) for name in _GRID_FIELDS}
        with scene_paused(viewer):
            self._arrange()
            grid.shape, grid.spacing, grid.enabled = (1, 2), 4, True
        self._current.look_at(field)
        self.tasks.note.say(_HINT.format(first.name) + _NOT_TO_SCALE * (not is_to_scale))
        self._refresh()

    def _follow_layers(self, _: Event) -> None:
        if self.layers:
            QTimer.singleShot(0, self, self._arrange)

    def _arrange(self) -> None:
        """napari fills a pane with a run of layers, so the longer run must come first."""
        layers = self._viewer.layers
        if not self.layers or self._current.layer is None or self.layers[0] not in layers:
            self.close()
            return
        own = [index for index, layer in enumerate(layers) if layer in self.layers]
        others = len(layers) - len(own)
        layers.move_multiple(own, len(layers) if others >= len(own) else 0)
        self._viewer.canvas.grid.stride = max(others, len(own))

    def _follow_drag(self, _: Viewer, event: Event) -> Iterator[None]:
        if not self.layers or "Shift" not in event.modifiers:
            return
        start, origins = np.array(event.position), [layer.translate for layer in self.layers]
        yield
        while event.type == "mouse_move":
            for layer, origin in zip(self.layers, origins, strict=False):
                layer.translate = origin + event.position - start
            yield
