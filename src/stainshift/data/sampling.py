"""Choosing a slide's or a tile's patches, and the class of each."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from stainshift.core.errors import DataError, NoTissueError, SlideError
from stainshift.data.items import LARGEST_TILE, Item
from stainshift.data.label_rules import LabelRules
from stainshift.data.tiles import read_tile
from stainshift.parallel.threads import map_ahead
from stainshift.slides.geometry import Box
from stainshift.slides.grid import Cells, PatchGrid
from stainshift.slides.patches import Patches, PatchShape, read_patches
from stainshift.slides.quality import (
    CellQuality,
    QualityControl,
    Status,
    assess_cells,
    assess_patches,
)
from stainshift.slides.slide import Slide

if TYPE_CHECKING:
    from shapely import Geometry

_FINGERPRINT_BYTES = 2**20


@dataclass(frozen=True, eq=False)
class PatchLocations:
    """Some `cells` of a slide's grid or, without a `grid`, the centre of a tile. Their quality is
    judged on the slide, even if their pixels come from a `restained` view of it."""

    slide: Slide
    grid: PatchGrid | None
    cells: Cells
    labels: Sequence[str | None] = ()
    checks_quality: bool = True
    restained: Slide | None = None

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, rows: slice) -> Self:
        return replace(self, cells=self.cells[rows], labels=self.labels[rows])

    def only(self, rows: Sequence[int]) -> Self:
        labels = [self.labels[row] for row in rows] if self.labels else ()
        return replace(self, cells=self.cells[list(rows)], labels=labels)

    @property
    def boxes(self) -> list[Box | None]:
        """In level-0 pixels."""
        return [self.grid.box(*cell) if self.grid else None for cell in self.cells]

    def read(self, shape: PatchShape) -> Patches:
        """Another model's patches have the same centres."""
        mpp = self.slide.mpp or (self.grid.mpp if self.grid else self.slide.require_mpp())
        if self.grid is None:
            patches = Patches.of(read_tile(self.slide, shape.microns, shape.size)[None])
        else:
            side = round(shape.microns / mpp)
            corners = self.grid.corners(self.cells) + (self.grid.patch - side) // 2
            patches = read_patches(self.slide, corners, side, shape.detail, shape.size)
        if self.checks_quality and self.slide.mpp:
            found = assess_patches(patches.rgb, shape.microns / shape.size[1], mpp)
            np.copyto(patches.status, found, where=patches.status == Status.PENDING)
        if self.restained:  # From level 0, since its other levels are only previews.
            return Patches(
                read_patches(self.restained, corners, side, side, shape.size).rgb, patches.status
            )
        return patches

    def sample(self, count: int, seed: int = 0) -> Self:
        """In a random order, and without labels."""
        cells = np.random.default_rng(abs(seed)).permutation(self.cells)[:count]
        return replace(self, cells=cells, labels=())


def usable_cells(
    slide: Slide,
    microns: float,
    stride: float,
    control: QualityControl,
    model: str,
    area: "Geometry | None" = None,
) -> CellQuality:
    """All of a slide's tissue, up to its edges, for the model or encoder of that name."""
    slide.require_brightfield(f"The model {model}")
    found = assess_cells(slide, PatchGrid.on(slide, microns, stride), control)
    if not found.status.any():
        raise NoTissueError(f"{slide.path} has no tissue: nothing on it has the colours of H&E.")
    if not (found := found.within(area)).status.any():
        raise NoTissueError(
            f"{slide.path} has no tissue in the chosen area, or the area is smaller than a patch."
        )
    return found


def usable_patches(slide: Slide, shape: PatchShape, quality: bool = True) -> PatchLocations:
    """Good tissue, without overlap. A slide without a resolution counts as 1 µm/px."""
    mpp = slide.mpp or 1.0
    side = max(1, round(shape.microns / mpp))
    grid, cells = PatchGrid(slide.width, slide.height, mpp, side, side), np.empty((0, 2), np.intp)
    if side <= min(slide.width, slide.height):
        cells = assess_cells(slide, grid, QualityControl(quality), shape.min_tissue).usable
    return PatchLocations(slide, grid, cells, checks_quality=quality)


def find_patches(
    item: Item,
    shape: PatchShape,
    rules: LabelRules | None = None,
    limit: int | None = None,
    quality: bool = True,
) -> PatchLocations:
    """The centre of a tile, or a slide's usable patches. With `rules`, only labelled patches, and
    `limit` counts for each class. A tile that a user has labelled is never left out."""
    slide = item.open()
    outlined = item.annotations if rules and not rules.slide_labels else None
    if rules and not outlined and item.label is None:
        raise DataError(
            f"{item.path} has no label. Put each class in its own sub-folder, "
            "or fill in the table's 'label' or 'annotations' column."
        )
    label = rules.class_of(item.label) if rules and item.label else None
    is_small = min(slide.width, slide.height) * slide.require_mpp() < 2 * shape.microns
    is_tile = is_small or (label and max(slide.width, slide.height) <= LARGEST_TILE)
    if is_tile and not outlined:
        if not label:
            slide.require_brightfield("A model")
        return PatchLocations(
            slide, None, np.zeros((1, 2), np.intp), [label], quality and not label
        )
    slide.require_brightfield("A model")
    grid = PatchGrid.on(slide, shape.microns, covers_edges=False)
    cells = assess_cells(slide, grid, QualityControl(quality), shape.min_tissue).usable
    labels = [label] * len(cells)
    if rules and outlined:
        from stainshift.data.annotations import read_annotations

        labels = label_cells(grid, cells, read_annotations(outlined, slide), rules)
    by_class = defaultdict(list)
    for index in np.random.default_rng(0).permutation(len(cells)):
        if labels[index] or not rules:
            by_class[labels[index]].append(index)
    chosen = sorted(index for indices in by_class.values() for index in indices[:limit])
    return PatchLocations(slide, grid, cells[chosen], [labels[index] for index in chosen], quality)


def label_cells(
    grid: PatchGrid, cells: Cells, areas: "Mapping[str, Geometry]", rules: LabelRules
) -> list[str | None]:
    """The positive class, or else the one that covers most, if it covers more than the share."""
    shares = defaultdict[str, NDArray[np.float64]](lambda: np.zeros(len(cells)))
    for name, area in areas.items():
        shares[rules.class_of(name)] += grid.covered(cells, area)
    if rules.positive:
        is_positive = shares[rules.positive] > rules.min_share
        return [rules.positive if each else rules.negative for each in is_positive]
    names: list[str | None] = [None, *shares]
    best = np.argmax([np.full(len(cells), rules.min_share), *shares.values()], axis=0)
    return [names[index] for index in best]


def unlabelled(items: Sequence[Item]) -> list[Item]:
    """Without labels, and in an order that depends on content alone: names can spell labels."""
    bare = [replace(item, label=None, annotations=None, folder=None) for item in items]
    prints = list(map_ahead(_fingerprint, bare))
    return [bare[index] for index in sorted(range(len(bare)), key=prints.__getitem__)]


def _fingerprint(item: Item) -> bytes:
    """Empty for what cannot be read. Whoever cuts it says why."""
    try:
        if item.path.is_file() and item.path.suffix.lower() != ".mrxs":
            with item.path.open("rb") as file:
                return hashlib.sha256(file.read(_FINGERPRINT_BYTES)).digest()
        return hashlib.sha256(item.open().thumbnail().tobytes()).digest()
    except (OSError, SlideError):
        return b""
