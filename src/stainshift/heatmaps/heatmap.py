"""A model's probabilities over a slide, and what can be read from them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from stainshift.core.errors import require_choice
from stainshift.heatmaps.palette import first_malignant
from stainshift.models.calls import NO_CALL, call_names, calls
from stainshift.slides.geometry import Box
from stainshift.slides.grid import Cells, PatchGrid

if TYPE_CHECKING:
    import pandas as pd

SKIPPED, PENDING, SCORED, DAMAGED = range(4)


def unlike_in(distances: dict[str, float]) -> str:
    return " and ".join(name for name, value in distances.items() if value > 1)


def shift_columns(distances: dict[str, float]) -> dict[str, Any]:
    """For a table's row. The overall shift is the largest distance."""
    parts = {f"shift_{name}": value for name, value in distances.items()}
    overall = {"shift": max(distances.values(), default=0), "unlike_in": unlike_in(distances)}
    return overall | parts if distances else {}


@dataclass(frozen=True)
class HotSpot:
    """A connected area of one class. `box` is its most probable patch, in level-0 pixels."""

    box: Box
    probability: float
    area_mm2: float


@dataclass(frozen=True, eq=False)
class Heatmap:
    """`probabilities` is (rows, columns, classes), and NaN wherever `status` is not SCORED.

    While a run goes on, both arrays fill in place.
    """

    grid: PatchGrid
    classes: list[str]
    probabilities: NDArray[np.float32]
    status: NDArray[np.uint8]
    bounds: Box
    votes: bool
    provenance: dict[str, Any]

    @property
    def scored_cells(self) -> Cells:
        return np.argwhere(self.status == SCORED)

    @property
    def shown_class(self) -> str | None:
        """The class to show first: the one it was saved with, or the malignant one."""
        saved = self.provenance.get("shown_class")
        return saved if saved in self.classes else first_malignant(self.classes)

    @property
    def shift(self) -> dict[str, float]:
        """The slide's distances from the model's training data, if the model records that."""
        return self.provenance.get("shift") or {}

    def remarks(self) -> list[str]:
        """What a reader must know before believing it."""
        remarks = []
        if unlike := unlike_in(self.shift).replace("features", "its tissue patterns"):
            remarks.append(f"Unlike the model’s training data in {unlike}.")
        if damaged := self.count(DAMAGED):
            remarks.append(f"{damaged} patches are damaged in the file, and have no prediction.")
        return remarks

    def count(self, status: int) -> int:
        return int(np.count_nonzero(self.status == status))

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
        """The mm² in which each class is the most probable. Overlap is counted once."""
        names, called = call_names(self.classes), calls(self.probabilities)
        counts = np.bincount(called[called != NO_CALL], minlength=len(names))
        return dict(zip(names, (counts * self.grid.cell_mm2).tolist(), strict=True))

    def vote(self) -> str | None:
        """The majority class, only for a model trained on slide-level labels and a whole slide.

        For any other model, a vote would call most slides with a small tumour negative.
        """
        if not self.votes or self.count(PENDING):
            return None
        ranked = sorted(self.class_areas().items(), key=lambda entry: -entry[1])
        return ranked[0][0] if ranked[0][1] > ranked[1][1] else None

    def hot_spots(self, name: str, threshold: float = 0.5, most: int = 10) -> list[HotSpot]:
        """Areas at or above `threshold`, those with the largest sum of probability first."""
        values = self.probability(name)
        areas, count = ndimage.label(values >= threshold, np.ones((3, 3)))
        mass = np.bincount(areas.ravel(), np.nan_to_num(values).ravel(), count + 1)[1:]
        spots = []
        for index in np.argsort(-mass, kind="stable")[:most]:
            cells = np.argwhere(areas == index + 1)
            peak = cells[values[tuple(cells.T)].argmax()]
            area = len(cells) * self.grid.cell_mm2
            spots.append(HotSpot(self.grid.box(*peak), float(values[tuple(peak)]), area))
        return spots

    def to_dataframe(self) -> "pd.DataFrame":
        """WSInfer's table: a row for each scored patch, in level-0 pixels."""
        import pandas as pd

        cells = self.scored_cells
        x, y = self.grid.corners(cells).T
        values = self.probabilities[tuple(cells.T)]
        columns = {f"prob_{name}": values[:, index] for index, name in enumerate(self.classes)}
        side = self.grid.patch
        return pd.DataFrame({"minx": x, "miny": y, "width": side, "height": side, **columns})
