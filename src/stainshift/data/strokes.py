"""Painted strokes, kept in a folder as they are made.

`strokes.json` is the record. `slides.csv` and a GeoJSON file for each slide follow from it, for
`train` and for QuPath.
"""

from contextlib import suppress
from pathlib import Path
from typing import Literal, Self

import numpy as np
import shapely
from numpy.typing import NDArray
from pydantic import BaseModel, Field, PositiveFloat, model_validator

from stainshift.core.documents import Version, read_document, write_document
from stainshift.core.errors import DataError, OptionError
from stainshift.core.fingerprints import fingerprint
from stainshift.core.identity import file_of
from stainshift.core.output import require_free, write_table
from stainshift.data.annotations import areas_by_class, geojson
from stainshift.data.annotations.outlines import Outline
from stainshift.data.folders import STROKES, STROKES_TABLE
from stainshift.data.label_rules import name_key
from stainshift.slides.geometry import Box
from stainshift.slides.grid import PatchGrid
from stainshift.slides.slide import Slide

MAX_CLASSES = 20
UNPAINTED = 0

Labels = NDArray[np.uint8]  # for each cell of a grid: UNPAINTED, or 1 for the first class


class PaintedSlide(BaseModel, frozen=True):
    path: Path
    fingerprint: str
    mpp: PositiveFloat
    bounds: Box

    @classmethod
    def of(cls, slide: Slide) -> Self:
        return cls(
            path=slide.path.absolute(),
            fingerprint=fingerprint([slide.path]),
            mpp=slide.require_mpp(),
            bounds=slide.bounds,
        )


class Stroke(BaseModel, frozen=True):
    """`slide` is an index. `label` counts classes from 1, and 0 erases. Boxes are in level 0."""

    slide: int = Field(ge=0)
    label: int = Field(ge=0)
    boxes: list[Box] = Field(min_length=1)


class Strokes(BaseModel, frozen=True):
    """A later stroke covers an earlier one."""

    format: Literal["strokes"] = "strokes"
    version: Version = 1
    encoder: str
    classes: list[str] = Field(default=["tumour", "other"], min_length=1, max_length=MAX_CLASSES)
    slides: list[PaintedSlide] = []
    strokes: list[Stroke] = []

    @model_validator(mode="after")
    def _check(self) -> Self:
        if any(s.slide >= len(self.slides) or s.label > len(self.classes) for s in self.strokes):
            raise ValueError("a stroke is of a slide or a class that is not listed")
        return self

    def index_of(self, slide: PaintedSlide) -> int:
        """One past the last, for a new slide. One that has been moved is known by its content."""
        for index, known in enumerate(self.slides):
            is_same = (known.fingerprint, known.bounds) == (slide.fingerprint, slide.bounds)
            if is_same and (known.path == slide.path or not file_of(known.path).exists()):
                return index
        return len(self.slides)

    def on(self, slide: int, grid: PatchGrid) -> tuple[Labels, NDArray[np.intp]]:
        """Each cell's label, and the index of the stroke that gave it."""
        ys, xs = ((edges[:-1] + edges[1:]) / 2 for edges in grid.cell_edges)
        numbers = np.full(grid.shape, -1)
        for number, stroke in enumerate(self.strokes):
            if stroke.slide == slide:
                x, y, width, height = np.array(stroke.boxes, float).T
                spans = *ys.searchsorted([y, y + height]), *xs.searchsorted([x, x + width])
                for top, bottom, left, right in zip(*spans, strict=True):
                    numbers[top:bottom, left:right] = number
        labels = np.array([*(stroke.label for stroke in self.strokes), UNPAINTED], np.uint8)
        return labels[numbers], numbers


class Painting:
    """Each change replaces `record`, so another thread can go on with the one that it has.
    The folder is made with the first stroke."""

    def __init__(self, folder: Path, record: Strokes) -> None:
        self.folder, self.record = folder, record

    @classmethod
    def new(cls, folder: Path, encoder: str) -> Self:
        require_free(folder, overwrite=False)
        return cls(folder, Strokes(encoder=encoder))

    @classmethod
    def open(cls, folder: Path) -> Self:
        return cls(folder, read_document(folder / STROKES, Strokes, DataError))

    def labels(self, slide: PaintedSlide, grid: PatchGrid) -> Labels:
        return self.record.on(self.record.index_of(slide), grid)[0]

    def paint(self, slide: PaintedSlide, grid: PatchGrid, labels: Labels) -> bool:
        """Keep as a stroke whatever differs from the slide's labels so far, if anything does."""
        labels = np.where(
            labels > len(self.record.classes), before := self.labels(slide, grid), labels
        )
        index, is_changed = self.record.index_of(slide), labels != before
        added = [
            Stroke(slide=index, label=label, boxes=boxes_of(grid, is_changed & (labels == label)))
            for label in np.unique(labels[is_changed]).tolist()
        ]
        if added:
            slides = [*self.record.slides[:index], slide, *self.record.slides[index + 1 :]]
            self._change(slides=slides, strokes=self.record.strokes + added)
            self._export(index)
        return bool(added)

    def can_undo(self, slide: PaintedSlide) -> bool:
        return self.record.index_of(slide) in {stroke.slide for stroke in self.record.strokes}

    def undo(self, slide: PaintedSlide) -> None:
        """Take back the last stroke on this slide."""
        index, strokes = self.record.index_of(slide), self.record.strokes
        if own := [number for number, stroke in enumerate(strokes) if stroke.slide == index]:
            self._change(strokes=strokes[: own[-1]] + strokes[own[-1] + 1 :])
            self._export(index)

    def name_class(self, index: int, name: str) -> None:
        """An index past the last adds a class."""
        classes, name = self.record.classes, " ".join(name.split())
        others = classes[:index] + classes[index + 1 :]
        if len(others) >= MAX_CLASSES:
            raise OptionError(f"There can be no more than {MAX_CLASSES} classes.")
        if not name or name_key(name) in map(name_key, others):
            raise OptionError("Each class needs a name of its own.")
        if not areas_by_class([Outline(name, shapely.box(0, 0, 1, 1), geojson.is_ignored(name))]):
            raise OptionError(f"In annotation files, '{name}' marks what to ignore. Rename it.")
        self._change(classes=[*classes[:index], name, *classes[index + 1 :]])
        for number in range(len(self.record.slides)):
            self._export(number)

    def _change(self, **fields: object) -> None:
        record = self.record.model_copy(update=fields)
        if record.slides:
            write_document(self.folder / STROKES, record, overwrite=True)
        self.record = record

    def _export(self, index: int) -> None:
        record, path = self.record, self.folder / f"{index + 1}.geojson"
        if areas := _areas(record, index):
            geojson.write(path, areas, record.slides[index].bounds, overwrite=True)
        else:
            with suppress(OSError):
                path.unlink()
        rows = [
            {"path": slide.path, "annotations": name, "mpp": slide.mpp}
            for number, slide in enumerate(record.slides, 1)
            if (self.folder / (name := f"{number}.geojson")).exists()
        ]
        write_table(self.folder / STROKES_TABLE, rows, overwrite=True, is_progress=True)


def _areas(record: Strokes, slide: int) -> dict[str, shapely.Geometry]:
    """On the coarsest lattice that every box fits, so that many strokes need few polygons."""
    strokes = [stroke for stroke in record.strokes if stroke.slide == slide]
    boxes = [(box, stroke.label) for stroke in strokes for box in stroke.boxes]
    xs = np.unique([edge for box, _ in boxes for edge in (box.x, box.right)])
    ys = np.unique([edge for box, _ in boxes for edge in (box.y, box.bottom)])
    columns, rows = ({edge: n for n, edge in enumerate(each.tolist())} for each in (xs, ys))
    labels = np.zeros((len(ys), len(xs)), np.uint8)
    for box, label in boxes:
        labels[rows[box.y] : rows[box.bottom], columns[box.x] : columns[box.right]] = label
    return {
        name: shapely.union_all(shapely.box(*_runs(labels == label, ys, xs))).simplify(0)
        for label, name in enumerate(record.classes, 1)
        if label in labels
    }


def _runs(
    mask: NDArray[np.bool_], ys: NDArray[np.number], xs: NDArray[np.number]
) -> NDArray[np.intp]:
    """The left, top, right and bottom edges of each unbroken run along a row."""
    rows, columns = np.nonzero(np.diff(mask, axis=1, prepend=False, append=False))
    edges = xs[columns[::2]], ys[rows[::2]], xs[columns[1::2]], ys[rows[::2] + 1]
    return np.array(edges, np.intp)


def boxes_of(grid: PatchGrid, mask: NDArray[np.bool_]) -> list[Box]:
    runs = _runs(mask, *grid.cell_edges).T.tolist()
    return [Box(x, y, right - x, bottom - y) for x, y, right, bottom in runs]
