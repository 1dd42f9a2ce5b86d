"""Run a model over a cohort in the background, and look at its slides, the most unusual first."""

from collections import Counter
from pathlib import Path

import napari
from napari.layers import Layer
from qtpy.QtCore import QTimer

from stainshift.core.errors import SlideError
from stainshift.data.loading import load_data
from stainshift.gui import slide_layers, workarounds
from stainshift.gui.cohort.encoders import EncoderPanel
from stainshift.gui.cohort.table import THUMBNAIL, SlideTable
from stainshift.gui.data_picker import DataPicker
from stainshift.gui.handover import open_file
from stainshift.gui.heatmap import overlay
from stainshift.gui.job_panel import JobPanel
from stainshift.gui.model_picker import ModelPicker
from stainshift.gui.output_picker import OutputPicker
from stainshift.gui.parts import ColourKey, Dock, Folded, Note, button, row
from stainshift.gui.spec_form import SpecForm
from stainshift.gui.tasks import TaskBar, single_step
from stainshift.heatmaps.heatmap import Heatmap
from stainshift.jobs.spec import HeatmapSpec
from stainshift.jobs.summary import (
    DONE,
    FAILED,
    INCOMPLETE,
    Row,
    new_row,
    read_summary,
    summary_path,
)
from stainshift.jobs.thumbnails import iter_thumbnails
from stainshift.slides.slide import Slide

_POLL_MS = 1000


class CohortWidget(Dock):
    def __init__(self, napari_viewer: "napari.viewer.Viewer") -> None:
        super().__init__()
        self._viewer = viewer = workarounds.unwrapped(napari_viewer)
        slide_layers.prepare_viewer(viewer)
        self._results: Path | None = None
        self._read_at, self._opened = 0, list[Layer]()
        self.form = SpecForm(HeatmapSpec)
        self.data = self.form.picker("data", DataPicker)
        self.models = self.form.picker("model", ModelPicker)
        self.output = self.form.picker("out", OutputPicker)
        self.run_button, self.jobs = button("Run", self.run), JobPanel([HeatmapSpec.command])
        self.folder_button = button("Show the files", lambda: open_file(self._results))
        self.table, self.summary, self.key = SlideTable(), Note(), ColourKey()
        self.tasks, self.thumbnails = TaskBar(interval_ms=20), TaskBar()
        self.more = Folded("More options", self.form.more)
        self.encoders = EncoderPanel(self.data)
        self.fill(
            *(self.form.main, self.more),
            *(row(self.run_button, self.folder_button), self.jobs, self.summary),
            *(self.tasks, self.key, self.table, self.thumbnails),
            Folded("Which encoder is safe for my labs?", self.encoders),
            stretching=self.table,
        )
        self.data.changed.connect(self._follow_data)
        self.models.changed.connect(self._offer_output)
        self.models.tasks.busy_changed.connect(self.run_button.setHidden)
        self.jobs.changed.connect(self._follow_job)
        self.table.chosen.connect(self.open_slide)
        self._timer = QTimer(self, interval=_POLL_MS)
        self._timer.timeout.connect(self._read_results)
        self._timer.start()
        self._follow_data()
        self._follow_job()

    def offer(self, data: Path, model: str | Path, mpp: float | None = None) -> None:
        self.data.choose(data, mpp)
        self.models.choose(model)

    def run(self) -> None:
        """Pressed again, it goes on in the same folder."""
        self.jobs.start(self.form.spec)

    def open_slide(self, chosen: Row) -> None:
        if chosen["status"] == FAILED:
            self.tasks.abandon()
            self._clear_canvas()
            self.tasks.fail(SlideError(chosen["error"]))
            return
        folder, mpp = self._results, float(chosen.get("mpp") or 0) or None

        def read() -> tuple[Slide, Heatmap | None]:
            from stainshift.heatmaps.store import load_heatmap

            slide = slide_layers.open_for_viewing(Path(str(chosen["path"])), mpp)
            has_map = folder and chosen["status"] in (DONE, INCOMPLETE)
            return slide, load_heatmap(f"{folder}/{chosen['stem']}.zarr") if has_map else None

        self.tasks.start("Opening", single_step("Opening", read), lambda both: self._show(*both))

    def _clear_canvas(self) -> None:
        """The last slide must not pass for the chosen one, nor a cohort pile up in the layers."""
        present = list(self._viewer.layers)
        if old := [layer for layer in self._opened if layer in present]:
            workarounds.remove_layers(self._viewer, old)
        self.key.say("")

    def _show(self, slide: Slide, heatmap: Heatmap | None) -> None:
        self._clear_canvas()
        self._opened, colours = [slide_layers.add_slide(self._viewer, slide)], {}
        for layer in self._viewer.layers:  # Adding a slide brings back its earlier heatmaps.
            layer.visible = layer in self._opened
        if heatmap:
            look = overlay.Look(heatmap.shown_class)
            self._opened.append(overlay.add_heatmap(self._viewer, heatmap, look, self._opened[0]))
            shown = look.of(heatmap)
            colours = shown.key
            self.tasks.note.say(" ".join([f"{slide.name}: {shown.title}.", *heatmap.remarks()]))
        self.key.show_colours(colours)

    def _offer_output(self, *_: object) -> None:
        self.output.offer("heatmaps")

    def _follow_data(self) -> None:
        self._results, data, mpp = None, self.data.path, self.data.mpp
        self._offer_output()
        self._show_rows([])
        self.run_button.setEnabled(data is not None)
        if data:
            self.models.suggest_for(data)

            def listed() -> list[Row]:
                items = load_data(data, mpp)
                return [new_row(item, "", "not run") | {"mpp": item.mpp} for item in items]

            def show(rows: list[Row]) -> None:
                if not self._read_at:
                    self._show_rows(rows)

            self._read_at = 0
            self.tasks.start("Listing the slides", single_step("Listing", listed), show)

    def _follow_job(self) -> None:
        if record := self.jobs.record:
            self._results, self._read_at = record.out, 0
            self._read_results()

    def _read_results(self) -> None:
        if self._results and (table := summary_path(self._results)).is_file():
            changed = table.stat().st_mtime_ns
            if changed != self._read_at:
                self._read_at = changed
                self._show_rows(read_summary(self._results) or [])

    def _show_rows(self, rows: list[Row]) -> None:
        self.table.show_rows(rows)
        self.folder_button.setEnabled(self._results is not None)
        statuses = Counter(row["status"] for row in rows)
        done, failed = statuses[DONE], statuses[FAILED] + statuses[INCOMPLETE]
        unlike = sum(bool(row.get("unlike_in")) for row in rows)
        counts = f"{done} of {len(rows)} done, {failed} failed, {unlike} unlike the training data."
        counts = counts if done or failed else f"{len(rows)} to run."
        self.summary.say(f"{counts} Click a slide to open it." if rows else "")
        if (paths := self.table.without_thumbnails) and not self.thumbnails.is_busy:
            self.thumbnails.start(
                "Reading thumbnails",
                lambda: iter_thumbnails(paths, 2 * THUMBNAIL),
                lambda _: self._show_rows([line.row for line in self.table.lines.values()]),
                self.table.show_thumbnails,
            )
