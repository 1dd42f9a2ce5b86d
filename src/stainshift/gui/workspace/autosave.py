"""Writing each change of a workspace to disk as it happens, so that a kill loses nothing."""

import shutil
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from itertools import count
from pathlib import Path
from uuid import uuid4

from pydantic import RootModel

from stainshift.core.documents import read_document, write_document
from stainshift.core.errors import DataError, StainShiftError, one_line
from stainshift.core.output import numbered
from stainshift.core.user_folders import workspaces_folder
from stainshift.gui.workspace import files
from stainshift.gui.workspace.state import SlideEntry, Workspace
from stainshift.heatmaps.heatmap import Heatmap

_RECENT, _MAX_RECENT = "recent.json", 8
_Paths = RootModel[list[Path]]

Opened = tuple[Path, list[SlideEntry], SlideEntry | None]


def recent_workspaces() -> list[Path]:
    """The latest first."""
    with suppress(StainShiftError):
        listed = read_document(workspaces_folder() / _RECENT, _Paths, DataError).root
        return [path for path in listed if path.is_file()]
    return []


class Autosave:
    """Workspaces that the user has not named share one folder, so a slide has its outlines and
    maps whenever it is opened again. A named one starts from there, and keeps the outlines there
    up to date. `problems` collects what the user must be told."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._home = workspace, workspaces_folder()
        name = f"{datetime.now():%Y-%m-%d %H.%M} {uuid4().hex[:4]}{files.SUFFIX}"
        self._shared = self._home / "slides"
        self.file, self.folder = self._home / name, self._shared
        self.problems = deque[str]()
        self._writer = ThreadPoolExecutor(1, "stainshift-autosave")
        self._last_list: object = None
        # When each outlines file was last read or written here.
        self._stamps: dict[Path, int | None] = {}
        workspace.restore = self.restore
        workspace.updated.connect(self._save_record)
        workspace.maps_changed.connect(self._save_record)
        workspace.outlines_changed.connect(self._save_outlines)

    @property
    def is_named(self) -> bool:
        return self.file.parent != self._home

    def restore(self, entry: SlideEntry, folder: Path | None = None) -> None:
        """From any thread, for an entry that is not listed yet."""
        if not folder and self.is_named and not (self.folder / entry.key).exists():
            self.restore(entry, self._shared)
            self._copy_from(self._shared, entry)
            return
        folder = folder or self.folder
        if not (folder / entry.key).exists():
            return
        try:
            files.read_record(folder, entry)
        except DataError as error:
            self.problems.append(f"{error} Score {entry.name} again.")
        try:
            stamp = _stamp(file := files.outlines_file(folder, entry))
            files.read_entry_outlines(folder, entry)
            self._stamps[file] = stamp
        except DataError as error:
            self.problems.append(f"The outlines of {entry.name} cannot be shown. {error}")

    def read(self, file: Path) -> Opened:
        """Off the main thread. `switch_to` takes the result."""
        self.flush()
        folder, entries, current = files.read_list(file)
        for entry in entries:
            self.restore(entry, folder)
        return folder, entries, current

    def switch_to(self, file: Path, folder: Path, entries: list[SlideEntry]) -> None:
        """No slide may be current."""
        self.file, self.folder, self._last_list = file, folder, None
        self._workspace.remove(self._workspace.entries.values())
        self._workspace.extend(entries)

    def save_list(self) -> None:
        """If it has changed. Cameras move too often to be written at each change."""
        entries, current = list(self._workspace.entries.values()), self._workspace.current
        state = self.file, current, [(entry, entry.camera) for entry in entries]
        if state != self._last_list and (entries or self.file.exists()):
            self._submit(files.write_list, self.file, self.folder, entries, current)
            if self._last_list is None:
                self._submit(self._note_recent, self.file)
            self._last_list = state

    def save_as(self, file: Path) -> None:
        """Later changes go there too. Nothing moves unless the file can be written."""
        folders = (file.with_name(f"{file.stem}-files{-n if n > 1 else ''}") for n in count(1))
        folder = next(each for each in folders if not each.exists())
        entries = list(self._workspace.entries.values())
        files.write_list(file, folder, [], None)
        old, self.file, self.folder, self._last_list = self.folder, file, folder, None
        for entry in entries:
            self._copy_from(old, entry)
        self.save_list()

    def flush(self) -> None:
        """Waits for all that has been asked for so far."""
        self._writer.submit(lambda: None).result()

    def read_maps(self, entry: SlideEntry) -> dict[str, Heatmap]:
        """A map that cannot be read does not keep its slide from opening."""
        maps = {}
        for name, file in list(entry.map_files.items()):
            from stainshift.heatmaps.store import load_heatmap

            if name not in entry.maps and not file.exists():
                self.flush()
            try:
                maps[name] = entry.maps.get(name) or load_heatmap(file)
            except DataError as error:
                self.problems.append(f"{error} Score {entry.name} again.")
        return maps

    def release_maps(self, entry: SlideEntry) -> None:
        """From memory, those that are safely on disk."""
        saved = {name for name, file in entry.map_files.items() if file.exists()}
        entry.maps = {name: each for name, each in entry.maps.items() if name not in saved}

    def _copy_from(self, old: Path, entry: SlideEntry) -> None:
        for name, path in entry.map_files.items():
            if path.is_relative_to(old):
                entry.map_files[name] = copy = self.folder / path.relative_to(old)
                if name not in entry.maps:
                    self._submit(shutil.copytree, path, copy)
        if entry.outlines or files.outlines_file(old, entry).exists():
            self._submit(self._write_outlines, self.folder, replace(entry))
        if entry.summary or entry.mpp or entry.map_files:
            self._save_record(entry)

    def _save_record(self, entry: SlideEntry) -> None:
        for name in entry.maps:
            entry.map_files.setdefault(name, self.folder / entry.key / f"{uuid4().hex[:8]}.zarr")
        copy = replace(entry, maps=dict(entry.maps), map_files=dict(entry.map_files))
        self._submit(files.write_record, self.folder, copy)

    def _save_outlines(self, entry: SlideEntry) -> None:
        self._submit(self._write_outlines, self.folder, replace(entry))
        self.save_list()

    def _write_outlines(self, folder: Path, entry: SlideEntry) -> None:
        """A file that another window has changed, or that could not be read, is set aside."""
        file = files.outlines_file(folder, entry)
        if _stamp(file) not in (None, self._stamps.get(file)):
            kept = file.rename(next(path for path in numbered(file) if not path.exists()))
            self.problems.append(
                f"The outlines of {entry.name} were changed outside this window. To add those, "
                f"import {kept}"
            )
        # Outlines that differ there are other work, as when this workspace is a colleague's.
        shared = files.outlines_file(self._shared, here := replace(entry, key=""))
        is_in_step = folder != self._shared and (
            not shared.exists() or files.have_same_outlines(shared, file)
        )
        files.write_entry_outlines(folder, entry)
        self._stamps[file] = _stamp(file)
        if is_in_step:
            files.write_entry_outlines(self._shared, here)

    def _note_recent(self, file: Path) -> None:
        paths = list(dict.fromkeys([file, *recent_workspaces()]))
        write_document(self._home / _RECENT, _Paths(paths[:_MAX_RECENT]), overwrite=True)
        for path in paths[_MAX_RECENT:]:
            if path.parent == self._home:
                path.unlink(missing_ok=True)

    def _submit(self, write: Callable[..., object], *arguments: object) -> None:
        def attempt() -> None:
            try:
                write(*arguments)
            except Exception as error:
                self.problems.append(
                    f"Your work is not being saved: {one_line(error)}. "
                    "Use Save workspace as, and choose another place."
                )

        self._writer.submit(attempt)


def _stamp(file: Path) -> int | None:
    return file.stat().st_mtime_ns if file.exists() else None
