"""The list of slides, the current one, and each one's camera, outlines, maps and result."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from psygnal import Signal

from stainshift.core.identity import digest_of, file_of
from stainshift.heatmaps.palette import first_malignant
from stainshift.jobs.summary import DONE, FAILED, INCOMPLETE, Row
from stainshift.slides.quality import Status
from stainshift.slides.slide import Slide, slide_stem

if TYPE_CHECKING:
    from stainshift.data.annotations.outlines import Outline
    from stainshift.heatmaps.heatmap import Heatmap

OUTDATED = "score again"
PARTLY_SCORED, PART = "partly scored", ", part of the slide"


class Camera(NamedTuple):
    """The middle of the view in level-0 pixels, and the screen pixels that one of them takes."""

    x: float
    y: float
    zoom: float


@dataclass(eq=False)
class SlideEntry:
    """`mpp` replaces the file's own. `summary` has the columns of a cohort's table.

    `key` names its files in a saved workspace, and `error` says why it would not open.
    `maps` are by name, the latest last. They are in memory while the slide is current; otherwise
    those that are in `map_files` may not be.
    """

    path: Path
    mpp: float | None = None
    camera: Camera | None = None
    outlines: "list[Outline]" = field(default_factory=list)
    maps: "dict[str, Heatmap]" = field(default_factory=dict)
    map_files: dict[str, Path] = field(default_factory=dict)
    summary: Row = field(default_factory=dict)
    key: str = ""
    error: str = ""
    recorded_mpp: float | None = None  # the file's own, once it has been opened

    def __post_init__(self) -> None:
        self.key = self.key or digest_of(str(self.path))[:16]

    @cached_property
    def name(self) -> str:
        return slide_stem(self.path)

    @property
    def status(self) -> str:
        if self.error:
            return FAILED
        return OUTDATED if self._is_outdated else str(self.summary.get("status") or "")

    @property
    def _is_outdated(self) -> bool:
        """Whether it was scored at another resolution than it has now."""
        scored, now = float(self.summary.get("mpp") or 0), self.mpp or self.recorded_mpp
        return bool(scored and now and not math.isclose(scored, now, rel_tol=1e-3))

    @property
    def shift(self) -> float | None:
        shift = self.summary.get("shift")
        return None if shift in ("", None) or self._is_outdated else float(shift or 0)

    @property
    def result(self) -> tuple[str, float] | None:
        return None if self._is_outdated else result_of(self.summary)

    def take_result(self, folder: Path, row: Row) -> None:
        """From a cohort's table. The map stays in the cohort's folder."""
        self.summary = row
        if row["status"] in (DONE, INCOMPLETE):
            name = str(row.get("model") or folder.name)
            self.mpp = float(row.get("mpp") or 0) or self.mpp
            self.maps.pop(name, None)
            self.map_files.pop(name, None)
            self.map_files[name] = folder / f"{row['stem']}.zarr"


def result_of(row: Row) -> tuple[str, float] | None:
    """The vote, or else the malignant class, or else the largest, with its share of the tissue.
    With attention pooling, the slide's probability stands in for the share."""
    given = {name: value for name, value in row.items() if value not in ("", None)}
    if chances := {n[5:]: float(p or 0) for n, p in given.items() if n.startswith("prob_")}:
        name = first_malignant(list(chances)) or max(chances, key=chances.__getitem__)
        return name, chances[name]
    areas = {n[4:]: float(area or 0) for n, area in given.items() if n.startswith("mm2_")}
    if not (total := sum(areas.values())):
        return None
    largest = max(areas, key=areas.__getitem__)
    name = str(row.get("vote") or first_malignant(list(areas)) or largest)
    return name, areas.get(name, 0) / total


def is_map_of(heatmap: "Heatmap", entry: SlideEntry, slide: Slide | None = None) -> bool:
    """A map records only its file's name, and those of 0.1.0 not even the scene."""
    is_named = heatmap.provenance["slide"] in (entry.path.name, file_of(entry.path).name)
    size = heatmap.grid.width, heatmap.grid.height
    return is_named and (slide is None or size == (slide.width, slide.height))


class Workspace:
    """Change it from the main thread only."""

    listed = Signal()  # slides were added or removed
    updated = Signal(object)  # an entry's result or resolution
    maps_changed = Signal(object)  # of an entry
    outlines_changed = Signal(object)  # of an entry

    def __init__(self) -> None:
        self.entries: dict[Path, SlideEntry] = {}
        self.current: SlideEntry | None = None
        # Fills a new entry with what has been saved of its slide.
        self.restore: Callable[[SlideEntry], None] = lambda _: None

    def new_entry(self, path: Path, mpp: float | None = None) -> SlideEntry:
        """From any thread. `extend` lists it."""
        self.restore(entry := SlideEntry(path.absolute(), mpp))
        return entry

    def extend(self, entries: Iterable[SlideEntry]) -> list[SlideEntry]:
        """A slide that is already listed keeps its entry."""
        count = len(self.entries)
        entries = [self.entries.setdefault(entry.path, entry) for entry in entries]
        if len(self.entries) > count:
            self.listed.emit()
        return entries

    def add(self, paths: Iterable[Path], mpp: float | None = None) -> list[SlideEntry]:
        """Opens no slide."""
        return self.extend(
            self.entries.get(path.absolute()) or self.new_entry(path, mpp) for path in paths
        )

    def entry_of(self, slide: Slide) -> SlideEntry:
        return self.add([slide.path])[0]

    def remove(self, entries: Iterable[SlideEntry]) -> None:
        for entry in list(entries):
            self.entries.pop(entry.path, None)
        self.listed.emit()

    def keep_map(self, entry: SlideEntry, heatmap: "Heatmap", name: str | None = None) -> None:
        """Once a run has ended. It replaces the map of its name, and gives the slide its result.
        One whose name ends in `PART` never replaces the result of the whole slide."""
        model = heatmap.provenance["model"]["name"]
        is_part = (name or "").endswith(PART) or bool(heatmap.count(Status.PENDING))
        name = name or model
        entry.maps.pop(name, None)
        entry.map_files.pop(name, None)
        entry.maps[name] = heatmap
        if not is_part or entry.status != DONE:
            status = INCOMPLETE if heatmap.is_incomplete else PARTLY_SCORED if is_part else DONE
            entry.summary = {"status": status, **heatmap.measures()}
        self.maps_changed.emit(entry)
        self.updated.emit(entry)

    def drop_map(self, entry: SlideEntry, name: str) -> None:
        entry.map_files.pop(name, None)
        if entry.maps.pop(name, None):
            self.maps_changed.emit(entry)

    def add_results(self, folder: Path, rows: Sequence[Row]) -> list[SlideEntry]:
        """Lists the slides of a cohort's table. Their maps are read when they are opened."""
        entries = self.add(Path(str(row["path"])) for row in rows)
        for entry, row in zip(entries, rows, strict=True):
            if row != entry.summary:
                entry.take_result(folder, row)
                self.updated.emit(entry)
        return entries

    def set_outlines(self, entry: SlideEntry, outlines: "Iterable[Outline]") -> None:
        entry.outlines = list(outlines)
        self.outlines_changed.emit(entry)
