"""A table with a `path` column, as a list of items."""

import math
import os
import re
import unicodedata
from dataclasses import fields
from pathlib import Path

from stainshift.core.errors import DataError
from stainshift.data.items import Item
from stainshift.data.sheets import read_sheet

_NOT_COLUMNS = "folder", "fallback_mpp", "source"
COLUMNS = [field.name for field in fields(Item) if field.name not in _NOT_COLUMNS]
# What R, pandas and Excel write for an empty cell. "none" is left alone, since it can be a label.
_NO_VALUE = {"", "na", "n/a", "#n/a", "nan", "null"}
_UNIT = re.compile(r"[μu]m(/(px|pixel))?$")
_SUMMARY = re.compile(
    r"\W*((grand|sub|overall)[ -]?)?(totals?|totale|totaal|sum|summe|summary|somme|gesamt\w*|count"
    r"|mean|average|median|合計|合计|总计|итого|n ?=)(?![\w-])[^/\\]*"
    r"|\d+ (slides|files|images|tiles|rows)",
    re.IGNORECASE,
)


def read_table(path: Path, encoding: str | None = None) -> list[Item]:
    (_, header), *rows = read_sheet(path, "path", encoding)
    names = [name.casefold() for name in header]
    for name in COLUMNS:
        if names.count(name) > 1:
            raise DataError(f"{path} has two columns named '{name}'.")
    items = []
    for number, cells in rows:
        where = f"{path}, row {number}"
        is_rule = all(re.fullmatch(r"[-=_`]*", cell) for cell in cells)
        if is_rule or [cell.casefold() for cell in cells] == names:
            continue
        if _is_summary(dict(zip(names, cells, strict=False)).get("path", ""), cells, path.parent):
            continue
        if any(cells[len(names) :]):
            raise DataError(f"{where} has more cells than the header. Quote cells with commas.")
        given = {
            name: cell
            for name, cell in zip(names, cells, strict=False)
            if name in COLUMNS and cell.casefold() not in _NO_VALUE
        }
        if "path" not in given:
            raise DataError(f"{where} has no path.")
        items.append(Item(**{n: _parse(n, text, path.parent, where) for n, text in given.items()}))  # type: ignore[arg-type]
    return items


def _is_summary(name: str, cells: list[str], folder: Path) -> bool:
    """A row of totals. Its word may stand in another column, with a count for a path."""
    if re.search(r"\.[a-z]\w*(#\d+)?$", name, re.IGNORECASE):
        return False
    words = cells if not name or name.isdigit() else [name]
    is_there = bool(name) and os.path.lexists(folder / name)
    return not is_there and any(_SUMMARY.fullmatch(word) for word in words)


def _parse(name: str, text: str, folder: Path, where: str) -> Path | str | float:
    if name in ("path", "annotations"):
        return _locate(folder, text.replace("\\", "/"))
    if name != "mpp":
        return text
    try:
        mpp = float(_UNIT.sub("", unicodedata.normalize("NFKC", text)).replace(",", "."))
    except ValueError:
        mpp = math.nan
    if not 0 < mpp < math.inf:
        raise DataError(f"{where}: mpp is '{text}', not a positive number of µm per pixel.")
    return mpp


def _locate(folder: Path, name: str) -> Path:
    """macOS and Windows spell the same accent differently."""
    if name.isascii():
        return folder / name
    spellings = [name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)]
    return next((folder / each for each in spellings if (folder / each).exists()), folder / name)
