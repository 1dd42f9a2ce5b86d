"""What a restained file records about itself: where it came from, and what was damaged there.

No format that we write can mark single pixels as damaged at every level, so they are listed.
"""

import hashlib
import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from stainshift.slides.damage import is_incomplete
from stainshift.slides.geometry import Box
from stainshift.slides.levels import Level, TiledLevel
from stainshift.slides.pixels import DAMAGED, UNSCANNED, Pixels

KEY = "stainshift"  # of a zarr's attribute, and of a PNG's text
TIFF_TAG = 37395  # ImageHistory
_HEAD_BYTES = 4096
_TILE_SIZE = 256, 256


@dataclass(frozen=True)
class RestainRecord:
    """`source` is the original's `fingerprint`. The boxes are in the result's level-0 pixels.
    `unscanned` lists only the areas whose tiles could not simply be left out."""

    source: str
    damaged: tuple[Box, ...] = ()
    unscanned: tuple[Box, ...] = ()

    def to_json(self) -> str:
        fields = {"format": "restained", "version": 1, **vars(self)}
        return json.dumps(fields, separators=(",", ":"))


class Damage(NamedTuple):
    """How much of a slide could not be read. All are in level-0 pixels."""

    boxes: Sequence[Box] = ()
    scanned_pixels: int = 0
    tissue_pixels: float = 0

    @property
    def pixels(self) -> int:
        return sum(box.width * box.height for box in self.boxes)

    @property
    def share(self) -> float:
        return self.pixels / max(1, self.scanned_pixels)

    @property
    def is_incomplete(self) -> bool:
        corners = [xy for box in self.boxes for xy in ((box.x, box.y), (box.right, box.bottom))]
        return is_incomplete(self.pixels / max(1, self.pixels, self.tissue_pixels), corners)


def fingerprint(path: Path) -> str:
    """Survives copying and renaming a file, and tells nothing about it. Folders go by name."""
    try:
        with path.open("rb") as file:
            head, size = file.read(_HEAD_BYTES), file.seek(0, os.SEEK_END)
            file.seek(size // 2)
            content = b"%d" % size + head + file.read(_HEAD_BYTES)
    except OSError:
        content = os.fsencode(path.name)
    return hashlib.sha256(content).hexdigest()[:32]


def damaged_boxes(pixels: Pixels, box: Box) -> list[Box]:
    """Rectangles that cover exactly the damaged part of `pixels`, which lie at `box`."""
    if pixels.gaps is None or not pixels.is_damaged:
        return []
    return covering_boxes(pixels.gaps == DAMAGED, box.x, box.y)


def covering_boxes(mask: NDArray[np.bool_], left: int = 0, top: int = 0) -> list[Box]:
    tops = [0, *(np.flatnonzero((mask[1:] != mask[:-1]).any(axis=1)) + 1).tolist()]
    boxes = []
    for y, bottom in pairwise([*tops, len(mask)]):
        runs = np.flatnonzero(np.diff(mask[y], prepend=False, append=False)).reshape(-1, 2)
        boxes += [Box(left + x, top + y, right - x, bottom - y) for x, right in runs.tolist()]
    return boxes


def scanned(pixels: Pixels) -> int:
    """How many pixels the scanner delivered, damaged or not."""
    unscanned = 0 if pixels.gaps is None else np.count_nonzero(pixels.gaps == UNSCANNED)
    return pixels.rgb.size // 3 - int(unscanned)


def read_record(path: Path) -> RestainRecord | None:
    """None for a file that `restain` did not write."""
    with suppress(Exception):  # Each parser raises its own kind. Opening the slide reports it.
        fields = json.loads(_stored_text(path))
        if fields["format"] == "restained":
            damaged, unscanned = (
                tuple(Box(*map(int, box)) for box in fields[kind])
                for kind in ("damaged", "unscanned")
            )
            return RestainRecord(str(fields["source"]), damaged, unscanned)
    return None


def _stored_text(path: Path) -> str | bytes:
    if path.is_dir():
        return json.dumps(json.loads((path / ".zattrs").read_bytes())[KEY])
    if path.suffix.lower() in (".png", ".jpg", ".jpeg"):
        with Image.open(path) as image:
            return image.info.get(KEY) or image.info.get("comment") or ""
    with path.open("rb") as file:
        # Parsing each TIFF would slow the listing of a large folder of tiles.
        if b"napari-stainshift" not in file.read(_HEAD_BYTES):
            return ""
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        return str(tiff.pages.first.tags.valueof(TIFF_TAG))


def restained_copies(paths: Sequence[Path]) -> set[Path]:
    """The files among `paths` that were restained from another of them."""
    sources = {path: record.source for path in paths if (record := read_record(path))}
    prints = {path: fingerprint(path) for path in paths} if sources else {}
    # A restained zarr can have its original's name, and is no copy of itself.
    present = {each for path, each in prints.items() if each != sources.get(path)}
    return {path for path, source in sources.items() if source in present}


def with_recorded_damage(path: Path, levels: Sequence[Level]) -> Sequence[Level]:
    """The levels of the file at `path`, with the gaps that it records."""
    record = read_record(path)
    if record is None or not (boxes := record.unscanned + record.damaged):
        return levels
    edges = np.array([(box.x, box.y, box.right, box.bottom) for box in boxes])
    kinds = np.repeat([UNSCANNED, DAMAGED], [len(record.unscanned), len(record.damaged)])
    marked = []
    for level in levels:
        factor = 2 ** round(np.log2(level.downsample))
        scaled = np.hstack([edges[:, :2] // factor, -(-edges[:, 2:] // factor)])
        size, decode = (level.width, level.height), partial(_read_marked, level, scaled, kinds)
        marked.append(TiledLevel(path, size, level.downsample, _TILE_SIZE, decode))
        marked[-1].damaged.update(record.damaged)
    return marked


def _read_marked(
    level: Level, edges: NDArray[np.int64], kinds: NDArray[np.int64], tile: Box
) -> Pixels:
    pixels = level.read(tile)
    inside = (edges - (tile.x, tile.y) * 2).clip(0, (tile.width, tile.height) * 2)
    touches = (inside[:, :2] < inside[:, 2:]).all(axis=1)
    if not touches.any():
        return pixels
    gaps = np.zeros(pixels.rgb.shape[:2], np.uint8) if pixels.gaps is None else pixels.gaps
    for (left, top, right, bottom), kind in zip(inside[touches], kinds[touches], strict=True):
        gaps[top:bottom, left:right] = kind
    pixels.rgb[gaps == DAMAGED] = Pixels.gap(DAMAGED, 1, 1).rgb[0, 0]
    return replace(pixels, gaps=gaps)
