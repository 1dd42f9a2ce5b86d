"""DATA: a slide, a folder or a table, as one list of items."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from stainshift.core.errors import DataError
from stainshift.core.identity import file_of
from stainshift.data.folders import STROKES, STROKES_TABLE, read_folder
from stainshift.data.items import Item
from stainshift.data.label_rules import name_key
from stainshift.data.repeats import without_repeats
from stainshift.data.sheets import TEXT_SUFFIXES, WORKBOOK_SUFFIXES
from stainshift.data.tables import read_table
from stainshift.slides.formats import list_scenes
from stainshift.slides.slide import require_valid_mpp

Data = str | PathLike[str] | Sequence[Item]


def load_data(
    data: Data, mpp: float | None = None, encoding: str | None = None, force_mpp: bool = False
) -> list[Item]:
    """One item for each scene of each file of a slide, folder or table.

    On a single slide, or with `force_mpp`, `mpp` wins. Otherwise it fills in where neither the
    table nor the file gives a resolution.
    """
    path = Path(data).absolute() if isinstance(data, str | PathLike) else None
    require_valid_mpp(path or "the slides", mpp)
    items = _read(Path(data).absolute(), encoding) if isinstance(data, str | PathLike) else data
    if not items:
        raise DataError(f"{data} holds no slides or images.")
    is_one_slide = len(items) == 1 and items[0].path == path
    given = {"mpp" if force_mpp or is_one_slide else "fallback_mpp": mpp} if mpp else {}
    spellings = {name: _spellings(items, name) for name in ("label", "patient", "site", "tissue")}
    items = [
        replace(
            item,
            path=scene,
            source=path or item.source,
            **given,  # type: ignore[arg-type]
            **{name: usual[getattr(item, name)] for name, usual in spellings.items()},  # type: ignore[arg-type]
        )
        for item in items
        for scene in list_scenes(item.path)
    ]
    return without_repeats(items, path) if path else items


def input_paths(data: Data, items: Sequence[Item]) -> list[Path]:
    """All that no result may replace."""
    named = [Path(data)] if isinstance(data, str | PathLike) else []
    listed = [path for item in items for path in (item.path, item.annotations) if path]
    return [file_of(path) for path in named + listed]


def _read(path: Path, encoding: str | None) -> list[Item]:
    if not os.path.exists(file_of(path)):
        raise DataError(f"{path} does not exist.")
    if (path / STROKES).is_file() and (path / STROKES_TABLE).is_file():
        return read_table(path / STROKES_TABLE, None)
    if path.is_dir():
        return read_folder(path)
    if path.suffix.lower() in TEXT_SUFFIXES + WORKBOOK_SUFFIXES:
        return read_table(path, encoding)
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise DataError(f"{path} is in a format that cannot be read. Save it as .xlsx or .csv.")
    return [Item(path)]


def _spellings(items: Sequence[Item], column: str) -> dict[str | None, str | None]:
    """Maps each spelling of a name to its most common one."""
    usual: dict[str, str] = {}
    counts = Counter(name for item in items if (name := getattr(item, column)))
    return {None: None, "": None} | {
        name: usual.setdefault(name_key(name), name) for name, _ in counts.most_common()
    }
