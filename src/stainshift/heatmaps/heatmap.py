"""A model's probabilities over a slide, and what can be read from them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from stainshift.core.errors import require_choice
from stainshift.heatmaps.cell_shapes import connected_cells, longest_diameter_mm
from stainshift.heatmaps.layers import ATTENTION, LAYERS, Layers
from stainshift.heatmaps.palette import first_malignant
from stainshift.inference.domain_distance import UNMEASURABLE, counted
from stainshift.models.attention import pooled
from stainshift.models.calls import NO_CALL, call_names, calls
from stainshift.slides.damage import is_incomplete
from stainshift.slides.geometry import Box
from stainshift.slides.grid import Cells, PatchGrid
from stainshift.slides.quality import ARTEFACTS, CellQuality, Status

if TYPE_CHECKING:
    import pandas as pd

SKIPPED, PENDING, SCORED, DAMAGED = Status.SKIPPED, Status.PENDING, Status.SCORED, Status.DAMAGED
QUALITY_NAMES = {SCORED: "Usable", **ARTEFACTS}
Columns = dict[str, str | float | None]


def unlike_in(distances: dict[str, float]) -> str:
    return " and ".join(name for name, value in counted(distances).items() if value > 1)


def shift_columns(distances: dict[str, float]) -> Columns:
    """For a table's row. The overall shift is the largest distance that counts."""
    if not distances:
        return {}
    parts = {f"shift_{name}": value for name, value in distances.items() if name != UNMEASURABLE}
    overall = max(counted(distances).values(), default=0)
    return {"shift": overall, "unlike_in": unlike_in(distances), **parts}


@dataclass(frozen=True)
class HotSpot:
    """A connected area of one class. `box` is its most probable patch, in level-0 pixels."""

    box: Box
    probability: float
    area_mm2: float
    longest_diameter_mm: float


@dataclass(frozen=True, eq=False)
class Heatmap:
    """A model's map of one slide.

    `probabilities` is (rows, columns, classes), and NaN wherever `status` is not SCORED.

    While a run goes on, the arrays fill in place. `tissue_mm2` is the tissue that each cell
    stands for; without it, every cell counts whole. `layers` are (rows, columns), by their names in
    `LAYERS`, and NaN where the probabilities are.
    """

    grid: PatchGrid
    classes: list[str]
    probabilities: NDArray[np.float32]
    status: NDArray[np.uint8]
    bounds: Box
    votes: bool
    provenance: dict[str, Any]
    tissue_mm2: NDArray[np.float32] | None = None
    layers: Layers = field(default_factory=dict)

    @classmethod
    def pending(
        cls,
        grid: PatchGrid,
        classes: list[str],
        cell_quality: CellQuality,
        bounds: Box,
        votes: bool,
        provenance: dict[str, Any],
        layers: Iterable[str] = (),
    ) -> "Heatmap":
        """With no patch scored yet."""
        empty = np.full((*grid.shape, len(classes)), np.nan, np.float32)
        status, areas = cell_quality.status.copy(), cell_quality.tissue_mm2
        blank = {name: np.full(grid.shape, np.nan, np.float32) for name in layers}
        return cls(grid, classes, empty, status, bounds, votes, provenance, areas, blank)

    def fill(
        self,
        cells: Cells,
        status: NDArray[np.uint8],
        probabilities: NDArray[np.float32],
        layers: Layers | None = None,
    ) -> None:
        """Each has a row for every cell. Only the values of SCORED cells are kept."""
        is_scored = status == SCORED
        self.probabilities[tuple(cells.T)] = np.where(is_scored[:, None], probabilities, np.nan)
        for name, values in (layers or {}).items():
            self.layers[name][tuple(cells.T)] = np.where(is_scored, values, np.nan)
        self.status[tuple(cells.T)] = status

    @property
    def cell_areas(self) -> NDArray[np.floating]:
        if self.tissue_mm2 is None:
            return np.broadcast_to(self.grid.cell_mm2, self.grid.shape)
        return self.tissue_mm2

    @property
    def is_incomplete(self) -> bool:
        """Whether so much is unreadable that the rest cannot speak for the slide."""
        damaged = np.argwhere(self.status == DAMAGED)
        if not len(damaged):
            return False
        share = self.area(DAMAGED) / (self.area(PENDING, SCORED, DAMAGED) or 1)
        return is_incomplete(share, self.grid.corners(damaged), self.grid.patch)

    @property
    def is_of_part(self) -> bool:
        """Whether only a chosen area was scored."""
        return bool(self.provenance.get("area", "whole slide") != "whole slide")

    @property
    def scored_cells(self) -> Cells:
        return np.argwhere(self.status == SCORED)

    @property
    def shown_class(self) -> str | None:
        """The class to show first: the one it was saved with, or the malignant one."""
        saved = self.provenance.get("shown_class")
        return saved if saved in self.classes else first_malignant(self.classes)

    @property
    def shown_layer(self) -> str | None:
        """The layer that it was saved with in place of a class."""
        saved = self.provenance.get("shown_class")
        return saved if saved in self.layers and saved not in self.classes else None

    @property
    def shift(self) -> dict[str, float]:
        """The slide's distances from the model's training data, if the model records that.
        A slide that could not be read has none."""
        found = self.provenance.get("shift") or {}
        return {} if UNMEASURABLE in found and self.count(DAMAGED) else found

    def remarks(self) -> list[str]:
        """Warnings about this map, such as that it is incomplete."""
        remarks = []
        if self.is_incomplete:
            share = self.area(DAMAGED) / self.area(PENDING, SCORED, DAMAGED)
            remarks.append(
                f"Incomplete: {100 * share:.0f} % of what may be tissue is damaged in the file, "
                "so no class areas are given. Copy or scan the slide again."
            )
        elif damaged := self.count(DAMAGED):
            remarks.append(f"{damaged} patches are damaged in the file, and have no prediction.")
        if ATTENTION in self.layers:
            remarks.append(
                "The model learned from whole slides’ labels, so its calls and areas are rough "
                "where its attention is low."
            )
        measured = {name: value for name, value in self.shift.items() if name != UNMEASURABLE}
        if UNMEASURABLE in self.shift:
            remarks.append(
                "Too unlike the model’s training data for the difference to be measured."
            )
        elif unlike := unlike_in(measured).replace("features", "its tissue patterns"):
            remarks.append(f"Unlike the model’s training data in {unlike}.")
        kinds = [kind for kind in ARTEFACTS if kind != DAMAGED and self.area(kind) >= 0.0005]
        if left_out := [f"{ARTEFACTS[kind].lower()} {self.area(kind):.3f} mm²" for kind in kinds]:
            remarks.append(f"Tissue left out: {', '.join(left_out)}.")
        return remarks

    def count(self, status: int) -> int:
        return int(np.count_nonzero(self.status == int(status)))

    def area(self, *statuses: Status) -> float:
        """The mm² of tissue in the cells that have one of these."""
        return float(
            sum(self.cell_areas[self.status == each.value].sum(dtype=float) for each in statuses)
        )

    def quality_areas(self) -> dict[Status, float]:
        """The mm² of scored tissue, and of each kind of artefact that the slide has."""
        return {
            kind: self.area(kind) for kind in QUALITY_NAMES if kind == SCORED or self.count(kind)
        }

    def layer_areas(self, name: str) -> dict[str, float]:
        """The mm² of scored tissue in each step of a layer's scale."""
        values, scale = self.layers[require_choice("layer", name, self.layers)], LAYERS[name]
        steps = scale.step_of(values)
        return {
            step: float(self.cell_areas[steps == index].sum(dtype=float))
            for index, step in enumerate(scale.steps)
        }

    def measures(self) -> Columns:
        """The slide's columns in a cohort's table."""
        left_out = {f"{kind.name.lower()}_mm2": self.area(kind) for kind in ARTEFACTS}
        classes = {f"mm2_{name}": area for name, area in self.class_areas().items()}
        areas = classes | {"usable_mm2": self.area(SCORED)} | left_out
        return {
            "model": self.provenance["model"]["name"],
            "mpp": self.grid.mpp,
            "precision": self.provenance["precision"],
            "patches": self.count(SCORED),
            "damaged_patches": self.count(DAMAGED),
            **({"vote": self.vote()} if self.votes else {}),
            **{f"prob_{name}": round(p, 6) for name, p in self.slide_probabilities().items()},
            **{name: round(area, 6) for name, area in areas.items()},
            **shift_columns(self.shift),
        }

    def probability(self, name: str) -> NDArray[np.float32]:
        index = self.classes.index(require_choice("class", name, self.classes))
        return self.probabilities[..., index]

    def at(self, x: float, y: float) -> dict[str, float] | None:
        """The probabilities at a level-0 point, or None if it has none."""
        cell = self.grid.cell_at(x, y)
        if cell is None or self.status[cell] != SCORED:
            return None
        return dict(zip(self.classes, self.probabilities[cell].tolist(), strict=True))

    def class_areas(self) -> dict[str, float]:
        """The mm² of tissue in which each class is the most probable; none if `is_incomplete`."""
        if self.is_incomplete:
            return {}
        names, called = call_names(self.classes), calls(self.probabilities)
        is_called = called != NO_CALL
        areas = np.bincount(called[is_called], self.cell_areas[is_called], len(names))
        return dict(zip(names, areas.astype(float).tolist(), strict=True))

    def vote(self) -> str | None:
        """The majority class, only for a model trained on slide-level labels and a whole slide.

        For any other model, a vote would call most slides with a small tumour negative. With
        attention pooling, it is the slide's most probable class.
        """
        if not self.votes or self.count(PENDING) or self.is_incomplete:
            return None
        shares = self.slide_probabilities() or self.class_areas()
        ranked = sorted(shares.items(), key=lambda entry: -entry[1])
        return ranked[0][0] if ranked[0][1] > ranked[1][1] else None

    def slide_probabilities(self) -> dict[str, float]:
        """Of the whole slide, from a model with attention pooling. Empty for any other model, and
        unless all of the slide is scored."""
        is_whole = self.votes and not self.count(PENDING) and not self.is_incomplete
        if ATTENTION not in self.layers or not is_whole or not self.count(SCORED):
            return {}
        is_scored = self.status == SCORED
        found = pooled(self.layers[ATTENTION][is_scored], self.probabilities[is_scored])
        return dict(zip(self.classes, found.tolist(), strict=True))

    def hot_spots(self, name: str, threshold: float = 0.5, limit: int = 10) -> list[HotSpot]:
        """Areas at or above `threshold`, those with the largest sum of probability first."""
        values, spots = self.probability(name), []
        for cells in connected_cells(values >= threshold, values, limit):
            peak = cells[values[tuple(cells.T)].argmax()]
            area = float(self.cell_areas[tuple(cells.T)].sum(dtype=np.float64))
            sizes = area, longest_diameter_mm(self.grid, cells)
            spots.append(HotSpot(self.grid.box(*peak), float(values[tuple(peak)]), *sizes))
        return spots

    def to_dataframe(self, layers: bool = False) -> "pd.DataFrame":
        """WSInfer's table: a row for each scored patch, in level-0 pixels. With `layers`, it has a
        further column for each."""
        import pandas as pd

        cells = self.scored_cells
        x, y = self.grid.corners(cells).T
        values = self.probabilities[tuple(cells.T)]
        columns = {f"prob_{name}": values[:, index] for index, name in enumerate(self.classes)}
        if layers:
            columns |= {name: layer[tuple(cells.T)] for name, layer in self.layers.items()}
        side = self.grid.patch
        return pd.DataFrame({"minx": x, "miny": y, "width": side, "height": side, **columns})
