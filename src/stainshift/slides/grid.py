"""The one place that converts between a grid's cells, level-0 pixels and areas."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from stainshift.core.errors import OptionError, SlideError, option
from stainshift.slides.geometry import Box
from stainshift.slides.slide import Slide

if TYPE_CHECKING:
    from shapely import Geometry

MAX_CELLS = 25_000_000
SMALLEST_STRIDE = 0.1
MIN_TISSUE = 0.25

Cells = NDArray[np.intp]  # shape (N, 2): row, column
Coverage = NDArray[np.bool_] | NDArray[np.uint8] | NDArray[np.float32]  # a weight for each pixel
Downsample = float | tuple[float, float]  # level-0 pixels per pixel, or those down and across
Spans = tuple[NDArray[np.float64], NDArray[np.float64]]  # starts and stops


@dataclass(frozen=True)
class PatchGrid:
    """Square patches that lie wholly on the slide, the first at (0, 0). Sizes are level-0 pixels.

    A patch's cell is the square of side `stride` at its centre, so cells never overlap.
    With `covers_edges`, a last row and column of patches lie flush with the slide's edges, and the
    outer cells end at those edges, so that every pixel is in one cell.
    """

    width: int
    height: int
    mpp: float
    patch: int
    stride: int
    covers_edges: bool = False

    @classmethod
    def on(
        cls, slide: Slide, patch_microns: float, stride: float = 1.0, covers_edges: bool = True
    ) -> "PatchGrid":
        """`stride` is a share of the patch's side."""
        if not SMALLEST_STRIDE <= stride <= 1:
            raise OptionError(
                f"{option('stride')} is a share of a patch, from {SMALLEST_STRIDE} to 1, "
                f"not {stride:g}."
            )
        mpp = slide.require_mpp()
        patch = round(patch_microns / mpp)
        if not 4 <= patch <= min(slide.width, slide.height):
            raise SlideError(
                f"{slide.path} is {slide.width} x {slide.height} pixels, and at {mpp:g} µm/px one "
                f"patch of this model is {patch} pixels wide. Check the resolution."
            )
        grid = cls(
            slide.width, slide.height, mpp, patch, max(1, round(patch * stride)), covers_edges
        )
        if grid.shape[0] * grid.shape[1] > MAX_CELLS:
            raise SlideError(
                f"{slide.path} would have more than {MAX_CELLS:,} patches. "
                "Check the resolution, or use a larger stride."
            )
        return grid

    @property
    def shape(self) -> tuple[int, int]:
        spare = (self.stride - 1 if self.covers_edges else 0) - self.patch
        return (self.height + spare) // self.stride + 1, (self.width + spare) // self.stride + 1

    @property
    def cell_mm2(self) -> float:
        """Of a cell that is not at an edge."""
        return (self.stride * self.mpp / 1000) ** 2

    @property
    def cell_edges(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The y between rows and the x between columns, the outermost included."""
        start = (self.patch - self.stride) / 2
        ys, xs = (start + self.stride * np.arange(count + 1.0) for count in self.shape)
        if self.covers_edges:
            ys[[0, -1]], xs[[0, -1]] = (0, self.height), (0, self.width)
        return ys, xs

    def box(self, row: int, column: int) -> Box:
        x = min(int(column) * self.stride, self.width - self.patch)
        y = min(int(row) * self.stride, self.height - self.patch)
        return Box(x, y, self.patch, self.patch)

    def corners(self, cells: Cells) -> NDArray[np.intp]:
        """x and y of each patch's top left corner."""
        last = self.width - self.patch, self.height - self.patch
        return np.minimum(cells[:, ::-1] * self.stride, last)

    def centres(self, cells: Cells) -> NDArray[np.float64]:
        return self.corners(cells).astype(np.float64) + self.patch / 2

    def cell_at(self, x: float, y: float) -> tuple[int, int] | None:
        ys, xs = self.cell_edges
        if not (xs[0] <= x < xs[-1] and ys[0] <= y < ys[-1]):
            return None
        return int(ys.searchsorted(y, "right")) - 1, int(xs.searchsorted(x, "right")) - 1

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

    def patch_shares(self, mask: Coverage, downsample: Downsample) -> NDArray[np.float32]:
        """The share of each patch that `mask` covers."""
        ys, xs = (
            np.minimum(np.arange(count) * self.stride, side - self.patch).astype(np.float64)
            for count, side in zip(self.shape, (self.height, self.width), strict=True)
        )
        pixels = _covered_pixels(mask, downsample, (ys, ys + self.patch), (xs, xs + self.patch))
        return pixels / np.float32(self.patch**2)

    def cell_areas(self, mask: Coverage, downsample: Downsample) -> NDArray[np.float32]:
        """The mm² of each cell that `mask` covers."""
        ys, xs = self.cell_edges
        pixels = _covered_pixels(mask, downsample, (ys[:-1], ys[1:]), (xs[:-1], xs[1:]))
        return pixels * np.float32((self.mpp / 1000) ** 2)


def _covered_pixels(
    mask: Coverage, downsample: Downsample, rows: Spans, columns: Spans
) -> NDArray[np.float32]:
    """Level-0 pixels. A mask pixel that is cut counts in proportion."""
    if not mask.any():
        return np.zeros((len(rows[0]), len(columns[0])), np.float32)
    down, across = np.broadcast_to(downsample, 2)
    by_row = _sums(mask, rows[0] / down, rows[1] / down)
    sums = _sums(np.ascontiguousarray(by_row.T), columns[0] / across, columns[1] / across).T
    return np.ascontiguousarray(sums * np.float32(down * across))


def _sums(
    values: Coverage, starts: NDArray[np.float64], stops: NDArray[np.float64]
) -> NDArray[np.float32]:
    """Of the rows from each start to its stop. The last row goes on: level sizes are rounded."""
    reach = np.arange(int(np.ceil((stops - starts).max())) + 1)
    rows = starts.astype(np.intp)[:, None] + reach
    weights = (np.minimum(rows + 1, stops[:, None]) - np.maximum(rows, starts[:, None])).clip(0)
    spans = zip(weights.astype(np.float32), rows.clip(max=len(values) - 1), strict=True)
    return np.array([np.einsum("r,rc", each, values[at].astype("f4")) for each, at in spans])
