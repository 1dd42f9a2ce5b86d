"""The one interface to every slide and image."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from stainshift.core.errors import OptionError, SlideError
from stainshift.slides.geometry import Box
from stainshift.slides.levels import Level, TiledLevel
from stainshift.slides.pixels import RGB
from stainshift.slides.pyramid import OVERVIEW_SIDE, complete_pyramid

if TYPE_CHECKING:
    import dask.array as da

    from stainshift.slides.tissue import Tissue

MAX_SIDE = 2_000_000
MAX_MPP = 16  # Above it, the number is more likely a magnification.
MAX_READ_PIXELS = 2**31


@dataclass(frozen=True)
class Scan:
    """What a format's module finds in a file. `bounds` is the scanned part of level 0."""

    levels: Sequence[Level]
    vendor: str
    mpp: float | None = None
    bounds: Box | None = None


class Slide:
    """A slide or image. It holds no open file, and works from threads and other processes."""

    def __init__(self, path: Path, scan: Scan, mpp: float | None = None) -> None:
        if mpp is not None and not 0 < mpp <= MAX_MPP:
            raise OptionError(
                f"The µm/px of {path} must be a positive number up to {MAX_MPP}, not {mpp:g}. "
                "A 40x scan is about 0.25, and 20x about 0.5."
            )
        self.path = path
        self.levels = tuple(scan.levels)
        self.width, self.height = self.levels[0].width, self.levels[0].height
        if max(self.width, self.height) > MAX_SIDE:
            raise SlideError(
                f"{path} claims {self.width} x {self.height} pixels; {MAX_SIDE} is the limit."
            )
        self.mpp = scan.mpp if mpp is None else float(mpp)
        self.vendor = scan.vendor
        self.bounds = scan.bounds or self.levels[0].extent
        self.pyramid = complete_pyramid(self.levels)

    def __repr__(self) -> str:
        return f"Slide({str(self.path)!r}, {self.width} x {self.height}, mpp={self.mpp})"

    def __reduce__(self) -> str | tuple[Any, ...]:
        from stainshift.slides.formats import open_slide

        return open_slide, (self.path, self.mpp)

    def __copy__(self) -> Self:
        """Shares the levels and their caches, which reopening would not."""
        other = object.__new__(type(self))
        other.__dict__.update(self.__dict__)
        return other

    @property
    def name(self) -> str:
        return slide_stem(self.path)

    @property
    def damaged(self) -> list[Box]:
        """The areas, in level-0 pixels, that have failed to decode so far."""
        tiled = [level for level in self.levels if isinstance(level, TiledLevel)]
        return sorted({area for level in tiled for area in level.damaged.copy()})

    @property
    def overview_index(self) -> int:
        """The place in `pyramid` of the finest level that is small enough to show whole."""
        sides = [max(level.width, level.height) for level in self.pyramid]
        return next(index for index, side in enumerate(sides) if side <= OVERVIEW_SIDE)

    @cached_property
    def tissue(self) -> "Tissue":
        from stainshift.slides.tissue import find_tissue

        return find_tissue(self)

    def at_mpp(self, mpp: float | None) -> "Slide":
        """The same slide, with `mpp` in place of its own value."""
        if mpp in (None, self.mpp):
            return self
        other = Slide(self.path, Scan(self.levels, self.vendor, bounds=self.bounds), mpp)
        other.pyramid = self.pyramid
        return other

    def require_mpp(self) -> float:
        if self.mpp is None:
            raise SlideError(
                f"{self.path} does not record its resolution. Give its µm per pixel with --mpp "
                "(about 0.25 for a 40x scan, 0.5 for 20x). In a run of several slides, that value "
                "would apply to all: run this one alone, or use a table's mpp column."
            )
        return self.mpp

    def read(self, x: int, y: int, width: int, height: int, level: int = 0) -> RGB:
        """uint8 RGB. `x` and `y` are level-0 pixels, snapped to the level's grid; the size is in
        the level's pixels. Unscanned areas are white and damaged ones grey."""
        if not 0 <= level < len(self.levels):
            raise SlideError(f"{self.path} has levels 0 to {len(self.levels) - 1}, not {level}.")
        if min(width, height) < 0 or int(width) * int(height) > MAX_READ_PIXELS:
            raise SlideError(f"{width} x {height} pixels of {self.path} cannot be read at once.")
        step = self.levels[level].downsample
        box = Box(round(x / step), round(y / step), int(width), int(height))
        return self.levels[level].read(box).rgb

    def thumbnail(self) -> RGB:
        """The whole slide, at most 1024 pixels a side."""
        level = self.pyramid[self.overview_index]
        return level.read(level.extent).rgb

    def to_dask(self) -> "list[da.Array]":
        """One lazy (height, width, 3) array per level of `pyramid`, finest first."""
        from stainshift.slides.lazy import level_array

        return [level_array(self, index) for index in range(len(self.pyramid))]

    def info(self) -> dict[str, Any]:
        return {
            "width": self.width,
            "height": self.height,
            "mpp": self.mpp,
            "levels": len(self.levels),
            "downsamples": [level.downsample for level in self.levels],
            "vendor": self.vendor,
            "bounds": self.bounds._asdict(),
        }


def slide_stem(path: Path) -> str:
    """The name without its format's ending. A DICOM folder has no ending."""
    if os.path.isdir(path) and path.suffix.lower() != ".zarr":
        return path.resolve().name
    return path.stem[:-4] if path.stem.lower().endswith(".ome") else path.stem
