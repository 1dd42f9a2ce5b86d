"""Which patches of a slide hold good tissue, and how much tissue each stands for."""

from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from stainshift.slides.grid import MIN_TISSUE, Cells, PatchGrid
from stainshift.slides.morphology import Mask, dilated
from stainshift.slides.pixels import RGB
from stainshift.slides.quality_focus import out_of_focus
from stainshift.slides.quality_mask import UserMask, rasterised
from stainshift.slides.quality_pen import under_ink
from stainshift.slides.slide import Slide
from stainshift.slides.tissue import FULL_COVERAGE

if TYPE_CHECKING:
    from shapely import Geometry

__all__ = [
    "ARTEFACTS",
    "CellQuality",
    "QualityControl",
    "Status",
    "assess_cells",
    "assess_patches",
    "out_of_focus",
]

# Shares of a patch.
_MAX_INK, _MAX_FOLD = 0.02, 0.15


class Status(IntEnum):
    """What became of a patch. Saved heatmaps hold these numbers."""

    SKIPPED = 0
    PENDING = 1
    SCORED = 2
    DAMAGED = 3
    PEN = 4
    FOLD = 5
    BLUR = 6
    EXCLUDED = 7


ARTEFACTS = {
    Status.PEN: "Pen",
    Status.FOLD: "Fold",
    Status.BLUR: "Out of focus",
    Status.DAMAGED: "Unreadable",
    Status.EXCLUDED: "Outside your mask",
}


@dataclass(frozen=True, eq=False)
class QualityControl:
    """When not `enabled`, pen, folds and blur are scored; glass and damage never are.

    `mask` replaces both the found tissue and those checks. It is an array or an image file that
    covers the slide at any scale, non-zero where usable, or a geometry in level-0 pixels.
    """

    enabled: bool = True
    mask: "UserMask | None" = None

    @property
    def finds_artefacts(self) -> bool:
        return self.enabled and self.mask is None


@dataclass(frozen=True, eq=False)
class CellQuality:
    """`status` is PENDING for usable cells. A cell's `tissue_mm2` includes the rim of tissue that
    lies beside it in cells with too little to be scored."""

    grid: PatchGrid
    status: NDArray[np.uint8]
    tissue_mm2: NDArray[np.float32]

    @property
    def usable(self) -> Cells:
        return np.argwhere(self.status == Status.PENDING)

    def within(self, area: "Geometry | None") -> "CellQuality":
        """Only the patches whose centres lie in `area`, which is in level-0 pixels."""
        if area is None:
            return self
        cells, is_inside = np.argwhere(self.status), np.zeros(self.grid.shape, bool)
        is_inside[tuple(cells.T)] = self.grid.inside(cells, area)
        return CellQuality(self.grid, self.status * is_inside, self.tissue_mm2 * is_inside)


def assess_cells(
    slide: Slide, grid: PatchGrid, control: QualityControl, min_tissue: float = MIN_TISSUE
) -> CellQuality:
    """From the slide's overview. Blur, thin ink and damage show only once a patch is read."""
    tissue = slide.tissue
    status = np.zeros(grid.shape, np.uint8)
    areas = grid.cell_areas(tissue.coverage, tissue.downsample) / np.float32(FULL_COVERAGE)
    shares = grid.patch_shares(tissue.coverage, tissue.downsample) / np.float32(FULL_COVERAGE)
    has_tissue = _scorable(grid, shares, areas, min_tissue)
    if control.mask is not None:
        mask, downsample = rasterised(control.mask, slide, grid)
        chosen = grid.cell_areas(mask, downsample)
        is_chosen = _scorable(grid, grid.patch_shares(mask, downsample), chosen, min_tissue)
        status[is_chosen] = Status.PENDING
        chosen = _gathered(chosen, is_chosen)
        status[has_tissue & ~is_chosen] = Status.EXCLUDED
        return CellQuality(grid, status, np.where(status == Status.EXCLUDED, areas, chosen))
    status[has_tissue] = Status.PENDING
    if control.enabled:
        is_folded = grid.patch_shares(tissue.folds, tissue.downsample) > _MAX_FOLD
        status[is_folded] = Status.FOLD
        # A stroke's outline is known only to a part of a mask pixel.
        max_ink = _MAX_INK + 0.6 * tissue.downsample / grid.patch
        status[grid.patch_shares(tissue.ink, tissue.downsample) > min(max_ink, 0.5)] = Status.PEN
    return CellQuality(grid, status, _gathered(areas, status != Status.SKIPPED))


def assess_patches(patches: RGB, mpp: float, scan_mpp: float) -> NDArray[np.uint8]:
    """PENDING, PEN or BLUR for (N, H, W, 3) patches at `mpp`, not restained, from a scan at
    `scan_mpp`."""
    status = np.full(len(patches), Status.PENDING, np.uint8)
    status[out_of_focus(patches, mpp, scan_mpp)] = Status.BLUR
    status[under_ink(patches, mpp)] = Status.PEN
    return status


def _scorable(
    grid: PatchGrid, shares: NDArray[np.float32], areas: NDArray[np.float32], min_tissue: float
) -> Mask:
    """The patches with enough tissue. A grid that covers all of a slide also takes those along a
    long core that is too thin ever to fill that much of one."""
    is_full = (shares >= min_tissue) & (areas > 0)
    if not grid.covers_edges:
        return is_full
    is_near = dilated(is_full, 2 * -(-grid.patch // grid.stride) + 1)
    cores, _ = ndimage.label((shares >= min_tissue / 4) & (areas > 0) & ~is_near, np.ones((3, 3)))
    is_long = np.bincount(cores.ravel(), areas.ravel()) >= (grid.patch * grid.mpp / 1000) ** 2
    return is_full | (is_long[cores] & (cores > 0))


def _gathered(areas: NDArray[np.float32], is_kept: Mask) -> NDArray[np.float32]:
    """Each other cell's area goes to the nearest kept cell, if that is on its piece of tissue."""
    is_rim = (areas > 0) & ~is_kept
    if not (is_rim.any() and is_kept.any()):
        return areas
    pieces, _ = ndimage.label(is_rim | is_kept, np.ones((3, 3)))
    nearest = ndimage.distance_transform_edt(~is_kept, return_distances=False, return_indices=True)
    is_rim[is_rim] = pieces[tuple(nearest[:, is_rim])] == pieces[is_rim]
    gathered = areas * ~is_rim
    np.add.at(gathered, tuple(nearest[:, is_rim]), areas[is_rim])
    return gathered
