"""The one interface to every slide and image."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from stainshift.core.errors import OptionError, SlideError, option
from stainshift.core.identity import scene_path, split_scene
from stainshift.slides.fluorescence import looks_fluorescent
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
    """What a format's module finds in one scene of a file."""

    levels: Sequence[Level]
    vendor: str
    mpp: float | None = None
    bounds: Box | None = None  # the scanned part of level 0
    scene: int = 1
    scene_count: int = 1
    is_fluorescence: bool = False  # by the metadata
    icc_profile: bytes | None = None
    reopen: "Callable[[Path, float | None], Slide] | None" = None  # in another process


class Slide:
    """A slide or image. It holds no open file, and works from threads and other processes."""

    def __init__(self, path: Path, scan: Scan, mpp: float | None = None) -> None:
        require_valid_mpp(path, mpp)
        self.path, self.scan = path, scan
        self.levels = tuple(scan.levels)
        self.width, self.height = self.levels[0].width, self.levels[0].height
        if max(self.width, self.height) > MAX_SIDE:
            raise SlideError(
                f"{path} claims {self.width} x {self.height} pixels; {MAX_SIDE} is the limit."
            )
        self.mpp = scan.mpp if mpp is None else float(mpp)
        self.vendor, self.icc_profile = scan.vendor, scan.icc_profile
        self.bounds = scan.bounds or self.levels[0].extent
        self.pyramid = complete_pyramid(self.levels)

    def __repr__(self) -> str:
        return f"Slide({str(self.path)!r}, {self.width} x {self.height}, mpp={self.mpp})"

    def __reduce__(self) -> str | tuple[object, ...]:
        if self.scan.reopen is None:
            return Slide, (self.path, self.scan, self.mpp)
        return self.scan.reopen, (self.path, self.mpp)

    def __copy__(self) -> Self:
        """Shares the levels and their caches, which reopening would not."""
        other = object.__new__(type(self))
        other.__dict__.update(self.__dict__)
        return other

    @property
    def name(self) -> str:
        return slide_stem(self.path)

    @property
    def scenes(self) -> list[Path]:
        """The path of each scene of this slide's file, its own included."""
        return scene_paths(split_scene(self.path)[0], self.scan.scene_count)

    @cached_property
    def is_fluorescence(self) -> bool:
        overview = self.pyramid[self.overview_index]
        return self.scan.is_fluorescence or looks_fluorescent(overview.read(overview.extent))

    def require_brightfield(self, what: str) -> None:
        """`what` is the subject of a sentence, such as "The model colon-tissue"."""
        if self.is_fluorescence:
            sign = "its metadata" if self.scan.is_fluorescence else "its colours on a dark ground"
            raise SlideError(
                f"{self.path} is a fluorescence image, going by {sign}. "
                f"{what} is for brightfield slides only."
            )

    @property
    def damaged(self) -> list[Box]:
        """The areas, in level-0 pixels, that have failed to decode so far."""
        tiled = [level for level in self.levels if isinstance(level, TiledLevel)]
        return sorted({area for level in tiled for area in level.damaged.copy()})

    @property
    def overview_index(self) -> int:
        """The index in `pyramid` of the finest level that is small enough to show whole."""
        sides = [max(level.width, level.height) for level in self.pyramid]
        return next(index for index, side in enumerate(sides) if side <= OVERVIEW_SIDE)

    @cached_property
    def tissue(self) -> "Tissue":
        from stainshift.slides.tissue import find_tissue

        return find_tissue(self.levels, self.pyramid, self.mpp)

    def at_mpp(self, mpp: float | None) -> "Slide":
        """The same slide, with `mpp` in place of its own value."""
        if mpp in (None, self.mpp):
            return self
        other = Slide(self.path, replace(self.scan, mpp=mpp), mpp)
        other.pyramid = self.pyramid
        return other

    def require_mpp(self) -> float:
        if self.mpp is None:
            raise SlideError(
                f"{self.path} does not record its resolution. Give its µm per pixel with "
                f"{option('mpp')} (about 0.25 for a 40x scan, 0.5 for 20x). In a folder or table, "
                "only slides that have none take that value. A table can also have an mpp column."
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

    def info(self) -> dict[str, object]:
        facts: dict[str, object] = {
            "width": self.width,
            "height": self.height,
            "mpp": self.mpp,
            "levels": len(self.levels),
            "downsamples": [level.downsample for level in self.levels],
            "vendor": self.vendor,
            "bounds": self.bounds._asdict(),
        }
        if len(scenes := self.scenes) > 1:
            facts |= {"scene": self.scan.scene, "scenes": [path.name for path in scenes]}
        return facts


def require_valid_mpp(name: object, mpp: float | None) -> None:
    if mpp is not None and not 0 < mpp <= MAX_MPP:
        raise OptionError(
            f"The µm/px of {name} must be a positive number up to {MAX_MPP}, not {mpp:g}. "
            "A 40x scan is about 0.25, and 20x about 0.5."
        )


def scene_paths(file: Path, count: int) -> list[Path]:
    return [scene_path(file, scene + 1) for scene in range(count)] if count > 1 else [file]


def slide_stem(path: Path) -> str:
    """The name without its format's ending. A DICOM folder has no ending."""
    file, scene = split_scene(path)
    if scene:
        return f"{slide_stem(file)}-scene-{scene}"
    if os.path.isdir(path) and path.suffix.lower() != ".zarr":
        return path.resolve().name
    if path.suffix[1:].isdigit():  # a DICOM file named by its UID
        return path.name
    return path.stem[:-4] if path.stem.lower().endswith(".ome") else path.stem
