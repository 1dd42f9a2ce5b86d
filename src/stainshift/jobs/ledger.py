"""What a run knows of its folder: whose results are there, which are finished, and their table."""

import os
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from stainshift.core.errors import OutputExistsError, option
from stainshift.core.output import remove_drafts, require_not_input
from stainshift.core.receipts import Name, Receipt, Receipts, name_key, public, source_of
from stainshift.data.items import Item
from stainshift.jobs.cohort_job import Job, content_of, describe, inputs_digest, resolutions_digest
from stainshift.jobs.moves import follow_moves, superseded
from stainshift.jobs.summary import (
    DONE,
    INCOMPLETE,
    SUMMARY,
    WAITING,
    Row,
    read_summary,
    summary_path,
    write_summary,
)
from stainshift.slides.restain_record import read_record

_SECONDS_BETWEEN_TABLES = 2


class Ledger:
    """`settings` is a digest. Results made under `earlier_settings` pass for finished too."""

    def __init__(
        self, folder: Path, settings: str, overwrite: bool, earlier_settings: str | None = None
    ) -> None:
        self.folder, self._settings, self._overwrite = folder, settings, overwrite
        self._earlier_settings = None if overwrite else earlier_settings
        self._receipts, self._written = Receipts(folder), 0.0
        self._unwritten: dict[str, Row | None] = {}  # by path; None drops the row

    def settings_of(self, items: Sequence[Item]) -> str:
        return self._settings

    def files(self, name: str) -> list[Path]:
        """The results that go by one name."""
        return [self.folder / name]

    def unsigned_results(self, item: Item, name: str, is_writing: bool) -> Collection[Path]:
        """The files that are this item's, though no receipt says so. A kill can leave them."""
        return [path for path in self.files(name) if is_writing and read_record(path)]

    def results(self) -> set[Path]:
        """What earlier runs have written here."""
        receipts = self._receipts.all().values()
        return {(self.folder / name).resolve() for receipt in receipts for name in receipt.states}

    def has_earlier_results(self) -> bool:
        """Whether any were made under the `earlier_settings`, and are to be kept."""
        settings = {receipt.settings for receipt in self._receipts.all().values()}
        return self._earlier_settings is not None and self._earlier_settings in settings

    def require_table_apart(self, inputs: Sequence[Path]) -> None:
        """A table of results can serve as input, and an input is never replaced."""
        if read_summary(self.folder) is not None:
            require_not_input([summary_path(self.folder)], inputs)

    def plan(self, groups: Sequence[list[Item]], wanted: Callable[[Item], Name]) -> list[Job]:
        """A job for each group, under names that are then reserved. An item keeps the name that it
        has here, also after a move, and never takes another's or that of a user's file."""
        jobs = [Job(group, [], []) for group in groups]
        with self._receipts.locked():
            rows = read_summary(self.folder) or []
            if any(row["status"] == WAITING for row in rows):
                self.remove_drafts()
            left = [*follow_moves(self._receipts, jobs, wanted, rows), *superseded(jobs, rows)]
            self._unwritten |= dict.fromkeys(map(os.path.realpath, left))
            self._name(jobs, wanted)
        return jobs

    def rename(self, job: Job, wanted: Callable[[Item], Name]) -> None:
        """For a job whose files cannot be replaced after all."""
        with self._receipts.locked():
            self._name([job], wanted, avoided=job.stems)

    def finished(self, job: Job) -> list[Row] | None:
        """The rows, if every result is there, whole, and of these very files and settings."""
        receipt = self._receipts.get(job.key)
        if not (
            receipt
            and self._has_same_settings(receipt, job)
            and receipt.inputs == inputs_digest(job.items)
            and all(self.is_final(row) for row in receipt.rows)
            and all(self._receipts.is_as_written(receipt, path) for path in job.outputs)
        ):
            return None
        if not receipt.content:  # Version 1 could not follow a move.
            self._receipts.stamp(receipt, job.outputs)
            self._receipts.put(job.key, receipt.model_copy(update=describe(job.items)))
        return receipt.rows

    def is_final(self, row: Row) -> bool:
        return row["status"] == DONE

    def may_replace(self, job: Job) -> bool:
        """Unasked, only an incomplete result, or what is left of the same one."""
        if self._overwrite or not (receipt := self._receipts.get(job.key)):
            return self._overwrite
        return self._has_same_settings(receipt, job) and (
            receipt.inputs == inputs_digest(job.items)
            or any(row["status"] == INCOMPLETE for row in receipt.rows)
            or (receipt.resolutions, receipt.content)
            == (resolutions_digest(job.items), content_of(job.items))
        )

    def outdated(self, job: Job) -> Exception | None:
        """A file that has changed fails alone. Other settings would stop the whole run."""
        receipt, is_taken = self._receipts.get(job.key), any(map(Path.exists, job.outputs))
        if (
            receipt
            and self._has_same_settings(receipt, job)
            and is_taken
            and not self.may_replace(job)
        ):
            return OutputExistsError(
                f"{job.items[0].path} or its resolution has changed since {job.outputs[0]} was "
                f"made. To replace the results, use {option('overwrite')}."
            )
        return None

    def is_free(self, job: Job) -> bool:
        """Whether nothing has come into the way since the job was planned."""
        if any(map(Path.exists, job.outputs)) and not self.may_replace(job):
            return False
        own = list(filter(None, [self._receipts.get(job.key)]))
        return all(
            self._is_free(i, name, own) for i, name in zip(job.items, job.stems, strict=True)
        )

    def claim(self, items: Sequence[Item], rows: list[Row]) -> None:
        """Before any result is written, so that after a kill the next run may replace it."""
        self._update(items, rows, [], describe(items) | {"is_writing": True})

    def sign(self, job: Job, inputs: dict[str, object]) -> None:
        """`inputs` describes them as they were before they were read."""
        self._update(job.items, job.rows, job.outputs, inputs | {"is_writing": False})

    def note(self, rows: Sequence[Row], at_once: bool = False, is_final: bool = False) -> None:
        """Each slide keeps one row. Those of other runs stay, even of one that is still going."""
        self._unwritten |= {os.path.realpath(str(row["path"])): row for row in rows}
        if not (at_once or is_final or (self._unwritten and time.monotonic() > self._written)):
            return
        with self._receipts.locked():
            earlier = read_summary(self.folder) or []
            merged = {os.path.realpath(str(row["path"])): row for row in earlier} | self._unwritten
            table = list(filter(None, merged.values()))
            if table and write_summary(self.folder, table, is_final):
                self._unwritten = {}
        self._written = time.monotonic() + _SECONDS_BETWEEN_TABLES + len(table) / 500

    def remove_drafts(self) -> None:
        remove_drafts(self.folder)

    def _has_same_settings(self, receipt: Receipt, job: Job) -> bool:
        return receipt.settings in (self.settings_of(job.items), self._earlier_settings)

    def _update(
        self, items: Sequence[Item], rows: list[Row], outputs: list[Path], facts: dict[str, object]
    ) -> None:
        key = source_of(items[0].path)
        receipt = self._receipts.get(key) or Receipt(rows=[])
        receipt = receipt.model_copy(update=facts | {"settings": self.settings_of(items)})
        receipt.rows = public(rows)
        self._receipts.stamp(receipt, outputs)
        self._receipts.put(key, receipt)

    def _name(
        self, jobs: list[Job], wanted: Callable[[Item], Name], avoided: Collection[str] = ()
    ) -> None:
        receipts, own = self._receipts.all(), defaultdict[str, list[Receipt]](list)
        owners = {name_key(Path(SUMMARY).stem): ""} | dict.fromkeys(map(name_key, avoided), "")
        known: dict[str, str] = {}
        keys = {job.key for job in jobs}
        for key in sorted(receipts, key=lambda key: key not in keys):
            for source, name in zip(receipts[key].sources, receipts[key].names, strict=False):
                own[source].append(receipts[key])
                known.setdefault(source, name)
                owners.setdefault(name_key(name), source)
        names = {item: wanted(item) for job in jobs for item in job.items}
        uses = Counter(name_key(name.stem + name.ending) for name in names.values())

        def choose(item: Item) -> str:
            name, choices = names[item], names[item].choices(source := source_of(item.path))
            if uses[name_key(name.stem + name.ending)] > 1:
                next(choices)  # Neither of two namesakes gets the plain name.
            choice = known[source] if name.fits(known.get(source, "")) else next(choices)
            while not (
                owners.get(name_key(choice), source) == source
                and self._is_free(item, choice, own[source])
            ):
                choice = next(choices)
            owners[name_key(choice)] = source
            return choice

        reserved = []
        for job in jobs:
            job.stems = [choose(item) for item in job.items]
            job.outputs = [path for name in job.stems for path in self.files(name)]
            job.mark(WAITING)
            if job.key not in receipts or receipts[job.key].names != job.stems:
                receipt = Receipt(rows=public(job.rows)).model_copy(update=describe(job.items))
                earlier = {id(each): each for source in receipt.sources for each in own[source]}
                for each in reversed(earlier.values()):
                    receipt.states |= each.states
                    receipt.digests |= each.digests
                self._receipts.put(job.key, receipt)
                reserved += job.rows
        self.note(reserved, at_once=bool(reserved))

    def _is_free(self, item: Item, name: str, own: list[Receipt]) -> bool:
        unsigned = {
            path
            for path in filter(os.path.lexists, self.files(name))
            if not any(self._receipts.is_as_written(receipt, path) for receipt in own)
        }
        if not unsigned or any(self._receipts.was_edited(r, p) for r in own for p in unsigned):
            return not unsigned
        is_writing = any(receipt.is_writing and name in receipt.names for receipt in own)
        return unsigned <= set(self.unsigned_results(item, name, is_writing))


class NoLedger(Ledger):
    """For a run that writes the one file that the user has named, and nothing beside it."""

    def __init__(self, folder: Path, overwrite: bool) -> None:
        super().__init__(folder, "", overwrite)

    def results(self) -> set[Path]:
        return set()

    def plan(self, groups: Sequence[list[Item]], wanted: Callable[[Item], Name]) -> list[Job]:
        names = [[wanted(item).stem + wanted(item).ending for item in group] for group in groups]
        return [Job(g, n, [self.folder / x for x in n]) for g, n in zip(groups, names, strict=True)]

    def may_replace(self, job: Job) -> bool:
        return self._overwrite

    def _nothing(self, *_: object, **__: object) -> None:
        pass

    finished = outdated = claim = sign = note = _nothing
    remove_drafts = require_table_apart = _nothing
