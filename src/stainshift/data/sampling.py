"""Where an item's patches are, and the class of each."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from stainshift.core.errors import DataError, SlideError
from stainshift.data.items import LARGEST_TILE, Item
from stainshift.data.label_rules import LabelRules
from stainshift.data.tiles import read_tile
from stainshift.parallel.threads import map_ahead
from stainshift.slides.geometry import Box
from stainshift.slides.grid import MIN_TISSUE, Cells, PatchGrid
from stainshift.slides.patches import read_patch
from stainshift.slides.pixels import RGB
from stainshift.slides.slide import Slide

if TYPE_CHECKING:
    from shapely import Geometry

_FINGERPRINT_BYTES = 2**20


@dataclass(frozen=True)
class PatchShape:
    """A patch is `microns` wide, is read with at least `detail` pixels, and resampled to `size`."""

    microns: float
    detail: int
    size: tuple[int, int]
    least_tissue: float = MIN_TISSUE

    @classmethod
    def of(cls, config: Any) -> "PatchShape":
        side = config.patch_size_pixels
        return cls(side * config.spacing_um_px, side, config.input_size)


@dataclass(frozen=True)
class PatchLocation:
    """`box` is in level-0 pixels. None stands for the centre of a tile."""

    slide: Slide
    box: Box | None
    label: str | None = None

    def read(self, shape: PatchShape) -> RGB | None:
        """None if that part of a slide is damaged. Another model's patch has the same centre."""
        if self.box is None:
            return read_tile(self.slide, shape.microns, shape.size)
        side = round(shape.microns / self.slide.require_mpp())
        x, y = (corner + (self.box.width - side) // 2 for corner in self.box[:2])
        return read_patch(self.slide, Box(x, y, side, side), shape.detail, shape.size)


def find_patches(
    item: Item, shape: PatchShape, rules: LabelRules | None = None, most: int | None = None
) -> list[PatchLocation]:
    """The centre of a tile, or a slide's tissue patches. With `rules`, only labelled patches, and
    `most` counts for each class."""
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
        return [PatchLocation(slide, None, label)]
    grid = PatchGrid.on(slide, shape.microns)
    cells = grid.tissue_cells(slide.tissue, shape.least_tissue)
    labels = [label] * len(cells)
    if rules and outlined:
        from stainshift.data.annotations import read_annotations

        labels = label_cells(grid, cells, read_annotations(outlined, slide), rules)
    by_class = defaultdict(list)
    for index in np.random.default_rng(0).permutation(len(cells)):
        if labels[index] or not rules:
            by_class[labels[index]].append(index)
    chosen = sorted(index for indices in by_class.values() for index in indices[:most])
    return [PatchLocation(slide, grid.box(*cells[index]), labels[index]) for index in chosen]


def label_cells(
    grid: PatchGrid, cells: Cells, areas: "Mapping[str, Geometry]", rules: LabelRules
) -> list[str | None]:
    """The positive class, or else the one that covers most, if it covers more than the share."""
    shares: dict[str, Any] = defaultdict(float)
    for name, area in areas.items():
        shares[rules.class_of(name)] += grid.covered(cells, area)
    if rules.positive:
        is_positive = np.broadcast_to(shares[rules.positive] > rules.min_share, len(cells))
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
