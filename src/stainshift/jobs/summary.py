"""`slides.csv`, the table of a folder's results. It takes another name beside a user's own."""

import csv
import hashlib
import os
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from stainshift.core.documents import Version, write_document
from stainshift.core.output import (
    atomic_output,
    from_cell,
    is_in_use,
    numbered,
    retried,
    table_bytes,
)
from stainshift.core.receipts import Cell
from stainshift.data.items import Item

SUMMARY = "slides.csv"
WAITING, DONE, INCOMPLETE, FAILED = "waiting", "done", "incomplete", "failed"
_FIRST_COLUMNS = ["path", "stem", "status", "error"]
_NAMES = r"^slides(-\d+)?\.csv$"
_RECORD = ".stainshift/table.json"

Row = dict[str, Cell]


class _Record(BaseModel):
    """Which file is the latest table, and the digests of those that may be replaced."""

    format: Literal["table"] = "table"
    version: Version = 1
    name: str = Field(default=SUMMARY, pattern=_NAMES)
    digests: list[str] = []


def new_row(item: Item, stem: str, status: str = WAITING, error: object = None) -> Row:
    message = str(error) if str(item.path) in str(error) else f"{item.path}: {error}"
    cells = str(item.path), stem, status, message if error else None
    row: Row = dict(zip(_FIRST_COLUMNS, cells, strict=True))
    return row | {n: value for n in ("patient", "site", "label") if (value := getattr(item, n))}


def errors_of(rows: Sequence[Row]) -> list[str]:
    return [str(row["error"]) for row in rows if row["error"]]


def summary_path(folder: Path) -> Path:
    return folder / (_read_record(folder) or _Record()).name


def read_summary(folder: Path) -> list[Row] | None:
    """None if there is no such table of ours. Every cell is text."""
    return retried(lambda: _read(summary_path(folder)), 5)


def write_summary(folder: Path, rows: Sequence[Row], is_final: bool) -> bool:
    """While Excel holds the table open, only the final one is written, under the next name."""
    data, record = table_bytes(rows), _read_record(folder)
    digest = hashlib.sha256(data).hexdigest()
    tables = [path for path in folder.glob("slides*.csv") if re.fullmatch(_NAMES, path.name)]
    own = {path: _digest(path) for path in tables if _is_own(path, record)}
    latest = _Record(name=summary_path(folder).name, digests=[*own.values(), digest])
    write_document(folder / _RECORD, latest, overwrite=True, is_progress=True)
    for path in numbered(folder / SUMMARY):
        if os.path.lexists(path) and path not in own:
            continue
        if own.get(path) != digest:
            if is_final and is_in_use(path):
                continue
            with atomic_output(path, overwrite=True, is_progress=not is_final) as draft:
                draft.write_bytes(data)
        if not path.exists() or _digest(path) != digest:
            return False
        break
    if path.name != latest.name:
        latest.name = path.name
        write_document(folder / _RECORD, latest, overwrite=True, is_progress=True)
    for older in own.keys() - {path, folder / SUMMARY}:
        with suppress(OSError):
            older.unlink()
    if is_final and path.name != SUMMARY:
        why = "is open in another program" if folder / SUMMARY in own else "is yours"
        warnings.warn(f"{folder / SUMMARY} {why}, so the table is {path.name}.", stacklevel=2)
    return True


def _is_own(path: Path, record: _Record | None) -> bool:
    """A table from before there were records is known by its columns, and by how it is written."""
    with suppress(OSError):
        if record:
            return _digest(path) in record.digests
        rows = _read(path) if path.name == SUMMARY else None
        return bool(rows and table_bytes(rows) == path.read_bytes())
    return False


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _read_record(folder: Path) -> _Record | None:
    with suppress(OSError, ValueError):
        return _Record.model_validate_json(retried((folder / _RECORD).read_bytes, 5))
    return None


def _read(path: Path) -> list[Row] | None:
    if not path.is_file():
        return None
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file, suppress(csv.Error):
        # A spreadsheet may have saved it again, with its own delimiter.
        delimiter = ";" if file.readline().startswith("path;") else ","
        file.seek(0)
        rows = csv.DictReader(file, delimiter=delimiter)
        if set(_FIRST_COLUMNS) <= set(rows.fieldnames or []):
            slides = (row for row in rows if row["path"] and row["status"])
            return [{n: from_cell(cell or "") for n, cell in row.items() if n} for row in slides]
    return None
