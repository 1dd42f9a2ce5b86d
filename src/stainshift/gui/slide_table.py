"""Slides as a table on the disk, which a job in another process can read."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from stainshift.core.identity import digest_of
from stainshift.core.output import write_table
from stainshift.core.user_folders import results_folder
from stainshift.data.headers import read_header
from stainshift.data.items import Item
from stainshift.data.tables import COLUMNS
from stainshift.gui.workspace.state import Workspace


def listed_items(workspace: Workspace) -> list[Item]:
    return [
        Item(entry.path, patient=str(entry.summary.get("patient") or "") or None, mpp=entry.mpp)
        for entry in workspace.entries.values()
    ]


def as_recorded(item: Item) -> Item:
    """Without a resolution that only repeats the file's, and would make its results seem stale."""
    header = read_header(item.path) if item.mpp else None
    is_own = header and header.mpp and math.isclose(header.mpp, item.mpp or 0, rel_tol=1e-3)
    return replace(item, mpp=None) if is_own else item


def table_of(items: Sequence[Item]) -> Path:
    """The same slides give the same file."""
    rows = [{n: getattr(item, n) for n in COLUMNS if getattr(item, n)} for item in items]
    path = results_folder() / "lists" / f"{len(rows)}-slides-{digest_of(str(rows))[:6]}.csv"
    write_table(path, rows, overwrite=True)
    return path
