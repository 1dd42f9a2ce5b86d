"""Run a model over a cohort in the background, and look at its slides, the most unusual first."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import napari
from qtpy.QtCore import QTimer

from stainshift.core.errors import OptionError
from stainshift.data.items import Item
from stainshift.data.loading import load_data
from stainshift.gui.cohort.encoders import EncoderPanel
from stainshift.gui.cohort.table import Line, SlideTable
from stainshift.gui.current_slide import CurrentSlide
from stainshift.gui.data_picker import DataPicker
from stainshift.gui.handover import open_file, open_widget
from stainshift.gui.job_form import JobForm
from stainshift.gui.job_panel import JobPanel
from stainshift.gui.model_picker import ModelPicker
from stainshift.gui.output_picker import OutputPicker
from stainshift.gui.parts import Dock, Folded, Note, button, form, resolution_box, row
from stainshift.gui.slide_table import as_recorded, listed_items, table_of
from stainshift.gui.spec_form import SpecForm
from stainshift.gui.tasks import TaskBar, in_widget_words, single_step
from stainshift.jobs.spec import HeatmapSpec, PatchesSpec
from stainshift.jobs.summary import (
    DONE,
    FAILED,
    INCOMPLETE,
    Row,
    new_row,
    read_summary,
    summary_path,
)

_POLL_MS = 1000


class CohortWidget(Dock):
    def __init__(self, napari_viewer: "napari.viewer.Viewer") -> None:
        super().__init__()
        self.current = CurrentSlide.of(napari_viewer)
        self._results: Path | None = None
        self._read_at, self._is_followed = 0, False
        self._chosen: Path | None = None
        self._resolutions: dict[Path, float] = {}  # that the user gave to single slides
        self.form = SpecForm(HeatmapSpec, first=("data", "model"))
        self.data = self.form.picker("data", DataPicker)
        self.data.box.setItemText(0, "All slides in the list")
        self.models = self.form.picker("model", ModelPicker)
        self.output = self.form.picker("out", OutputPicker)
        self.run_button = button("Run", self.run, "Pressed again, it scores only what is missing.")
        self.folder_button = button(
            "Show the files", lambda: open_file(self._results), "The table, maps and QuPath files."
        )
        self.jobs, self.table = JobPanel([HeatmapSpec.command]), SlideTable()
        self.summary, self.note, self.tasks = Note(), Note(), TaskBar(20, is_quiet=True)
        self.resolution = resolution_box("As recorded")
        self._resolution_row = form({"This slide’s resolution": self.resolution})
        self._resolution_row.hide()
        self.encoders = EncoderPanel(self.data)
        self.tiles = JobForm(PatchesSpec, "Save the tiles", "As images, with a table of them.")
        self.more = Folded(
            "More options",
            self.form.more,
            Folded("Which encoder is safe for my labs?", self.encoders),
            Folded("Cut slides into tiles", self.tiles),
        )
        self.fill(
            *(self.form.main, self.more, row(self.run_button, self.folder_button), self.jobs),
            *(self.summary, self.tasks, self.table, self._resolution_row, self.note),
            stretching=self.table,
        )
        self.data.changed.connect(self._follow_data)
        self.models.changed.connect(self._offer_output)
        self.models.tasks.busy_changed.connect(self.run_button.setHidden)
        self.jobs.changed.connect(self._follow_job)
        self.table.chosen.connect(self.open_slide)
        self.resolution.valueChanged.connect(self._give_resolution)
        self.current.workspace.listed.connect(self._follow_list)
        self._timer = QTimer(self, interval=_POLL_MS)
        self._timer.timeout.connect(self._read_results)
        self._timer.start()
        self._follow_data()
        self._follow_job()

    def on_enter(self) -> None:
        self._follow_list()

    def offer(self, data: Path, model: str | Path, mpp: float | None = None) -> None:
        self.data.choose(data, mpp)
        self.models.choose(model)

    def run(self) -> None:
        """Pressed again, it goes on in the same folder."""
        self.note.say("")
        self._resolutions |= self._given_in_the_list()
        if self.data.path and not self._resolutions:
            self.jobs.start(self.form.spec)
            return
        items, own, is_listed = self._lister(), dict(self._resolutions), not self.data.path

        def write() -> Path:
            if not (found := items()):
                raise OptionError("Open some slides, or choose their folder under Other.")
            found = [as_recorded(item) for item in found] if is_listed else found
            return table_of([replace(i, mpp=own.get(i.path.absolute(), i.mpp)) for i in found])

        def start(table: Path) -> None:
            self.jobs.start(lambda: self.form.spec(data=table, force_mpp=False, encoding=None))

        self.tasks.start("Listing", single_step("Listing", write), start)

    def open_slide(self, chosen: Row) -> None:
        """A slide that has a map opens in the Heatmap tab, with its quality map and hot spots."""
        self._chosen, viewer = None, self.current.viewer
        path, has_map = Path(str(chosen["path"])).absolute(), chosen["status"] in (DONE, INCOMPLETE)
        mpp = self._resolutions.get(path) or float(chosen.get("mpp") or 0) or None
        self.resolution.setValue(mpp or 0)
        self._chosen = path
        self._resolution_row.show()
        self.note.say(in_widget_words(str(chosen["error"] or "")), is_error=True)
        if self._results:
            self.current.workspace.add_results(self._results, [chosen])
        self.current.open(path, mpp, lambda: has_map and open_widget(viewer, "Heatmap"))

    def _give_resolution(self, mpp: float) -> None:
        if self._chosen is None:
            return
        if mpp:
            self._resolutions[self._chosen] = mpp
            self.current.open(self._chosen, mpp)
        else:
            self._resolutions.pop(self._chosen, None)
        is_scored = any(
            x.path == self._chosen and x.row["status"] == DONE for x in self.table.lines
        )
        first = "Tick “Replace earlier results” under More options. " * is_scored
        self.note.say(f"{first}Press Run to score it at this resolution.")

    def _given_in_the_list(self) -> dict[Path, float]:
        """The panel's resolutions for slides whose row has none, or was scored at another."""
        given, entries = {}, self.current.workspace.entries
        for line in self.table.lines if self.data.path else ():
            entry, used = entries.get(line.path), float(line.row.get("mpp") or 0)
            is_open = line.row["status"] == DONE or not (used or self.data.mpp)
            if entry and entry.mpp and is_open and not math.isclose(entry.mpp, used, rel_tol=1e-3):
                given[entry.path] = entry.mpp
        return given

    def _lister(self) -> Callable[[], list[Item]]:
        """For another thread to call."""
        if data := self.data.path:
            mpp, values = self.data.mpp, self.form.controls
            encoding, is_forced = str(values["encoding"].value) or None, values["force_mpp"].value
            return lambda: load_data(data, mpp, encoding, bool(is_forced))
        items = listed_items(self.current.workspace)
        return lambda: items

    def _offer_output(self, *_: object) -> None:
        self.output.offer("heatmaps")

    def _follow_data(self) -> None:
        self._results, self._chosen, self._resolutions = None, None, {}
        self._resolution_row.hide()
        self.note.say("")
        self._offer_output()
        self._show([])
        self.models.suggest_for(self.data.path)
        if self.data.path or self.isVisible():
            self._list()

    def _follow_list(self) -> None:
        if self.isVisible() and not (self.data.path or self._results):
            self.models.suggest_for(next(iter(self.current.workspace.entries), None))
            self._list()

    def _list(self) -> None:
        items = self._lister()

        def lines() -> list[Line]:
            return [Line.of(new_row(i, "", "not run") | {"mpp": i.mpp}) for i in items()]

        self.tasks.start("Listing", single_step("Listing", lines), self._show)

    def _follow_job(self) -> None:
        """An old run's slides join the panel's list only when they are clicked."""
        if record := self.jobs.record:
            self._is_followed = record.is_active or (
                self._is_followed and record.out == self._results
            )
            self._results, self._read_at = record.out, 0

    def _read_results(self) -> None:
        if self.tasks.is_busy or not (self.isVisible() or self._is_followed):
            return
        if not ((folder := self._results) and (table := summary_path(folder)).is_file()):
            return
        if (changed := table.stat().st_mtime_ns) != self._read_at:
            self._read_at = changed
            work = single_step("Reading", lambda: [*map(Line.of, read_summary(folder) or [])])
            self.tasks.start("Reading", work, self._show)

    def _show(self, lines: list[Line]) -> None:
        self.table.show_lines(lines)
        self.folder_button.setEnabled(self._results is not None)
        rows = [line.row for line in lines]
        if self._results and self._is_followed and self._read_at:
            self.current.workspace.add_results(self._results, rows)
        statuses = Counter(row["status"] for row in rows)
        done, failed = statuses[DONE], statuses[FAILED] + statuses[INCOMPLETE]
        unlike = sum(bool(row.get("unlike_in")) for row in rows)
        counts = f"{done} of {len(rows)} done, {failed} failed, {unlike} unlike the training data."
        text = f"{counts} Click a slide." if done or failed else f"{len(rows)} to score. Press Run."
        self.summary.say(text if rows else "Open some slides, or choose their folder under Other.")
