"""The order in which patches are scored, and the preview that this order allows."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from stainshift.slides.geometry import Box
from stainshift.slides.grid import Cells, PatchGrid
from stainshift.slides.slide import Slide

_PREVIEW_BLOCK = 4  # cells a side, of which one is scored first
_STRIP_COLUMNS = 16

Focus = Callable[[], Box | None]


def in_reading_order(cells: Cells, slide: Slide) -> Cells:
    """Down narrow strips, so that the tiles that two rows of patches share are still decoded."""
    if slide.levels[0].is_striped:
        return cells
    return cells[np.argsort(cells[:, 1] // _STRIP_COLUMNS, kind="stable")]


def preview_first(cells: Cells, grid: PatchGrid, size: int, focus: Focus) -> Iterator[Cells]:
    """One cell of every block and then the rest, with what is in `focus` first. The focus may move
    between batches."""
    blocks = (cells[:, 0] // _PREVIEW_BLOCK << 32) + cells[:, 1] // _PREVIEW_BLOCK
    is_later = np.ones(len(cells), bool)
    is_later[np.unique(blocks, return_index=True)[1]] = False
    ordered = cells[np.argsort(is_later, kind="stable")]
    waiting, last_focus = np.arange(len(cells)), None
    while len(waiting):
        if (box := focus()) and box != last_focus:
            waiting, last_focus = np.sort(waiting), box
            waiting = waiting[np.argsort(~grid.touching(ordered[waiting], box), kind="stable")]
        yield ordered[waiting[:size]]
        waiting = waiting[size:]


def previewed(values: NDArray[np.float32], pending: NDArray[np.bool_]) -> NDArray[np.float32]:
    """For display only: each pending cell borrows from a scored cell of its block."""
    side, shown = _PREVIEW_BLOCK, values.copy()
    blocks = np.full([-(-size // side) for size in values.shape], np.nan, np.float32)
    rows, columns = np.nonzero(~np.isnan(values) & ~pending)
    blocks[rows // side, columns // side] = values[rows, columns]
    rows, columns = np.nonzero(pending)
    shown[rows, columns] = blocks[rows // side, columns // side]
    return shown
