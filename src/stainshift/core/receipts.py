"""A results folder's record of which files StainShift wrote there, and from what."""

import itertools
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from filelock import FileLock
from pydantic import BaseModel

from stainshift.core.documents import up_to_version, write_document
from stainshift.core.errors import OutputError
from stainshift.core.fingerprints import content_digest
from stainshift.core.identity import digest_of, file_state
from stainshift.core.output import OutputInUseError

Cell = str | int | float | None
PRIVATE_COLUMNS = ("path", "error", "patient", "site", "label")


class Receipt(BaseModel):
    """Of one job. All but its results' names and measures are digests.

    `sources` and `rows` have an entry for each input. `inputs` covers their paths, sizes, dates and
    resolutions; `portable` and `content` cover what a move, and a copy, leave the same. `states`
    has the size and date of each result, and `digests` its content.
    """

    format: Literal["receipt"] = "receipt"
    version: Annotated[int, up_to_version(2)] = 2
    sources: list[str] = []
    inputs: str = ""
    portable: str = ""
    content: str = ""
    resolutions: str = ""
    settings: str = ""
    is_writing: bool = False
    states: dict[str, str] = {}
    digests: dict[str, str | None] = {}
    rows: list[dict[str, Cell]]

    @property
    def names(self) -> list[str]:
        return [str(row["stem"]) for row in self.rows]


@dataclass(frozen=True)
class Name:
    """The name that a result would like. If it is taken, a tag goes before the `ending`."""

    stem: str
    ending: str = ""

    def fits(self, name: str) -> bool:
        pattern = rf"{re.escape(self.stem)}(-[0-9a-f]{{8}}(-\d+)?)?{re.escape(self.ending)}"
        return bool(re.fullmatch(pattern, name))

    def choices(self, source: str) -> Iterator[str]:
        numbers = (f"-{source[:8]}-{number}" for number in itertools.count(2))
        for tag in itertools.chain(["", f"-{source[:8]}"], numbers):
            yield f"{self.stem}{tag}{self.ending}"


def name_key(name: str) -> str:
    """Equal for names that some file system takes for the same."""
    return unicodedata.normalize("NFC", name).casefold()


def source_of(path: Path) -> str:
    return digest_of(os.path.realpath(path))[:16]


def public(rows: Iterable[Mapping[str, Cell]]) -> list[dict[str, Cell]]:
    return [{name: row[name] for name in row if name not in PRIVATE_COLUMNS} for row in rows]


class Receipts:
    def __init__(self, folder: Path) -> None:
        self.folder, self.own_folder = folder, folder / ".stainshift"
        self._lock = FileLock(self.own_folder / "lock", thread_local=False)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Against other threads' and processes' runs into the same folder."""
        try:
            self.own_folder.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
        except OSError as cause:
            raise OutputError(f"{self.folder} cannot be written: {cause.strerror}.") from cause
        try:
            yield
        finally:
            self._lock.release()

    def all(self) -> dict[str, Receipt]:
        keys = sorted(path.stem for path in self.own_folder.glob("?" * 16 + ".json"))
        return {key: receipt for key in keys if (receipt := self.get(key))}

    def get(self, key: str) -> Receipt | None:
        try:
            receipt = Receipt.model_validate_json(self._path(key).read_bytes())
            if receipt.version == 1:
                receipt.sources = [source_of(Path(str(row["path"]))) for row in receipt.rows]
        except (KeyError, OSError, ValueError):
            return None
        if receipt.version == 1:
            receipt.version, receipt.rows = 2, public(receipt.rows)
            receipt.is_writing = not receipt.states
            self.put(key, receipt)
        return receipt

    def put(self, key: str, receipt: Receipt) -> None:
        with suppress(OutputInUseError):  # At worst, the job is done again.
            write_document(self._path(key), receipt, overwrite=True)

    def remove(self, key: str) -> None:
        self._path(key).unlink(missing_ok=True)

    def stamp(self, receipt: Receipt, outputs: Sequence[Path]) -> None:
        for path in filter(Path.exists, outputs):
            name = self._name(path)
            receipt.states[name], receipt.digests[name] = _state(path), content_digest(path)

    def is_as_written(self, receipt: Receipt, path: Path) -> bool:
        if (name := self._name(path)) not in receipt.states or not path.exists():
            return False
        digest = receipt.digests.get(name)
        return receipt.states[name] == _state(path) or bool(
            digest and digest == content_digest(path)
        )

    def was_edited(self, receipt: Receipt, path: Path) -> bool:
        """For certain, which a date alone cannot tell."""
        is_known = receipt.digests.get(self._name(path)) and not receipt.is_writing
        return bool(is_known) and not self.is_as_written(receipt, path)

    def _name(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()

    def _path(self, key: str) -> Path:
        return self.own_folder / f"{key}.json"


def _state(path: Path) -> str:
    return digest_of([state[:2] for state in file_state(path)[1:]])[:16]
