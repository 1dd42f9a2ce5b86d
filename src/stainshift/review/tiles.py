"""Drawing tissue tiles for a study, evenly over tissues and slides."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from stainshift.core.errors import DataError
from stainshift.core.spacing import evenly
from stainshift.data.annotations import annotations_beside, read_annotations
from stainshift.data.groups import fitted_together
from stainshift.data.items import Item, data_name
from stainshift.data.sampling import usable_patches
from stainshift.data.tiles import common_mpp
from stainshift.evaluation.ssim import MIN_SIDE
from stainshift.slides.geometry import Box
from stainshift.slides.patches import PatchShape
from stainshift.slides.slide import Slide

if TYPE_CHECKING:
    from shapely import Geometry

T = TypeVar("T")
_MIN_TISSUE = 0.5


@dataclass(frozen=True)
class Tile:
    """`fitted_with` are the images that share its stain fit."""

    item: Item
    box: Box
    fitted_with: tuple[Item, ...]


@dataclass(frozen=True)
class TileSource:
    """Tiles are shown `side` pixels wide, at `mpp`. With `outlined` or an `area`, only those whose
    centre lies in it are taken."""

    items: Sequence[Item]
    side: int
    mpp: float | None
    area: "Geometry | None" = None
    outlined: bool = False
    quality: bool = True

    @classmethod
    def of(
        cls,
        items: Sequence[Item],
        side: int,
        area: "Geometry | None",
        outlined: bool,
        quality: bool = True,
    ) -> "TileSource":
        """Among small images, tiles are only as large as most of them."""
        slides = [item.open() for item in evenly(items, 200)]
        mpp = common_mpp(slides)
        sides = sorted(min(s.width, s.height) * (s.mpp or 1) / (mpp or 1) for s in slides)
        if (side := min(side, round(sides[len(sides) // 10]))) < MIN_SIDE:
            raise DataError(f"{data_name(items)} has only images too small to review.")
        return cls(items, side, mpp, area, outlined, quality)

    def in_turn(self, rng: np.random.Generator) -> Iterator[Tile]:
        """Each tissue in turn, and within it each slide. A slide is not read before its turn."""
        by_tissue = defaultdict(list)
        for group in map(tuple, _shuffled(fitted_together(self.items), rng)):
            for tissue in dict.fromkeys(item.tissue for item in group):
                by_tissue[tissue].append(self._tiles(group, tissue, rng))
        return _by_turns(_by_turns(slides) for slides in by_tissue.values())

    def _tiles(
        self, group: tuple[Item, ...], tissue: str | None, rng: np.random.Generator
    ) -> Iterator[Tile]:
        for item in _shuffled([item for item in group if item.tissue == tissue], rng):
            for box in self._boxes(item, rng):
                yield Tile(item, box, group)

    def _boxes(self, item: Item, rng: np.random.Generator) -> Iterator[Box]:
        slide = item.open()
        scale = self.mpp if self.mpp and slide.require_mpp() else slide.mpp or 1.0
        shape = PatchShape(self.side * scale, self.side, (self.side, self.side), _MIN_TISSUE)
        found = usable_patches(slide, shape, self.quality)
        assert found.grid
        grid, cells = found.grid, found.cells
        for area in (self.area, _outlines(item, slide) if self.outlined else None):
            cells = cells if area is None else cells[grid.inside(cells, area)]
        for cell in rng.permutation(cells):
            if len(replace(found, cells=cell[None]).read(shape).usable):
                yield grid.box(*cell)


def _outlines(item: Item, slide: Slide) -> "Geometry":
    import shapely

    if not (path := item.annotations or annotations_beside(item.path)):
        raise DataError(f"{item.path} has no annotation file, in the table or beside it.")
    return shapely.union_all(list(read_annotations(path, slide).values()))


def _shuffled(things: Sequence[T], rng: np.random.Generator) -> list[T]:
    return [things[index] for index in rng.permutation(len(things))]


def _by_turns(sources: Iterable[Iterator[T]]) -> Iterator[T]:
    waiting = list(sources)
    while waiting:
        source = waiting.pop(0)
        for thing in itertools.islice(source, 1):
            waiting.append(source)
            yield thing
