"""Recognising slides that were renamed or moved since an earlier run."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from stainshift.core.fingerprints import fingerprint
from stainshift.core.identity import file_of
from stainshift.core.receipts import Name, Receipt, Receipts, source_of
from stainshift.data.items import Item
from stainshift.jobs.cohort_job import Job, describe, inputs_digest
from stainshift.jobs.summary import FAILED, WAITING, Row


def follow_moves(
    store: Receipts, jobs: Sequence[Job], wanted: Callable[[Item], Name], rows: Sequence[Row]
) -> list[Path]:
    """Hand each new path the receipt of the same files elsewhere. Returns the paths they left,
    which only the table's `rows` know."""
    receipts, left = store.all(), list[Path]()
    by_source = {source_of(path := Path(str(row["path"]))): path for row in rows}
    by_name = {str(row["stem"]): Path(str(row["path"])) for row in rows}
    # By content or, for receipts of version 1, by file name.
    others = defaultdict[str, list[tuple[str, list[Path]]]](list)
    for key in sorted(receipts.keys() - {job.key for job in jobs}):
        named = zip(receipts[key].sources, receipts[key].names, strict=False)
        was = list(filter(None, (by_source.get(source) or by_name.get(n) for source, n in named)))
        others[receipts[key].content or (was[0].name if was else "")].append((key, was))
    for job in [job for job in jobs if others and job.key not in receipts]:
        now, first = describe(job.items), job.items[0]
        found = [
            (key, was)
            for key, was in (*others[str(now["content"])], *others[first.path.name])
            if key in receipts and _has_moved(receipts[key], was, job.items)
        ]
        if found:
            key, was = max(found, key=lambda each: wanted(first).fits(receipts[each[0]].names[0]))
            receipt = receipts.pop(key)
            is_unchanged = not receipt.content or receipt.portable == now["portable"]
            update = now if is_unchanged else {"sources": now["sources"]}
            store.put(job.key, receipt.model_copy(update=update))
            store.remove(key)
            left += was
    return left


def superseded(jobs: Sequence[Job], rows: Sequence[Row]) -> Iterator[Path]:
    """Version 1 kept no receipt of a failure, and had one row for all scenes of a file."""
    listed = {item.path for job in jobs for item in job.items}
    files = set(map(file_of, listed)) - listed
    names, with_scenes = {path.name for path in listed}, {path.name for path in files}
    for row in rows:
        path = Path(str(row["path"]))
        is_listed = path.name in (names if row["status"] in (WAITING, FAILED) else with_scenes)
        if path in files or (is_listed and not os.path.lexists(file_of(path))):
            yield path


def _has_moved(receipt: Receipt, was: list[Path], items: Sequence[Item]) -> bool:
    """A copy beside which the first file still exists is another slide."""
    if not receipt.content:
        places = was, [Path(os.path.realpath(path)) for path in was]
        return any(receipt.inputs == inputs_digest(items, paths) for paths in places)
    is_there = was and file_of(was[0]).exists() and source_of(was[0]) != source_of(items[0].path)
    return not (is_there and fingerprint(was) == receipt.content)
