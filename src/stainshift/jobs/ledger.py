"""What a folder of results holds: `slides.csv` for people, and receipts for the next run."""

import csv
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from stainshift.core.documents import Version, write_document
from stainshift.core.errors import OutputExistsError
from stainshift.core.identity import digest_of, file_state
from stainshift.core.output import from_cell, remove_drafts, require_free, write_table
from stainshift.data.items import Item

SUMMARY = "slides.csv"
WAITING, DONE, INCOMPLETE, FAILED = "waiting", "done", "incomplete", "failed"
_FIRST_COLUMNS = ["path", "stem", "status", "error"]
_SECONDS_BETWEEN_TABLES = 2

Row = dict[str, Any]


class Receipt(BaseModel):
    """`inputs` and `settings` are digests. `states` has the size and date of each result."""

    format: Literal["receipt"] = "receipt"
    version: Version = 1
    inputs: str
    settings: str
    states: dict[str, str]
    rows: list[Row]


def new_row(item: Item, stem: str, status: str = WAITING, error: object = None) -> Row:
    message = str(error) if str(item.path) in str(error) else f"{item.path}: {error}"
    row = dict(zip(_FIRST_COLUMNS, (str(item.path), stem, status, error and message), strict=True))
    return row | {n: value for n in ("patient", "site", "label") if (value := getattr(item, n))}


def errors_of(rows: Sequence[Row]) -> list[str]:
    return [row["error"] for row in rows if row["error"]]


def read_summary(folder: Path) -> list[Row] | None:
    """None if there is no such table of ours."""
    if not (folder / SUMMARY).is_file():
        return None
    with (folder / SUMMARY).open(encoding="utf-8-sig", errors="replace", newline="") as file:
        rows = csv.DictReader(file)
        if list(rows.fieldnames or [])[:4] != _FIRST_COLUMNS:
            return None
        return [{name: from_cell(cell or "") for name, cell in row.items() if name} for row in rows]


def inputs_of(items: Sequence[Item]) -> str:
    return digest_of([(file_state(item.path), item.mpp) for item in items])


class Ledger:
    """A job is the items whose results are made together, and is known by the first one's path."""

    def __init__(self, folder: Path, settings: str, overwrite: bool) -> None:
        self.folder, self._settings, self._overwrite = folder, settings, overwrite
        earlier = read_summary(folder)
        require_free(folder / SUMMARY, overwrite or earlier is not None)
        self._rows = {_place(row): row for row in earlier or [] if row["status"] != WAITING}
        self._written = 0.0
        if any(row["status"] == WAITING for row in earlier or []):
            remove_drafts(folder)

    def stems(self) -> dict[Path, str]:
        """The names that earlier runs have given their files' results."""
        receipts = filter(None, map(_read, self.folder.glob(".stainshift/*.json")))
        return {_place(row): row["stem"] for receipt in receipts for row in receipt.rows}

    def finished(self, items: Sequence[Item], outputs: Sequence[Path]) -> list[Row] | None:
        """The rows, if every result is there, whole, and of these very files and settings."""
        receipt = self._own_receipt(items)
        if receipt is None or len(receipt.states) != len(outputs):
            return None
        return receipt.rows if receipt.states == self._states(outputs) else None

    def may_replace(self, items: Sequence[Item], outputs: Sequence[Path]) -> bool:
        """Unasked, only what is left of the same result, as it was written."""
        receipt = self._own_receipt(items)
        states = receipt and receipt.states
        is_own = receipt and (not states or self._states(outputs).items() <= states.items())
        return self._overwrite or bool(is_own)

    def outdated(self, items: Sequence[Item], outputs: Sequence[Path]) -> Exception | None:
        """A file that has changed fails alone. Other settings would stop the whole run."""
        receipt, is_taken = _read(self._path(items)), any(path.exists() for path in outputs)
        is_same_run = receipt and receipt.settings == self._settings
        if is_same_run and is_taken and not self.may_replace(items, outputs):
            return OutputExistsError(
                f"{items[0].path}, its resolution or its results have changed since {outputs[0]} "
                "was made. To replace the results, use --overwrite."
            )
        return None

    def claim(self, items: Sequence[Item], rows: list[Row]) -> None:
        """Before any result is written. After a kill, the next run then knows what it may replace,
        and no receipt vouches for other files."""
        self.sign(items, inputs_of(items), [], rows)

    def sign(
        self, items: Sequence[Item], inputs: str, outputs: Sequence[Path], rows: list[Row]
    ) -> None:
        """`inputs` is as it was before they were read."""
        receipt = Receipt(
            inputs=inputs, settings=self._settings, states=self._states(outputs), rows=rows
        )
        write_document(self._path(items), receipt, overwrite=True)

    def note(self, rows: Sequence[Row], at_once: bool = False) -> None:
        """Each slide keeps one row. Those of earlier runs' other slides stay."""
        self._rows |= {_place(row): row for row in rows}
        pause = _SECONDS_BETWEEN_TABLES + len(self._rows) / 2000
        if self._rows and (at_once or (rows and time.monotonic() - self._written > pause)):
            write_table(self.folder / SUMMARY, list(self._rows.values()), overwrite=True)
            self._written = time.monotonic()

    def _own_receipt(self, items: Sequence[Item]) -> Receipt | None:
        receipt = _read(self._path(items))
        if receipt is None or receipt.settings != self._settings:
            return None
        return receipt if receipt.inputs == inputs_of(items) else None

    def _path(self, items: Sequence[Item]) -> Path:
        return self.folder / ".stainshift" / f"{digest_of(str(items[0].path.resolve()))[:16]}.json"

    def _states(self, outputs: Sequence[Path]) -> dict[str, str]:
        return {
            path.relative_to(self.folder).as_posix(): digest_of(
                [s[:2] for s in file_state(path)[1:]]
            )[:16]
            for path in outputs
            if path.exists()
        }


class NoLedger(Ledger):
    """For a run that writes one named file, and nothing beside it."""

    def __init__(self, folder: Path, overwrite: bool) -> None:
        self.folder, self._settings, self._overwrite = folder, "", overwrite

    def stems(self) -> dict[Path, str]:
        return {}

    def claim(self, *_: Any, **__: Any) -> None:
        pass

    sign = note = claim


def _place(row: Row) -> Path:
    return Path(row["path"]).resolve()


def _read(path: Path) -> Receipt | None:
    with suppress(OSError, ValueError):
        return Receipt.model_validate_json(path.read_bytes())
    return None
