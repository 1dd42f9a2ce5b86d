"""One resolution of a slide: stored as tiles, or computed from a finer one."""

import math
import threading
import warnings
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from stainshift.core.errors import DamagedSlideWarning, SlideError, StainShiftError, one_line
from stainshift.parallel.threads import process_cores, run_all
from stainshift.slides.geometry import Box
from stainshift.slides.pixels import DAMAGED, RGB, UNSCANNED, Pixels

_CACHE_BYTES = 32 * 2**20
_CACHE_BYTES_PER_CORE = 20 * 2**20
# Strips are as wide as the slide, so their cache must hold a screen's height of them.
_CACHED_ROWS = 1280
_BLOCK_SIDE = 1024
KEPT_SIDE = 4096
MAX_TILE_PIXELS = 2**29


class Level(ABC):
    """Boxes are in this level's own pixels. `downsample` is level-0 pixels per pixel here."""

    is_striped = False

    def __init__(self, width: int, height: int, downsample: float) -> None:
        self.width, self.height, self.downsample = width, height, downsample
        self.extent = Box(0, 0, width, height)

    def __repr__(self) -> str:
        return f"Level({self.width} x {self.height}, downsample {self.downsample:g})"

    def read(self, box: Box) -> Pixels:
        """New pixels that the caller may change. What lies outside the level is unscanned."""
        inside = box.overlap(self.extent)
        if inside == box and not box.is_empty:
            return self._read_inside(box)
        outside = Pixels.gap(UNSCANNED, box.height, box.width)
        assert outside.gaps is not None
        rgb, gaps = outside.rgb.copy(), outside.gaps.copy()
        if not inside.is_empty:
            pixels = self._read_inside(inside)
            rgb[inside.within(box)] = pixels.rgb
            gaps[inside.within(box)] = 0 if pixels.gaps is None else pixels.gaps
        return Pixels(rgb, gaps)

    def read_into(self, box: Box, out: RGB) -> NDArray[np.uint8] | None:
        """As `read`, into an array of the box's size. Returns the gaps, if there are any."""
        pixels = self.read(box)
        out[:] = pixels.rgb
        return pixels.gaps

    @abstractmethod
    def _read_inside(self, box: Box) -> Pixels: ...


def assemble(box: Box, parts: list[Box], read_part: Callable[[Box], Pixels]) -> Pixels:
    """Read the parts, which together cover `box`, on all cores."""
    rgb = np.empty((box.height, box.width, 3), np.uint8)
    with_gaps = []

    def paste(part: Box) -> None:
        piece = read_part(part)
        rgb[part.within(box)] = piece.rgb
        if piece.gaps is not None:
            with_gaps.append((part, piece.gaps))

    run_all(paste, parts)
    if not with_gaps:
        return Pixels(rgb)
    gaps = np.zeros(rgb.shape[:2], np.uint8)
    for part, part_gaps in with_gaps:
        gaps[part.within(box)] = part_gaps
    return Pixels(rgb, gaps)


def require_readable(name: object, size: tuple[int, int], tile_size: tuple[int, int]) -> None:
    if min(*size, *tile_size) < 1:
        raise SlideError(f"{name} claims an image or a tile with no pixels.")
    if tile_size[0] * tile_size[1] > MAX_TILE_PIXELS:
        raise SlideError(
            f"{name} claims {tile_size[0]} x {tile_size[1]} pixels in one block, which is too "
            "large to decode. Save it in tiles."
        )


def unpadded(
    finest: tuple[int, int], size: tuple[int, int], tile_size: tuple[int, int], recorded: float
) -> tuple[tuple[int, int], float]:
    """A level's size and downsample. If it is padded to whole tiles, its size says nothing of its
    scale, and the `recorded` downsample counts."""
    width, height = (math.ceil(side / max(recorded, 1) - 1e-6) for side in finest)
    sides = list(zip(size, (width, height), tile_size, strict=True))
    fits = all(side % tile == 0 and abs(side - true) < tile for side, true, tile in sides)
    # A pyramid ends once it fits in a tile, so padding is never nearly all of a level.
    is_padded = any(side > true + 1 for side, true, _ in sides) and 8 * max(width, height) > max(
        size
    )
    if recorded > 1 and fits and is_padded:
        return (min(width, size[0]), min(height, size[1])), recorded
    return size, downsample_between(finest, size)


def downsample_between(finest: tuple[int, int], size: tuple[int, int]) -> float:
    """As OpenSlide takes it: the mean of the two sides' ratios."""
    return (finest[0] / size[0] + finest[1] / size[1]) / 2


class TiledLevel(Level):
    """A stored level. Every read is cut from the same tiles, so all reads agree."""

    def __init__(
        self,
        name: object,
        size: tuple[int, int],
        downsample: float,
        tile_size: tuple[int, int],
        decode: Callable[[Box], Pixels | None],
    ) -> None:
        """`decode` is given a tile's box, cut to the level, and returns None if it is unscanned."""
        super().__init__(*size, downsample)
        self.damaged: set[Box] = set()
        self._name, self._has_warned = name, False
        self._tile_width, self._tile_height = tile_size
        self._decode = decode
        self.is_striped = self._tile_width >= self.width
        tile_bytes = 3 * self._tile_width * self._tile_height
        room = max(_CACHE_BYTES, _CACHE_BYTES_PER_CORE * process_cores())
        count = max(2, room // tile_bytes, self.is_striped * _CACHED_ROWS // tile_size[1])
        # A bound method would make a cycle, and keep a closed slide's tiles in memory.
        self._cached_tile = lru_cache(count)(partial(TiledLevel._load_tile, weakref.proxy(self)))
        # Threads must not each decode their own copy of a huge tile.
        self._one_at_a_time: AbstractContextManager[object] = (
            threading.Lock() if tile_bytes > _CACHE_BYTES else nullcontext()
        )

    def read_into(self, box: Box, out: RGB) -> NDArray[np.uint8] | None:
        """In plain integers and on the caller's thread, since a heatmap does it for each patch."""
        x, y, width, height = box
        right, bottom = x + width, y + height
        if not (0 <= x < right <= self.width and 0 <= y < bottom <= self.height):
            return super().read_into(box, out)
        tile_width, tile_height, gaps = self._tile_width, self._tile_height, None
        for top in range(y - y % tile_height, bottom, tile_height):
            rows = slice(max(top - y, 0), top + tile_height - y)
            tile_rows = slice(max(y - top, 0), bottom - top)
            for left in range(x - x % tile_width, right, tile_width):
                with self._one_at_a_time:
                    tile = self._cached_tile(left, top)
                window = rows, slice(max(left - x, 0), left + tile_width - x)
                part = tile_rows, slice(max(x - left, 0), right - left)
                out[window] = tile.rgb[part]
                if tile.gaps is not None:
                    gaps = np.zeros((height, width), np.uint8) if gaps is None else gaps
                    gaps[window] = tile.gaps[part]
        return gaps

    def _read_inside(self, box: Box) -> Pixels:
        if box == self._tile_at(box.x, box.y):
            tile = self._load_tile(box.x, box.y)
            if tile.gaps is None and tile.rgb.flags.c_contiguous and tile.rgb.flags.writeable:
                return tile
            return assemble(box, [box], lambda _: tile)
        return assemble(box, list(box.split(self._tile_width, self._tile_height)), self._cut)

    def _tile_at(self, x: int, y: int) -> Box:
        width, height = self._tile_width, self._tile_height
        x, y = x - x % width, y - y % height
        return Box(x, y, min(width, self.width - x), min(height, self.height - y))

    def _cut(self, part: Box) -> Pixels:
        tile = self._tile_at(part.x, part.y)
        with self._one_at_a_time:
            return self._cached_tile(tile.x, tile.y)[part.within(tile)]

    def _load_tile(self, x: int, y: int) -> Pixels:
        tile = self._tile_at(x, y)
        try:
            pixels = self._decode(tile) or Pixels.gap(UNSCANNED, tile.height, tile.width)
            height, width, _ = pixels.rgb.shape
            if height < tile.height or width < tile.width:
                raise ValueError("the tile is too small")
            return pixels if (width, height) == tile[2:] else pixels[tile.within(tile)]
        except (StainShiftError, MemoryError):
            raise
        except Exception as cause:  # Each codec raises its own kind.
            self._report(tile.scaled(self.downsample), cause)
            return Pixels.gap(DAMAGED, tile.height, tile.width)

    def _report(self, area: Box, cause: Exception) -> None:
        self.damaged.add(area)
        if not self._has_warned:
            self._has_warned = True
            warnings.warn(
                f"{self._name} is damaged at x={area.x}, y={area.y} ({one_line(cause)}). "
                "Damaged areas are shown grey and get no prediction.",
                DamagedSlideWarning,
                stacklevel=2,
            )


class ReducedLevel(Level):
    """Block means of a finer level, computed on demand in bounded memory."""

    def __init__(self, finer: Level, factor: int) -> None:
        width, height = -(-finer.width // factor), -(-finer.height // factor)
        super().__init__(width, height, finer.downsample * factor)
        self._finer, self._factor = finer, factor
        side = max(1, _BLOCK_SIDE // factor)
        self._block = (width, max(1, side // 8)) if finer.is_striped else (side, side)

    def _read_inside(self, box: Box) -> Pixels:
        return assemble(box, list(box.split(*self._block)), self._reduce)

    def _reduce(self, part: Box) -> Pixels:
        fine = part.scaled(self._factor).overlap(self._finer.extent)
        return self._finer.read(fine).reduced(self._factor)


class RecentLevel(Level):
    """Remembers its last read, which linked panes all ask for again at every move of a slider.

    Unlike other levels, it hands the same pixels to every caller.
    """

    def __init__(self, level: Level) -> None:
        super().__init__(level.width, level.height, level.downsample)
        self._recent = lru_cache(1)(level.read)

    def _read_inside(self, box: Box) -> Pixels:
        return self._recent(box)


class KeptLevel(Level):
    """A small level that is costly to compute: it is read whole on first use, and kept."""

    def __init__(self, level: Level) -> None:
        super().__init__(level.width, level.height, level.downsample)
        self._level = level
        self._pixels: Pixels | None = None
        self._lock = threading.Lock()

    def _read_inside(self, box: Box) -> Pixels:
        with self._lock:
            whole = self._pixels = self._pixels or self._level.read(self.extent)
        return assemble(box, [box], lambda _: whole[box.within(self.extent)])
