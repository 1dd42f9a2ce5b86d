"""Which of a file's images are slides."""

import re
import struct
from collections.abc import Sequence
from pathlib import Path

from stainshift.core.errors import SlideError

_OVERVIEWS = re.compile(
    r"(?<![a-z])(label|macro|thumbnail|overview|(slide ?)?preview|barcode|mask)([ _-]?image)?"
    r"[\W\d_]*$",
    re.IGNORECASE,
)


def is_overview_name(name: str) -> bool:
    """Only the end counts, since Bio-Formats begins a scene's name with that of its file."""
    return bool(_OVERVIEWS.search(name))


def is_unnamed_overview(name: str, mpp: float | None, main_mpp: float | None, share: float) -> bool:
    """A label or macro image lacks a microscope's resolution, and has a small `share` of the
    main image's pixels."""
    if not main_mpp or re.search(r"scene|region|\broi|position", name, re.IGNORECASE):
        return False
    return share < 1 / 3 and (mpp is None or mpp >= max(4 * main_mpp, 2.5))


def chosen_scene(path: Path, scene: int | None, areas: Sequence[int]) -> int:
    """The one asked for, or else the largest. The first is 1."""
    if scene and scene > len(areas):
        raise SlideError(f"{path} has no scene {scene}, but only {len(areas)}.")
    return scene or areas.index(max(areas)) + 1


def has_several_pages(tiff: Path) -> bool:
    """From the header alone, since a folder can hold a million tiles."""
    with tiff.open("rb") as file:
        header = file.read(16)
        order = "<" if header.startswith(b"II") else ">"
        is_big = b"+" in header[2:4]
        count, entry_bytes, offset = ("Q", 20, "Q") if is_big else ("H", 12, "I")
        file.seek(struct.unpack_from(order + offset, header, 8 if is_big else 4)[0])
        (entries,) = struct.unpack(order + count, file.read(struct.calcsize(count)))
        file.seek(entries * entry_bytes, 1)
        return any(file.read(struct.calcsize(order + offset)))
