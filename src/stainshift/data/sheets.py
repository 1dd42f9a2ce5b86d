"""CSV files and Excel workbooks as rows of text."""

import csv
import io
import itertools
import re
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Protocol

from stainshift.core.errors import DataError, one_line, option

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
MAX_BYTES = 512 * 2**20
MAX_ROWS = 2_000_000
_HEADER_SEARCH_ROWS = 50

Row = tuple[int, list[str]]  # the row's number, as a spreadsheet shows it, and its cells


def read_sheet(path: Path, column: str, encoding: str | None = None) -> list[Row]:
    """The header, which is the first row with a cell named `column`, and the rows below it."""
    is_workbook = path.suffix.lower() in WORKBOOK_SUFFIXES
    try:
        readings = _worksheets(path) if is_workbook else [_text_rows(path, column, encoding)]
        found = [rows for reading in readings if (rows := _from_header(path, reading, column))]
    except (csv.Error, OSError, zipfile.BadZipFile, KeyError, SyntaxError, ValueError) as cause:
        raise DataError(f"{path} cannot be read as a table: {one_line(cause)}.") from cause
    if not found:
        raise DataError(f"{path} has no column named '{column}'.")
    if len(found) > 1:
        raise DataError(f"{path} has several sheets with a '{column}' column. Keep only one.")
    return found[0]


def _from_header(path: Path, reading: Iterable[list[str]], column: str) -> list[Row]:
    rows = ((number, [cell.strip() for cell in row]) for number, row in enumerate(reading, 1))
    for header in itertools.islice(rows, _HEADER_SEARCH_ROWS):
        if column in (cell.casefold() for cell in header[1]):
            below = [row for row in itertools.islice(rows, MAX_ROWS + 1) if any(row[1])]
            if next(rows, None):
                raise DataError(f"{path} has more than {MAX_ROWS:,} rows.")
            return [header, *below]
    return []


def _require_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise DataError(f"{path} holds more than the limit of {MAX_BYTES >> 20} MB.")


def _text_rows(path: Path, column: str, encoding: str | None) -> Iterable[list[str]]:
    _require_size(path, path.stat().st_size)
    try:
        text = path.read_text(encoding=encoding or "utf-8").removeprefix("\ufeff")
    except (UnicodeError, LookupError) as cause:
        raise DataError(
            f"{path} is not {encoding or 'UTF-8'} text. Save it as UTF-8, or name its encoding "
            f"with {option('encoding')}, such as cp1252 or utf-16."
        ) from cause
    top = list(itertools.islice(io.StringIO(text), _HEADER_SEARCH_ROWS))

    def header_width(separator: str) -> int:
        rows = _from_header(
            path, csv.reader(top, delimiter=separator, skipinitialspace=True), column
        )
        return len(rows[0][1]) if rows else 0

    separator = max(",;\t", key=header_width)
    # Strict, because an unclosed quote would otherwise swallow the rows below it.
    return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)


def _worksheets(path: Path) -> Iterator[Iterable[list[str]]]:
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        _require_size(path, sum(member.file_size for member in archive.infolist()))
    with path.open("rb") as file:
        for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()
            yield ([_shown_text(cell) for cell in row] for row in sheet.iter_rows())


class _Cell(Protocol):
    value: object
    number_format: str


def _shown_text(cell: _Cell) -> str:
    """A patient shown as 007 may be stored as 7 with the format 000."""
    if isinstance(cell.value, int) and re.fullmatch("0+", cell.number_format or ""):
        return str(cell.value).zfill(len(cell.number_format))
    return "" if cell.value is None else str(cell.value)
