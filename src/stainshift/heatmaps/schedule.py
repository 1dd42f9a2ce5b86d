"""The order in which patches are scored, and the preview that this order allows."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from stainshift.slides.geometry import Box
from stainshift.slides.grid import Cells, PatchGrid

# One cell of every 4 x 4 block comes first, then one of every 2 x 2 block, then the rest.
_BLOCK_SIDES = (4, 2)

Focus = Callable[[], Box | None]


def coarse_to_fine(cells: Cells) -> Cells:
    rounds = np.full(len(cells), len(_BLOCK_SIDES))
    for number, side in reversed(list(enumerate(_BLOCK_SIDES))):
        blocks = (cells[:, 0] // side << 32) + cells[:, 1] // side
        rounds[np.unique(blocks, return_index=True)[1]] = number
    return cells[np.argsort(rounds, kind="stable")]


def batches(cells: Cells, grid: PatchGrid, size: int, focus: Focus) -> Iterator[Cells]:
    """Coarse to fine, with what is in `focus` first. The focus may move between batches."""
    ordered = coarse_to_fine(cells)
    waiting, last_focus = np.arange(len(cells)), None
    while len(waiting):
        if (box := focus()) and box != last_focus:
            waiting, last_focus = np.sort(waiting), box
            waiting = waiting[np.argsort(~grid.touching(ordered[waiting], box), kind="stable")]
        yield ordered[waiting[:size]]
        waiting = waiting[size:]


def previewed(values: NDArray[np.float32], pending: NDArray[np.bool_]) -> NDArray[np.float32]:
    """For display only: each pending cell borrows from a scored cell of its block."""
    shown = values.copy()
    rows, columns = np.nonzero(pending)
    scored_rows, scored_columns = np.nonzero(~np.isnan(values) & ~pending)
    for side in _BLOCK_SIDES:
        blocks = np.full([-(-size // side) for size in values.shape], np.nan, np.float32)
        blocks[scored_rows // side, scored_columns // side] = values[scored_rows, scored_columns]
        borrowed = blocks[rows // side, columns // side]
        shown[rows, columns] = np.where(np.isnan(borrowed), shown[rows, columns], borrowed)
    return shown
