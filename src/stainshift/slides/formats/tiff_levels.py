"""The levels of one scene of a TIFF file."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from stainshift.slides.formats.samples import (
    bits_of_maximum,
    looks_like_ycbcr,
    spread_samples,
    used_bits,
)
from stainshift.slides.formats.tiff_tiles import TiffTiles
from stainshift.slides.geometry import Box
from stainshift.slides.levels import Level, TiledLevel, unpadded
from stainshift.slides.pixels import Pixels, Samples, resized
from stainshift.slides.pyramid import computed_like
from stainshift.slides.resampling import ResampledLevel

_COMPARED_SIDE = 512


def tiff_levels(stored: list[TiffTiles], recorded_bits: int = 0) -> Sequence[Level]:
    finest, bits = stored[0], _find_bits(stored, recorded_bits)
    if ambiguous := [tiles for tiles in stored if tiles.is_ambiguous]:
        is_ycbcr = looks_like_ycbcr(_spread(ambiguous[0], 12))
        for tiles in ambiguous:
            tiles.is_ycbcr = is_ycbcr
    levels: list[TiledLevel] = []
    distrusted = finest.missing()
    for tiles, finer in zip(stored, [finest, *stored], strict=False):
        decode = partial(tiles.decode, bits)
        if finest.page.is_svs and levels:
            distrusted = tiles.missing() | _above(distrusted, finer, tiles)
            rebuilt = ResampledLevel(levels[-1], *tiles.size)
            decode = partial(_stored_or_rebuilt, tiles, bits, distrusted, rebuilt)
        recorded = finest.page.resolution[0] / (tiles.page.resolution[0] or np.inf)
        size, downsample = unpadded(finest.size, tiles.size, tiles.tile_size, recorded)
        levels.append(TiledLevel(tiles.path, size, downsample, tiles.tile_size, decode))
    levels[0].damaged.update(finest.box_of(*at) for at in np.argwhere(finest.cut_off()).tolist())
    # Some versions of libvips convert to YCbCr once more for each level of JPEG 2000.
    is_suspect = len(levels) > 1 and finest.is_ambiguous and finest.is_ycbcr
    if is_suspect and not show_the_same(levels[1], levels[0], stored[1], finest):
        return computed_like(levels)
    return levels


def show_the_same(
    coarse: Level, fine: Level, coarse_tiles: TiffTiles, fine_tiles: TiffTiles
) -> bool:
    """Going by the part of each that holds most."""
    shrink = fine.width / coarse.width
    side = max(16, round(_COMPARED_SIDE / max(shrink, 2)))
    for tile in (coarse_tiles.fullest_tile(), fine_tiles.fullest_tile().scaled(1 / shrink)):
        centre = Box(tile.x + tile.width // 2, tile.y + tile.height // 2, 0, 0)
        box = centre.grown(side // 2).overlap(coarse.extent)
        views = coarse.read(box), fine.read(box.scaled(shrink).overlap(fine.extent))
        if not any(view.is_damaged or not view.rgb.size for view in views):
            ours, theirs = (resized(view.rgb, 12, 12).astype(float) for view in views)
            if np.abs(ours - theirs).mean() > 0.6 * ours.std(axis=(0, 1)).mean() + 2:
                return False
    return True


def scanned_bounds(tiles: TiffTiles) -> Box | None:
    """Around the tiles that a sparse file has."""
    rows, columns = np.nonzero(~tiles.missing())
    if not len(rows):
        return None
    first = tiles.box_of(int(rows.min()), int(columns.min()))
    last = tiles.box_of(int(rows.max()), int(columns.max()))
    return Box(first.x, first.y, last.right - first.x, last.bottom - first.y)


def _spread(tiles: TiffTiles, count: int = 32) -> Samples:
    return spread_samples(tiles.samples, tiles.size, tiles.tile_size, count)


def _find_bits(stored: list[TiffTiles], recorded: int) -> int:
    page = stored[0].page
    if page.bitspersample < 16:
        return int(page.bitspersample)
    tags = [page.tags.valueof(name, 0) for name in ("MaxSampleValue", "SMaxSampleValue")]
    claims = [recorded, *(bits_of_maximum(np.max(value)) for value in tags)]
    return used_bits(_spread(stored[-1]), min(filter(None, claims), default=0))


def _above(marked: NDArray[np.bool_], finer: TiffTiles, coarser: TiffTiles) -> NDArray[np.bool_]:
    """The coarser tiles that lie over a marked one. Aperio's software garbles them."""
    above = np.zeros_like(coarser.missing())
    indices = []
    for axis, at in zip((1, 0), np.nonzero(marked), strict=True):
        scale = coarser.size[axis] / finer.size[axis] * finer.tile_size[axis]
        indices.append(((at + 0.5) * scale // coarser.tile_size[axis]).astype(int))
    above[indices[0].clip(max=len(above) - 1), indices[1].clip(max=above.shape[1] - 1)] = True
    return above


def _stored_or_rebuilt(
    tiles: TiffTiles, bits: int, distrusted: NDArray[np.bool_], rebuilt: Level, tile: Box
) -> Pixels | None:
    if distrusted[tile.y // tiles.tile_size[1], tile.x // tiles.tile_size[0]]:
        return rebuilt.read(tile)
    return tiles.decode(bits, tile)
