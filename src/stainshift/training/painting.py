"""Painting a classifier: a head that is fitted again after each stroke, on stored features."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from stainshift.core.errors import DataError, OptionError, SlideError
from stainshift.core.progress import Progress
from stainshift.data.items import Item
from stainshift.data.labelled import LabelledPatches
from stainshift.data.strokes import UNPAINTED, PaintedSlide, Painting, Strokes, boxes_of
from stainshift.inference.slide_features import Encoding, Focus, SlideFeatures
from stainshift.inference.store import CHUNK_ROWS
from stainshift.models.calls import uncertainty
from stainshift.models.config import ModelContext
from stainshift.models.encoder import Encoder
from stainshift.models.engine import Features
from stainshift.models.head import Probabilities
from stainshift.slides.geometry import Box
from stainshift.slides.quality import Status
from stainshift.slides.slide import Slide
from stainshift.training.head_models import FittedHead, save_head
from stainshift.training.held_out import Group, HeldOut
from stainshift.training.linear_head import (
    USUAL_PENALTY,
    Indices,
    fit_head,
    held_out_probabilities,
)

# These keep a fit to a fraction of a second, even if the strokes contradict each other.
MAX_PATCHES, _ITERATIONS = 2000, 50
SUGGESTIONS = 8
_CANDIDATES = 400


class LiveSlide:
    """The slide in view, with its features in memory. One thread fills it while others read."""

    def __init__(self, features: SlideFeatures) -> None:
        self.features, self.grid, self.cells = features, features.grid, features.store.cells
        self.painted = PaintedSlide.of(features.slide)
        self.values = np.zeros((len(self.cells), features.encoder.width), np.float32)
        self.status = np.full(len(self.cells), Status.PENDING, np.uint8)

    @property
    def is_filled(self) -> bool:
        return Status.PENDING not in self.status

    def fill(self, focus: Focus | None = None) -> Iterator[Progress["LiveSlide"]]:
        """From the store, and then by encoding from the `focus` outward."""
        store = self.features.store
        yield Progress("Reading the slide", 0, len(store.chunks), self)
        with closing(self.features.chunks(focus)) as chunks:
            for done, chunk in enumerate(chunks, 1):
                rows = slice(start := store.index_of(chunk.cells) * CHUNK_ROWS, start + CHUNK_ROWS)
                self.values[rows] = chunk.features
                self.status[rows] = chunk.status
                yield Progress("Reading the slide", done, len(store.chunks), self)

    def on_grid(
        self, values: NDArray[np.number], is_shown: NDArray[np.bool_]
    ) -> NDArray[np.float32]:
        found = np.full(self.grid.shape, np.nan, np.float32)
        found[tuple(self.cells[is_shown].T)] = values[is_shown]
        return found


@dataclass(frozen=True, eq=False)
class Outcome:
    """`calls` has, for each cell, an index into the painting's classes, or NaN. `suggestions` are
    the patches whose labels would help most. Those and `held_out` follow once it `is_final`."""

    calls: NDArray[np.float32]
    fitted: FittedHead | None
    remarks: list[str]
    held_out: list[HeldOut] = field(default_factory=list)
    suggestions: list[Box] = field(default_factory=list)
    is_final: bool = False


class _Painted(NamedTuple):
    """Patches: the slide, the row in its store, the label and the stroke of each."""

    slides: Indices
    rows: Indices
    labels: Indices
    strokes: Indices

    def subset(self, chosen: Indices | NDArray[np.bool_]) -> "_Painted":
        return _Painted(*(column[chosen] for column in self))


class Painter:
    def __init__(self, painting: Painting, encoder: Encoder) -> None:
        self.painting, self.encoder = painting, encoder
        self._opened: dict[PaintedSlide, SlideFeatures] = {}
        self._vectors: dict[PaintedSlide, dict[int, Features]] = {}
        self._judged: tuple[object, list[HeldOut]] = None, []

    def open(self, slide: Slide) -> LiveSlide:
        return LiveSlide(SlideFeatures.open(slide, self.encoder, Encoding()))

    def update(self, live: LiveSlide) -> Iterator[Progress[Outcome]]:
        """The map comes first. Strokes on `live` count once their patches are encoded."""
        record, is_scored = self.painting.record, live.status == Status.SCORED
        painted, features, remarks = self._examples(record, live, is_scored)
        present, classes = np.unique(painted.labels, return_inverse=True)
        if len(present) < 2:
            blank = np.full(live.grid.shape, np.nan, np.float32)
            yield Progress("Painting", 0, 0, Outcome(blank, None, remarks, is_final=True))
            return
        names = [record.classes[label - 1] for label in present]
        head, settings = (
            fit_head(features, classes, USUAL_PENALTY, _ITERATIONS),
            {"penalty": USUAL_PENALTY, "painted": True},
        )
        probabilities = head(live.values)
        calls = live.on_grid(present[probabilities.argmax(axis=1)] - 1, is_scored)
        outcome = Outcome(calls, FittedHead(head, names, classes, features, settings), remarks)
        yield Progress("Painting", 0, 0, outcome)
        labels = record.on(record.index_of(live.painted), live.grid)[0]
        is_open = is_scored & (labels[tuple(live.cells.T)] == UNPAINTED)
        # While a slide is encoded, the map grows far more often than the examples change.
        key, judged = (names, np.array(painted).tobytes()), self._judged
        if judged[0] != key:
            judged = self._judged = key, _held_out(painted, features, names, classes)
        suggestions = _suggestions(live, probabilities, is_open)
        final = replace(outcome, held_out=judged[1], suggestions=suggestions, is_final=True)
        yield Progress("Painting", 0, 0, final)

    def save(self, live: LiveSlide, out: Path, overwrite: bool = False) -> Path:
        """The head that `update` shows, as an ordinary model."""
        *_, last = self.update(live)
        if (fitted := last.result.fitted) is None:
            raise OptionError("Paint tissue of two classes or more first.")
        record = self.painting.record
        opened = {record.index_of(painted): stored for painted, stored in self._opened.items()}
        opened[record.index_of(live.painted)] = live.features
        used = {stroke.slide for stroke in record.strokes}
        slides = [opened[index] for index in sorted(used & opened.keys())]
        items = [Item(each.slide.path, mpp=each.slide.mpp) for each in slides]
        fitted = replace(fitted, held_out=next(reversed(last.result.held_out), None))
        traits = [each.traits for each in slides]
        labelled = LabelledPatches.joined(map(self._labelled, slides))
        save_head(
            out, self.encoder, fitted, items, traits, ModelContext(labelled=labelled), overwrite
        )
        return out

    def _labelled(self, stored: SlideFeatures) -> LabelledPatches:
        labels = self.painting.labels(PaintedSlide.of(stored.slide), stored.grid)
        return LabelledPatches.on(stored.slide, boxes_of(stored.grid, labels != UNPAINTED))

    def _examples(
        self, record: Strokes, live: LiveSlide, is_scored: NDArray[np.bool_]
    ) -> tuple[_Painted, Features, list[str]]:
        current, parts, remarks = record.index_of(live.painted), [np.empty((4, 0), np.intp)], []
        for index in sorted({stroke.slide for stroke in record.strokes}):
            try:
                stored = live.features if index == current else self._open(record.slides[index])
            except (DataError, SlideError) as error:
                remarks.append(f"The strokes on one slide are left out. {error}")
                continue
            labels, strokes = (
                each[tuple(stored.store.cells.T)] for each in record.on(index, stored.grid)
            )
            rows = np.flatnonzero((labels != UNPAINTED) & (is_scored if index == current else True))
            parts.append(np.array([np.full(len(rows), index), rows, labels[rows], strokes[rows]]))
        painted = _Painted(*np.concatenate(parts, axis=1))
        painted = painted.subset(_spread_over_strokes(painted))
        features = np.empty((len(painted.rows), self.encoder.width), np.float32)
        for index in np.unique(painted.slides).tolist():
            rows = painted.rows[is_here := painted.slides == index]
            features[is_here] = (
                live.values[rows] if index == current else self._read(record.slides[index], rows)
            )
        is_usable = ~np.isnan(features[:, 0])
        return painted.subset(is_usable), features[is_usable], remarks

    def _open(self, painted: PaintedSlide) -> SlideFeatures:
        if painted not in self._opened:
            slide = Item(painted.path, mpp=painted.mpp).open()
            if PaintedSlide.of(slide) != painted:
                raise DataError(f"{painted.path} has changed since it was painted.")
            self._opened[painted] = SlideFeatures.open(slide, self.encoder, Encoding())
        return self._opened[painted]

    def _read(self, painted: PaintedSlide, rows: Indices) -> list[Features]:
        known = dict(self._vectors.get(painted, {}))
        lacking = np.array([row for row in rows.tolist() if row not in known], np.intp)
        known.update(zip(lacking.tolist(), self._open(painted).take(lacking).features, strict=True))
        self._vectors[painted] = {row: known[row] for row in rows.tolist()}
        return [known[row] for row in rows.tolist()]


def _spread_over_strokes(painted: _Painted) -> Indices:
    """Classes share the budget, and strokes take turns: a small correction is never drowned by a
    large outline. The choice hardly changes when a stroke is added."""
    shuffled = painted.rows * 2654435761 % 2**32  # Knuth's multiplicative hash
    order = np.lexsort((shuffled, painted.strokes))
    turns = np.arange(len(order)) - painted.strokes[order].searchsorted(painted.strokes[order])
    order, labels = order[np.argsort(turns, kind="stable")], np.unique(painted.labels)
    chosen = [order[painted.labels[order] == x][: MAX_PATCHES // len(labels)] for x in labels]
    return np.sort(np.concatenate([order[:0], *chosen]))


def _held_out(
    painted: _Painted, features: Features, names: list[str], classes: Indices
) -> list[HeldOut]:
    """A figure for one class alone would say nothing."""
    units: dict[Group, Indices] = {"strokes": painted.strokes, "slides": painted.slides}
    found = []
    for unit, groups in units.items():
        (probabilities,) = held_out_probabilities(
            features, classes, groups, [USUAL_PENALTY], _ITERATIONS
        )
        found.append(HeldOut.of(unit, groups, names, classes, probabilities))
    return [each for each in found if each and len(each.recall) > 1]


def _suggestions(
    live: LiveSlide, probabilities: Probabilities, is_open: NDArray[np.bool_]
) -> list[Box]:
    """Well-filled patches in areas where the head is unsure, and as unlike each other as can be."""
    doubt = np.nan_to_num(live.on_grid(uncertainty(probabilities), is_open))
    tissue = live.features.store.quality.tissue_mm2
    doubt = (tissue**2 * (doubt + ndimage.uniform_filter(doubt, 3)))[tuple(live.cells.T)]
    rows = np.flatnonzero(is_open)
    rows = rows[np.argsort(-doubt[rows])[:_CANDIDATES]]
    features, gaps, chosen = live.values[rows], np.full(len(rows), np.inf), [0]
    while len(chosen) < min(SUGGESTIONS, len(rows)):
        gaps = np.minimum(gaps, np.linalg.norm(features - features[chosen[-1]], axis=1))
        chosen.append(int((gaps * doubt[rows]).argmax()))
    return [live.grid.box(*live.cells[rows[n]]) for n in dict.fromkeys(chosen[: len(rows)])]
