"""Outputs appear whole or not at all, and replace nothing unasked."""

import csv
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

from stainshift.core.errors import OutputError, OutputExistsError

_DRAFTS = ".stainshift-"
_MODEL_FILES = {"config.json", "model.safetensors", "README.md", ".DS_Store"}
_EXPORTED_FILES = {"config.json", "torchscript_model.pt"}


def require_free(path: Path, overwrite: bool) -> None:
    """Raise unless `path` may be written. Call it before long work, too."""
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return
    if path.is_dir() and not _is_replaceable(path):
        raise OutputError(f"{path} is a folder that holds other files. Choose a new name.")
    if not overwrite:
        raise OutputExistsError(f"{path} already exists. Choose another name, or use --overwrite.")


def _is_replaceable(folder: Path) -> bool:
    """Only a zarr store, or a model with nothing of the user's beside it, is replaced whole."""
    names = {entry.name for entry in folder.iterdir()}
    is_model = "model.safetensors" in names and names <= _MODEL_FILES
    return "zarr.json" in names or is_model or names == _EXPORTED_FILES


def require_not_input(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Asking to overwrite results is never asking to overwrite the data."""
    sources = {path.resolve() for path in inputs}
    for path in outputs:
        if path.resolve() in sources:
            raise OutputError(f"{path} is one of the inputs. Choose another place for the results.")


@contextmanager
def atomic_output(path: Path, overwrite: bool = False) -> Iterator[Path]:
    """Yield a scratch path of the same name; what is made there becomes `path` on success."""
    path = path.absolute()
    try:
        require_free(path, overwrite)
        path.parent.mkdir(parents=True, exist_ok=True)
        # Not mkdtemp: on Windows, the results would keep its owner-only permissions.
        scratch = path.with_name(f"{_DRAFTS}{uuid4().hex[:12]}")
        scratch.mkdir()
        try:
            yield scratch / path.name
            require_free(path, overwrite)
            _move_into_place(scratch / path.name, path)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    except OSError as error:
        raise OutputError(f"{path} cannot be written: {error.strerror or error}.") from error


def _move_into_place(draft: Path, path: Path) -> None:
    if not (path.exists() and (path.is_dir() or draft.is_dir())):
        draft.replace(path)
        return
    # A rename cannot replace a folder, so the old one steps aside first.
    old = path.rename(draft.with_name(f"{draft.name}.old"))
    try:
        draft.rename(path)
    except BaseException:
        old.rename(path)
        raise


def remove_drafts(folder: Path) -> None:
    """What a kill has left in a folder that no other run is writing to."""
    for draft in list(folder.rglob(f"{_DRAFTS}*")):
        shutil.rmtree(draft, ignore_errors=True)


def write_durably(path: Path, data: bytes) -> None:
    """On the disk itself before it takes an older file's place, in case the power fails."""
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def write_table(path: Path, rows: Sequence[Mapping[str, object]], overwrite: bool = False) -> None:
    """Write a CSV file in which a spreadsheet takes no text for a formula."""
    columns = list(dict.fromkeys(column for row in rows for column in row))
    with (
        atomic_output(path, overwrite) as draft,
        draft.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(_as_text, columns))
        writer.writerows([_as_text(row.get(column)) for column in columns] for row in rows)


def from_cell(cell: Any) -> Any:
    """Undoes what `write_table` did to text."""
    return cell[1:] if cell[:1] == "'" and _is_formula(cell[1:]) else cell


def _as_text(cell: object) -> object:
    return f"'{cell}" if _is_formula(cell) else cell


def _is_formula(cell: object) -> bool:
    return isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
