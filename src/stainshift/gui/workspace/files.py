"""A workspace on disk: a file that lists the slides, and a folder with a sub-folder for each."""

import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, FiniteFloat

from stainshift.core.documents import Version, read_document, write_document
from stainshift.core.errors import DataError
from stainshift.core.identity import file_of
from stainshift.core.output import atomic_output
from stainshift.core.receipts import Cell
from stainshift.data.annotations import geojson, read_outlines
from stainshift.gui.workspace.state import Camera, SlideEntry
from stainshift.slides.geometry import Box
from stainshift.slides.slide import MAX_MPP

SUFFIX = ".stainshift"
_RECORD, _OUTLINES = "slide.json", "outlines.geojson"
_LEVEL_0 = Box(0, 0, 0, 0)
_FileName = Annotated[str, Field(pattern=r"^[^/\\:]*[^/\\:.]$")]


class _Link(BaseModel):
    """`relative` finds a file that has moved together with the workspace."""

    path: str
    relative: str | None = None

    @classmethod
    def to(cls, path: Path, start: Path) -> "_Link":
        with suppress(ValueError):  # They are on different drives.
            return cls(path=str(path), relative=os.path.relpath(path, start).replace(os.sep, "/"))
        return cls(path=str(path))

    def follow(self, start: Path) -> Path:
        near = Path(os.path.normpath(start / (self.relative or self.path)))
        return near if os.path.exists(file_of(near)) else Path(self.path)


class _Listed(_Link):
    key: _FileName
    camera: tuple[FiniteFloat, FiniteFloat, Annotated[FiniteFloat, Field(gt=0)]] | None = None


class _List(BaseModel):
    format: Literal["workspace"]
    version: Version = 1
    folder: _FileName
    current: str | None = None
    slides: list[_Listed]


class _Record(BaseModel):
    format: Literal["workspace-slide"] = "workspace-slide"
    version: Version = 1
    size: int | None = None  # of the slide's file
    mpp: float | None = Field(default=None, gt=0, le=MAX_MPP)
    summary: dict[str, Cell] = {}
    maps: dict[str, _Link] = {}


def write_list(
    file: Path, folder: Path, entries: Sequence[SlideEntry], current: SlideEntry | None
) -> None:
    """`folder` lies beside `file`."""
    slides = [
        _Listed(**dict(_Link.to(each.path, file.parent)), key=each.key, camera=each.camera)
        for each in entries
    ]
    key = current.key if current else None
    document = _List(format="workspace", folder=folder.name, current=key, slides=slides)
    write_document(file, document, overwrite=True)
    folder.mkdir(exist_ok=True)


def read_list(file: Path) -> tuple[Path, list[SlideEntry], SlideEntry | None]:
    """The workspace's folder, its slides, and the one that was current."""
    saved = read_document(file, _List, DataError)
    if not (folder := file.parent / saved.folder).is_dir():
        raise DataError(f"{file} keeps its outlines and maps in {folder}. Copy that folder too.")
    entries = [
        SlideEntry(
            each.follow(file.parent), key=each.key, camera=each.camera and Camera(*each.camera)
        )
        for each in saved.slides
    ]
    return folder, entries, next((each for each in entries if each.key == saved.current), None)


def write_record(folder: Path, entry: SlideEntry) -> None:
    """Also writes each map that is in memory and belongs in `folder`, and deletes replaced ones."""
    own = folder / entry.key
    for name, file in entry.map_files.items():
        if name in entry.maps and file.parent == own and not file.exists():
            from stainshift.heatmaps.store import write_store

            with atomic_output(file) as draft:
                write_store(entry.maps[name], draft)
    maps = {name: _Link.to(file, own) for name, file in entry.map_files.items()}
    record = _Record(size=_size(entry.path), mpp=entry.mpp, summary=entry.summary, maps=maps)
    write_document(own / _RECORD, record, overwrite=True)
    for file in {*own.glob("*.zarr")} - {*entry.map_files.values()}:
        shutil.rmtree(file, ignore_errors=True)


def read_record(folder: Path, entry: SlideEntry) -> None:
    """Fills in `entry`. Maps of a file that has since been replaced are left out."""
    if not (file := folder / entry.key / _RECORD).exists():
        return
    record = read_document(file, _Record, DataError)
    entry.mpp = entry.mpp or record.mpp
    if _size(entry.path) in (None, record.size):
        entry.summary = record.summary
        entry.map_files = {name: link.follow(file.parent) for name, link in record.maps.items()}


def outlines_file(folder: Path, entry: SlideEntry) -> Path:
    return folder / entry.key / _OUTLINES


def write_entry_outlines(folder: Path, entry: SlideEntry) -> None:
    geojson.write_outlines(outlines_file(folder, entry), entry.outlines, _LEVEL_0, overwrite=True)


def read_entry_outlines(folder: Path, entry: SlideEntry) -> None:
    if (file := outlines_file(folder, entry)).exists():
        entry.outlines = read_outlines(file, _LEVEL_0)


def have_same_outlines(first: Path, second: Path) -> bool:
    def read(file: Path) -> list[object]:
        return [o._replace(area=o.area.normalize()) for o in read_outlines(file, _LEVEL_0)]

    with suppress(DataError, OSError):
        return first.read_bytes() == second.read_bytes() or read(first) == read(second)
    return False


def _size(slide: Path) -> int | None:
    return os.path.getsize(file) if os.path.isfile(file := file_of(slide)) else None
