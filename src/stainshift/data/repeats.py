"""A file that is listed twice, under any spelling or through a link, counts once."""

import os
import stat
import unicodedata
from collections.abc import Callable, Hashable, Sequence
from dataclasses import fields, replace
from functools import cache
from pathlib import Path

from stainshift.core.errors import DataError
from stainshift.core.identity import split_scene
from stainshift.data.items import Item


def without_repeats(items: Sequence[Item], source: object) -> list[Item]:
    """What one row of a file leaves empty, another may give."""
    real_folder = cache(os.path.realpath)
    kept: dict[Hashable, Item] = {}
    for item in items:
        key = _file_key(item.path, real_folder)
        kept[key] = _merged(kept[key], item, source) if key in kept else item
    return list(kept.values())


def _file_key(path: Path, real_folder: Callable[[str], str] = os.path.realpath) -> Hashable:
    file, scene = split_scene(path)
    folder, name = os.path.split(file)
    real = os.path.join(real_folder(folder), name)
    try:
        if not stat.S_ISREG((status := os.lstat(real)).st_mode):
            real, status = os.path.realpath(real), os.stat(real)
    except (OSError, ValueError):
        return real, scene
    # Some disks ignore case and the spelling of accents. Where they do not, the inodes differ.
    return unicodedata.normalize("NFC", real).casefold(), status.st_ino, scene


def _merged(first: Item, second: Item, source: object) -> Item:
    for name in (field.name for field in fields(Item) if field.name != "path"):
        ours, theirs = getattr(first, name), getattr(second, name)
        if ours is None:
            first = replace(first, **{name: theirs})
        elif theirs not in (None, ours) and not (
            name == "annotations" and _file_key(ours) == _file_key(theirs)
        ):
            again = "" if first.path == second.path else f" (also as {second.path})"
            raise DataError(
                f"{source} lists {first.path} twice{again}, with the {name} '{ours}' and with "
                f"'{theirs}'. Keep one row."
            )
    return first
