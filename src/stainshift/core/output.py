"""Outputs appear whole or not at all, and replace nothing unasked."""

import csv
import hashlib
import io
import itertools
import os
import re
import shutil
import socket
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar
from uuid import uuid4

from stainshift.core.errors import OutputError, OutputExistsError, option
from stainshift.core.identity import file_of
from stainshift.core.own_folders import is_own_folder

Result = TypeVar("Result")

_DRAFTS = ".stainshift-"
_MACHINE = hashlib.sha256(socket.gethostname().encode()).hexdigest()[:8]
_ABANDONED_SECONDS, _SIDE_FILE_SECONDS = 7 * 24 * 3600, 3
_RETRY_SECONDS, _RETRIES, _RETRIES_FOR_PROGRESS = 0.05, 60, 3


class OutputInUseError(OutputError):
    """Windows does not replace a file while Excel, or any reader, holds it open."""


def require_free(path: Path, overwrite: bool) -> None:
    """Raise unless `path` may be written. Call it before long work, too."""
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return
    if path.is_dir() and not is_own_folder(path):
        raise OutputError(f"{path} is a folder that holds other files. Choose a new name.")
    if not overwrite:
        raise OutputExistsError(
            f"{path} already exists. Choose another name, or use {option('overwrite')}."
        )


def require_not_input(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Asking to overwrite results is never asking to overwrite the data."""
    sources = {os.path.realpath(file_of(path)) for path in inputs}
    for path in outputs:
        if os.path.realpath(path) in sources:
            raise OutputError(f"{path} is one of the inputs. Choose another place for the results.")


@contextmanager
def atomic_output(path: Path, overwrite: bool = False, is_progress: bool = False) -> Iterator[Path]:
    """Yield a scratch path of the same name; what is made there becomes `path` on success.

    If another program keeps `path` open, progress is skipped, and a result is left beside it.
    """
    path = path.absolute()
    try:
        require_free(path, overwrite)
        path.parent.mkdir(parents=True, exist_ok=True)
        # Not mkdtemp: on Windows, the results would keep its owner-only permissions.
        scratch = path.with_name(f"{_DRAFTS}{_MACHINE}-{os.getpid()}-{uuid4().hex[:6]}")
        scratch.mkdir()
        try:
            yield (draft := scratch / path.name)
            require_free(path, overwrite)
            try:
                retries = _RETRIES_FOR_PROGRESS if is_progress else _RETRIES
                retried(lambda: _move_into_place(draft, path), retries)
            except PermissionError as cause:
                if not is_progress:
                    kept = draft.rename(next(p for p in numbered(path) if not os.path.lexists(p)))
                    raise OutputInUseError(
                        f"{path} is open in another program, so the result is saved as {kept.name}."
                    ) from cause
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    except OSError as error:
        raise OutputError(f"{path} cannot be written: {error.strerror or error}.") from error


def retried(action: Callable[[], Result], retries: int = _RETRIES) -> Result:
    """On Windows, a reader or a virus scanner has most often let go after a moment."""
    for _ in range(retries):
        with suppress(PermissionError):
            return action()
        time.sleep(_RETRY_SECONDS)
    return action()


def is_in_use(path: Path) -> bool:
    """Renaming a file to itself changes nothing, and is refused whenever replacing it would be."""
    try:
        retried(lambda: path.is_file() and path.replace(path))
    except PermissionError:
        return True
    return False


def numbered(path: Path) -> Iterator[Path]:
    """`a.csv`, `a-2.csv`, `a-3.csv` and so on."""
    stem, dot, ending = path.name.partition(".")
    yield path
    yield from (path.with_name(f"{stem}-{number}{dot}{ending}") for number in itertools.count(2))


def side_file(path: Path, page: Path, start: str) -> Path:
    """The name for a file that goes with a `page`. The user has named only the page, so a file in
    the way is ours to replace only if it has our `start` and was written when the page was."""

    def is_own(file: Path) -> bool:
        with suppress(OSError), file.open(encoding="utf-8", errors="replace") as text:
            apart = abs(file.stat().st_mtime - page.stat().st_mtime)
            return apart < _SIDE_FILE_SECONDS and bool(re.match(start, text.read(4096)))
        return False

    return next(each for each in numbered(path) if not os.path.lexists(each) or is_own(each))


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
    """What killed processes have left. Other runs may be writing to the folder meanwhile."""
    import psutil

    for draft in list(folder.rglob(f"{_DRAFTS}*")):
        with suppress(OSError, ValueError):
            machine, *process = draft.name.removeprefix(_DRAFTS).split("-")
            has_ended = not process or (
                not psutil.pid_exists(int(process[0]))
                if machine == _MACHINE
                else time.time() - draft.stat().st_mtime > _ABANDONED_SECONDS
            )
            if has_ended:
                shutil.rmtree(draft, ignore_errors=True)


def write_durably(path: Path, data: bytes) -> None:
    """On the disk itself before it takes an older file's place, in case the power fails."""
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def write_table(
    path: Path,
    rows: Sequence[Mapping[str, object]],
    overwrite: bool = False,
    is_progress: bool = False,
) -> None:
    with atomic_output(path, overwrite, is_progress) as draft:
        draft.write_bytes(table_bytes(rows))


def table_bytes(rows: Sequence[Mapping[str, object]]) -> bytes:
    """A CSV file in which a spreadsheet takes no text for a formula."""
    columns = list(dict.fromkeys(column for row in rows for column in row))
    writer = csv.writer(text := io.StringIO())
    writer.writerow(map(_as_text, columns))
    writer.writerows([_as_text(row.get(column)) for column in columns] for row in rows)
    return text.getvalue().encode(errors="backslashreplace")


def from_cell(cell: str) -> str:
    """Undoes what `write_table` did to text."""
    return cell[1:] if cell[:1] == "'" and _is_formula(cell[1:]) else cell


def _as_text(cell: object) -> object:
    return f"'{cell}" if _is_formula(cell) else cell


def _is_formula(cell: object) -> bool:
    return isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
