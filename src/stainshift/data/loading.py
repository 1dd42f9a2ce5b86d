"""DATA: a slide, a folder or a table, as one list of items."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from stainshift.core.errors import DataError
from stainshift.data.folders import read_folder
from stainshift.data.items import Item
from stainshift.data.label_rules import name_key
from stainshift.data.sheets import TEXT_SUFFIXES, WORKBOOK_SUFFIXES
from stainshift.data.tables import read_table

Data = str | PathLike[str] | Sequence[Item]


def load_data(data: Data, mpp: float | None = None, encoding: str | None = None) -> list[Item]:
    """The items of a slide, folder or table. `mpp` wins over the table's and the files' values."""
    items = _read(Path(data).absolute(), encoding) if isinstance(data, str | PathLike) else data
    if not items:
        raise DataError(f"{data} holds no slides or images.")
    spellings = {name: _spellings(items, name) for name in ("label", "patient", "site", "tissue")}
    return [
        replace(
            item,
            mpp=item.mpp if mpp is None else mpp,
            **{name: usual[getattr(item, name)] for name, usual in spellings.items()},  # type: ignore[arg-type]
        )
        for item in items
    ]


def load_source(
    data: Data | None, mpp: float | None, target_mpp: float | None, encoding: str | None = None
) -> list[Item] | None:
    """The target's resolution never replaces one that the source records: labs' scanners differ."""
    items = None if data is None else load_data(data, mpp, encoding)
    if items and target_mpp:
        items = [i if i.mpp or i.open().mpp else replace(i, mpp=target_mpp) for i in items]
    return items


def input_paths(data: Data, items: Sequence[Item]) -> list[Path]:
    """All that no result may replace."""
    named = [Path(data)] if isinstance(data, str | PathLike) else []
    return [*named, *(path for item in items for path in (item.path, item.annotations) if path)]


def _read(path: Path, encoding: str | None) -> list[Item]:
    if not path.exists():
        raise DataError(f"{path} does not exist.")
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
