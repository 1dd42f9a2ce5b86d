"""The one place that converts between a grid's cells, level-0 pixels and areas."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from stainshift.core.errors import OptionError, SlideError
from stainshift.slides.geometry import Box
from stainshift.slides.slide import Slide

if TYPE_CHECKING:
    from shapely import Geometry

    from stainshift.slides.tissue import Tissue

MAX_CELLS = 25_000_000
SMALLEST_STRIDE = 0.1
MIN_TISSUE = 0.25
_MAX_INK = 0.25

Cells = NDArray[np.intp]  # shape (N, 2): row, column


@dataclass(frozen=True)
class PatchGrid:
    """Square patches that lie wholly on the slide, the first at (0, 0). Sizes are level-0 pixels.

    A patch's cell is the square of side `stride` at its centre, so cells never overlap.
    """

    width: int
    height: int
    mpp: float
    patch: int
    stride: int

    @classmethod
    def on(cls, slide: Slide, patch_microns: float, stride: float = 1.0) -> "PatchGrid":
        """`stride` is a share of the patch's side."""
        if not SMALLEST_STRIDE <= stride <= 1:
            raise OptionError(
                f"The stride is a share of a patch, from {SMALLEST_STRIDE} to 1, not {stride:g}."
            )
        mpp = slide.require_mpp()
        patch = round(patch_microns / mpp)
        if not 4 <= patch <= min(slide.width, slide.height):
            raise SlideError(
                f"{slide.path} is {slide.width} x {slide.height} pixels, and at {mpp:g} µm/px one "
                f"patch of this model is {patch} pixels wide. Check the resolution."
            )
        grid = cls(slide.width, slide.height, mpp, patch, max(1, round(patch * stride)))
        if grid.shape[0] * grid.shape[1] > MAX_CELLS:
            raise SlideError(
                f"{slide.path} would have more than {MAX_CELLS:,} patches. "
                "Check the resolution, or use a larger stride."
            )
        return grid

    @property
    def shape(self) -> tuple[int, int]:
        return (
            (self.height - self.patch) // self.stride + 1,
            (self.width - self.patch) // self.stride + 1,
        )

    @property
    def cell_mm2(self) -> float:
        return (self.stride * self.mpp / 1000) ** 2

    @property
    def cell_extent(self) -> tuple[float, float, float, float]:
        """Left, top, right and bottom of all cells together."""
        start = (self.patch - self.stride) / 2
        rows, columns = self.shape
        return start, start, start + columns * self.stride, start + rows * self.stride

    def box(self, row: int, column: int) -> Box:
        return Box(int(column) * self.stride, int(row) * self.stride, self.patch, self.patch)

    def corners(self, cells: Cells) -> NDArray[np.intp]:
        """x and y of each patch's top left corner."""
        return cells[:, ::-1] * self.stride

    def centres(self, cells: Cells) -> NDArray[np.float64]:
        return self.corners(cells).astype(np.float64) + self.patch / 2

    def cell_at(self, x: float, y: float) -> tuple[int, int] | None:
        left, top, right, bottom = self.cell_extent
        if not (left <= x < right and top <= y < bottom):
            return None
        return int((y - top) // self.stride), int((x - left) // self.stride)

    def touching(self, cells: Cells, box: Box) -> NDArray[np.bool_]:
        x, y = self.corners(cells).T
        reach = box.grown(self.patch)
        return np.asarray((x > reach.x) & (x < box.right) & (y > reach.y) & (y < box.bottom))

    def inside(self, cells: Cells, area: "Geometry") -> NDArray[np.bool_]:
        """Whether each patch's centre is in `area`, which is in level-0 pixels."""
        import shapely

        shapely.prepare(area)
        return np.asarray(shapely.intersects_xy(area, *self.centres(cells).T))

    def covered(self, cells: Cells, area: "Geometry") -> NDArray[np.float64]:
        """The share of each patch that lies in `area`, which is in level-0 pixels."""
        import shapely

        x, y = self.corners(cells).T
        squares, shares = shapely.box(x, y, x + self.patch, y + self.patch), np.zeros(len(cells))
        tree = shapely.STRtree(squares)
        for part in shapely.get_parts(area):
            within = tree.query(part, "contains_properly")
            shares[within] = 1
            for index in np.setdiff1d(tree.query(part, "intersects"), within):
                clipped = shapely.clip_by_rect(part, *squares[index].bounds)
                shares[index] += clipped.area / self.patch**2
        return shares

    def tissue_cells(self, tissue: "Tissue", least: float = MIN_TISSUE) -> Cells:
        """The patches with enough tissue and little pen."""
        has_tissue = self._shares(tissue.mask, tissue.downsample) >= least
        return np.argwhere(has_tissue & (self._shares(tissue.ink, tissue.downsample) <= _MAX_INK))

    def _shares(self, mask: NDArray[np.bool_], downsample: float) -> NDArray[np.float32]:
        (tops, bottoms), (lefts, rights) = (
            self._spans(count, downsample, size)
            for count, size in zip(self.shape, mask.shape, strict=True)
        )
        shares = np.empty(self.shape, np.float32)
        for row, (top, bottom) in enumerate(zip(tops, bottoms, strict=True)):
            running = np.concatenate([[0], mask[top:bottom].mean(axis=0).cumsum()])
            shares[row] = (running[rights] - running[lefts]) / (rights - lefts)
        return shares

    def _spans(self, count: int, downsample: float, size: int) -> tuple[NDArray[Any], NDArray[Any]]:
        starts = np.arange(count) * self.stride
        first = np.rint(starts / downsample).astype(int).clip(0, size - 1)
        return first, np.rint((starts + self.patch) / downsample).astype(int).clip(first + 1, size)
