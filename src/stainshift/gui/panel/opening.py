"""Opening slides, folders, tables and workspaces, and saving the workspace elsewhere."""

from collections.abc import Callable, Sequence
from pathlib import Path

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QFileDialog, QMenu, QWidget

from stainshift.core.errors import StainShiftError
from stainshift.core.user_folders import results_folder
from stainshift.gui.current_slide import CurrentSlide
from stainshift.gui.handover import PLUGIN
from stainshift.gui.parts import Note, button, column, confirm, grid, small_button
from stainshift.gui.tasks import TaskBar, single_step
from stainshift.gui.workspace.autosave import Opened, recent_workspaces
from stainshift.gui.workspace.files import SUFFIX
from stainshift.gui.workspace.listing import (
    OUTLINE_SUFFIXES,
    TABLE_SUFFIXES,
    find_slides,
    scored_rows,
)
from stainshift.gui.workspace.state import SlideEntry
from stainshift.jobs.summary import Row
from stainshift.slides.formats import SUFFIXES, is_saved_heatmap, is_zarr

_WELCOME = "Open a slide or a folder of them, or drop them here."
_WORKSPACES = f"Workspaces (*{SUFFIX})"


def _patterns(suffixes: Sequence[str]) -> str:
    return " ".join(f"*{suffix}" for suffix in suffixes)


class Opening(QWidget):
    outlines_found = Signal(object)  # the path of their file

    def __init__(self, current: CurrentSlide) -> None:
        super().__init__()
        self._current, self.tasks, self.welcome = current, TaskBar(interval_ms=10), Note()
        self.open_button = small_button("Open…", "Open slides, or a table that lists some.")
        self.folder_button = small_button("Folder…", "List every slide in a folder.")
        tip = "The list, with each slide’s view, outlines and maps. It saves itself as you work."
        workspace = small_button("Workspace", tip)
        workspace.setMenu(menu := QMenu(workspace))
        menu.addAction("Save workspace as…", self._browse_save)
        menu.addAction("Open workspace…", self._browse_workspace)
        self._recent = menu.addMenu("Recent")
        self.last_button = button(
            "Go on where I left off",
            lambda: self.open(recent_workspaces()[:1]),
            "Reopen the slides of last time, with their outlines and maps.",
        )
        buttons = grid([self.open_button, self.folder_button, workspace], 3)
        self.setLayout(column(buttons, self.welcome, self.last_button, self.tasks))
        self.open_button.clicked.connect(self._browse_slides)
        self.folder_button.clicked.connect(self._browse_folder)
        menu.aboutToShow.connect(self._list_recent)
        current.workspace.listed.connect(self._refresh)
        self._refresh()

    def open(self, paths: Sequence[Path], mpp: float | None = None) -> None:
        """Whatever they are. The first slide is shown, and outlines and saved maps follow it."""
        if workspace := next((path for path in paths if path.suffix == SUFFIX), None):
            self._open_workspace(workspace.absolute())
            return
        outlines = [path for path in paths if path.suffix.lower() in OUTLINE_SUFFIXES]
        maps = [path for path in paths if is_saved_heatmap(path)]
        slides = [path for path in paths if path not in outlines + maps]

        def add_the_rest() -> None:
            for path in outlines:
                self.outlines_found.emit(path)
            try:
                for path in maps:
                    self._current.viewer.open(path, plugin=PLUGIN)
            except StainShiftError as error:
                self.tasks.fail(error)

        def find() -> tuple[list[SlideEntry], dict[Path, list[Row]]]:
            results = {path.absolute(): scored_rows(path) for path in slides}
            return find_slides(self._current.workspace, slides, mpp), results

        def show(both: tuple[list[SlideEntry], dict[Path, list[Row]]]) -> None:
            (found, results), workspace = both, self._current.workspace
            for entry in workspace.extend(found):
                if entry.mpp:
                    workspace.updated.emit(entry)
            for folder, rows in results.items():
                workspace.add_results(folder, rows)
            self._current.open(found[0].path, found[0].mpp, add_the_rest)

        if not slides:
            add_the_rest()
            return
        self.tasks.start("Looking for slides", single_step("Listing", find), show)

    def save_as(self, file: Path) -> None:
        autosave, message = self._current.autosave, f"Saved {file.name}. It keeps saving itself."
        self._current.save()
        try:
            autosave.save_as(file.absolute())
        except StainShiftError as error:
            self.tasks.fail(error)
            return

        def report(_: object) -> None:
            self.tasks.note.say("" if autosave.problems else message)

        self.tasks.start("Saving", single_step("Saving", autosave.flush), report)

    def _open_workspace(self, file: Path) -> None:
        current = self._current

        def show(opened: Opened) -> None:
            folder, entries, last = opened
            current.tasks.abandon()
            current.close()
            current.autosave.switch_to(file, folder, entries)
            if entry := last or next(iter(entries), None):
                current.open(entry.path)

        current.save()
        work = single_step("Opening", lambda: current.autosave.read(file))
        self.tasks.start(f"Opening {file.name}", work, show)

    def _refresh(self) -> None:
        is_empty = not self._current.workspace.entries
        self.welcome.say(_WELCOME * is_empty)
        self.last_button.setVisible(is_empty and bool(recent_workspaces()))

    def _list_recent(self) -> None:
        self._recent.clear()
        for file in recent_workspaces():
            if file != self._current.autosave.file:
                self._recent.addAction(file.stem.replace("&", "&&"), self._opener(file))
        self._recent.setEnabled(not self._recent.isEmpty())

    def _opener(self, file: Path) -> Callable[[], None]:
        return lambda: self.open([file])

    def _start_folder(self) -> str:
        return str(entry.path.parent) if (entry := self._current.entry) else ""

    def _browse_slides(self) -> None:
        kinds = (
            f"Slides and images ({_patterns(SUFFIXES)});;OME-Zarr or a saved map (zarr.json "
            f".zattrs);;Tables of slides ({_patterns(TABLE_SUFFIXES)});;All files (*)"
        )
        names = QFileDialog.getOpenFileNames(self, "Open slides", self._start_folder(), kinds)[0]
        self.open([path.parent if is_zarr(path.parent) else path for path in map(Path, names)])

    def _browse_folder(self) -> None:
        if name := QFileDialog.getExistingDirectory(self, "Open a folder", self._start_folder()):
            self.open([Path(name)])

    def _browse_workspace(self) -> None:
        start = str(results_folder())
        if name := QFileDialog.getOpenFileName(self, "Open a workspace", start, _WORKSPACES)[0]:
            self._open_workspace(Path(name))

    def _browse_save(self) -> None:
        start = str(results_folder().parent / f"workspace{SUFFIX}")
        if name := QFileDialog.getSaveFileName(self, "Save the workspace", start, _WORKSPACES)[0]:
            file = Path(name.removesuffix(SUFFIX) + SUFFIX)
            # The dialog has asked about the name as it was typed.
            if file == Path(name) or not file.exists() or confirm(self, f"Replace {file}?"):
                self.save_as(file)
