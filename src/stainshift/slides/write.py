"""Streaming a level to a pyramidal TIFF, OME-TIFF or OME-Zarr, in bounded memory."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from stainshift.core.errors import OutputError
from stainshift.core.output import atomic_output
from stainshift.core.progress import Progress
from stainshift.parallel.threads import map_ahead
from stainshift.slides.formats import PICTURE_SUFFIXES
from stainshift.slides.geometry import Box
from stainshift.slides.levels import Level
from stainshift.slides.pixels import RGB, Pixels
from stainshift.slides.stores import Layout, TiffStore, ZarrStore

PYRAMID_SUFFIXES = (".tif", ".tiff", ".zarr")
_MAX_PICTURE_PIXELS = 178_000_000
# Each worker turns one block into the tiles of this many levels above the first.
_BLOCK_LEVELS = 2


Store = TiffStore | ZarrStore
Encode = Callable[[int, Box, RGB], bytes]


class Block(NamedTuple):
    """The encoded tiles of one block, and the block at its coarsest."""

    tiles: list[tuple[int, Box, bytes]]
    box: Box
    rgb: RGB


# Gives `work(source, box)` for each box, in order, by whatever means.
Spread = Callable[[Callable[[Level, Box], Block], Iterator[Box]], Generator[Block, None, None]]


def write_image(
    source: Level,
    path: Path,
    mpp: float | None,
    quality: int | None = 95,
    overwrite: bool = False,
    spread: Spread | None = None,
) -> Iterator[Progress[Path]]:
    """As `write_pyramid`, or as one PNG or JPEG picture if the name says so."""
    if path.suffix.lower() not in PICTURE_SUFFIXES:
        yield from write_pyramid(
            source, path, mpp, quality=quality, overwrite=overwrite, spread=spread
        )
        return
    if source.width * source.height > _MAX_PICTURE_PIXELS or max(source.extent) > 65_000:
        raise OutputError(f"{path}: this is too large for PNG or JPEG. Write it as .tiff.")
    options: dict[str, Any] = {"quality": quality or 100, "subsampling": 0}
    if path.suffix.lower() == ".png":
        options = {"compress_level": 1, "dpi": (25400 / mpp,) * 2 if mpp else None}
    with atomic_output(path, overwrite) as draft:
        Image.fromarray(source.read(source.extent).rgb).save(draft, **options)
    yield Progress("Writing", 1, 1, path)


def write_pyramid(
    source: Level,
    path: Path,
    mpp: float | None,
    *,
    quality: int | None = 95,
    overwrite: bool = False,
    spread: Spread | None = None,
) -> Iterator[Progress[Path]]:
    """The name's ending picks the format. `quality` is JPEG's; None, and zarr, are lossless."""
    is_zarr = path.suffix.lower() == ".zarr"
    if path.suffix.lower() not in PYRAMID_SUFFIXES:
        raise OutputError(f"{path}: a slide is written as .tiff, .ome.tiff or .ome.zarr.")
    layout = Layout(source.width, source.height, mpp, 512 if is_zarr else 256)
    side = layout.tile << _BLOCK_LEVELS
    total = -(-source.width // side) * -(-source.height // side)
    with atomic_output(path, overwrite) as draft:
        store = ZarrStore(draft, layout) if is_zarr else TiffStore(draft, layout, quality)
        builder, boxes = _Builder(layout, store), source.extent.split(side, side)
        work = partial(_encode_block, layout, store.encode)
        blocks = spread(work, boxes) if spread else map_ahead(partial(work, source), boxes)
        with closing(store), closing(blocks):
            for done, block in enumerate(blocks):
                for tile in block.tiles:
                    store.keep(*tile)
                builder.pass_up(_BLOCK_LEVELS, block.box, block.rgb)
                yield Progress("Writing", done, total, path)
            store.commit()
    yield Progress("Writing", total, total, path)


def _encode_block(layout: Layout, encode: Encode, source: Level, box: Box) -> Block:
    rgb, tiles = source.read(box).rgb, []
    for level in range(min(_BLOCK_LEVELS + 1, len(layout.extents))):
        if level:
            box, rgb = _halve(box, rgb)
        for tile in box.split(layout.tile, layout.tile):
            tiles.append((level, tile, encode(level, tile, rgb[tile.within(box)])))
    return Block(tiles, box, rgb)


class _Builder:
    def __init__(self, layout: Layout, store: Store) -> None:
        self._store, self._tile, self._extents = store, layout.tile, layout.extents
        self._unfinished: dict[tuple[int, Box], RGB] = {}

    def pass_up(self, level: int, box: Box, rgb: RGB) -> None:
        """Add a finished tile to its parent. Tiles come row by row, so the last quarter ends it."""
        if level + 1 >= len(self._extents):
            return
        box, rgb = _halve(box, rgb)
        side = self._tile
        parent = Box(box.x // side * side, box.y // side * side, side, side)
        parent = parent.overlap(self._extents[level + 1])
        key = level + 1, parent
        empty = np.empty((parent.height, parent.width, 3), np.uint8)
        self._unfinished.setdefault(key, empty)[box.within(parent)] = rgb
        if (box.right, box.bottom) == (parent.right, parent.bottom):
            whole = self._unfinished.pop(key)
            self._store.keep(level + 1, parent, self._store.encode(level + 1, parent, whole))
            self.pass_up(level + 1, parent, whole)


def _halve(box: Box, rgb: RGB) -> tuple[Box, RGB]:
    half = Pixels(rgb).reduced(2).rgb
    return Box(box.x // 2, box.y // 2, half.shape[1], half.shape[0]), half
