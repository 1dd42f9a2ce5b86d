"""Streaming a level to a pyramidal TIFF, OME-TIFF or OME-Zarr, in bounded memory.

A tile with nothing but gaps is left out, and other gaps are written white.
"""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stainshift.core.errors import OutputError
from stainshift.core.output import atomic_output
from stainshift.core.progress import Progress
from stainshift.parallel.threads import map_ahead
from stainshift.slides.geometry import Box
from stainshift.slides.levels import Level, assemble
from stainshift.slides.pixels import RGB, Pixels
from stainshift.slides.restain_record import Damage, RestainRecord, damaged_boxes, scanned
from stainshift.slides.stores import Layout, TiffStore, ZarrStore

PYRAMID_SUFFIXES = (".tif", ".tiff", ".zarr")
# Each worker turns one block into the tiles of this many levels above the first.
_BLOCK_LEVELS = 2

Store = TiffStore | ZarrStore
Encode = Callable[[int, Box, RGB], bytes]
EncodedTile = tuple[int, Box, bytes]  # with its level


class Block(NamedTuple):
    """One block's encoded tiles, the block at its coarsest, and what could be read at level 0."""

    tiles: list[EncodedTile]
    box: Box
    pixels: Pixels
    damaged: list[Box]
    scanned_pixels: int


BlockWork = Callable[[Level, Box], Block]
# Gives `work(source, box)` for each box, in order, by whatever means.
Spread = Callable[[BlockWork, Iterator[Box]], Generator[Block, None, None]]


def write_pyramid(
    source: Level,
    path: Path,
    mpp: float | None,
    *,
    quality: int | None = 95,
    overwrite: bool = False,
    spread: Spread | None = None,
    record: RestainRecord | None = None,
) -> Iterator[Progress[Damage]]:
    """The name's ending picks the format. `quality` is JPEG's; None, and zarr, are lossless."""
    is_zarr = path.suffix.lower() == ".zarr"
    if path.suffix.lower() not in PYRAMID_SUFFIXES:
        raise OutputError(f"{path}: a slide is written as .tiff, .ome.tiff or .ome.zarr.")
    layout = Layout(source.width, source.height, mpp, 512 if is_zarr else 256)
    side = layout.tile << _BLOCK_LEVELS
    total = -(-source.width // side) * -(-source.height // side)
    damaged: list[Box] = []
    scanned_pixels = 0
    with atomic_output(path, overwrite) as draft:
        store = ZarrStore(draft, layout) if is_zarr else TiffStore(draft, layout, quality)
        builder, boxes = _Builder(layout, store), source.extent.split(side, side)
        work = partial(_encode_block, layout, store.encode)
        blocks = spread(work, boxes) if spread else map_ahead(partial(work, source), boxes)
        with closing(store), closing(blocks):
            for done, block in enumerate(blocks):
                for tile in block.tiles:
                    store.keep(*tile)
                builder.pass_up(_BLOCK_LEVELS, block.box, block.pixels)
                damaged += block.damaged
                scanned_pixels += block.scanned_pixels
                yield Progress("Writing", done, total, Damage())
            store.commit(record and replace(record, damaged=tuple(damaged)))
    yield Progress("Writing", total, total, Damage(damaged, scanned_pixels))


def _encode_block(layout: Layout, encode: Encode, source: Level, box: Box) -> Block:
    pixels, tiles = source.read(box), []
    damaged, scanned_pixels = damaged_boxes(pixels, box), scanned(pixels)
    if pixels.gaps is not None:
        pixels.rgb[pixels.gaps > 0] = 255
    for level in range(min(_BLOCK_LEVELS + 1, len(layout.extents))):
        if level:
            box, pixels = _halve(box, pixels)
        for tile in box.split(layout.tile, layout.tile):
            if not _is_gap(part := pixels[tile.within(box)]):
                tiles.append((level, tile, encode(level, tile, part.rgb)))
    return Block(tiles, box, pixels, damaged, scanned_pixels)


class _Builder:
    def __init__(self, layout: Layout, store: Store) -> None:
        self._store, self._tile, self._extents = store, layout.tile, layout.extents
        self._quarters: dict[tuple[int, Box], dict[Box, Pixels]] = {}

    def pass_up(self, level: int, box: Box, pixels: Pixels) -> None:
        """Add a finished tile to its parent. Tiles come row by row, so the last quarter ends it."""
        if level + 1 >= len(self._extents):
            return
        box, pixels = _halve(box, pixels)
        side = self._tile
        parent = Box(box.x // side * side, box.y // side * side, side, side)
        parent = parent.overlap(self._extents[level + 1])
        self._quarters.setdefault((level + 1, parent), {})[box] = pixels
        if (box.right, box.bottom) == (parent.right, parent.bottom):
            quarters = self._quarters.pop((level + 1, parent))
            whole = assemble(parent, list(quarters), quarters.__getitem__)
            if not _is_gap(whole):
                encoded = self._store.encode(level + 1, parent, whole.rgb)
                self._store.keep(level + 1, parent, encoded)
            self.pass_up(level + 1, parent, whole)


def _is_gap(pixels: Pixels) -> bool:
    """A reduced pixel counts as a gap though only a part of it is, so colour must be gone too."""
    return pixels.gaps is not None and bool(np.all(pixels.gaps)) and pixels.rgb.min() == 255


def _halve(box: Box, pixels: Pixels) -> tuple[Box, Pixels]:
    half = pixels.reduced(2)
    return Box(box.x // 2, box.y // 2, half.rgb.shape[1], half.rgb.shape[0]), half
