"""Slides as a table on the disk, which a job in another process can read."""

from collections.abc import Sequence
from pathlib import Path

from stainshift.core.identity import digest_of
from stainshift.core.output import write_table
from stainshift.core.user_folders import results_folder
from stainshift.data.items import Item
from stainshift.data.tables import COLUMNS
from stainshift.gui.workspace.state import Workspace


def listed_items(workspace: Workspace) -> list[Item]:
    return [
        Item(entry.path, patient=str(entry.summary.get("patient") or "") or None, mpp=entry.mpp)
        for entry in workspace.entries.values()
    ]


def table_of(items: Sequence[Item]) -> Path:
    """The same slides give the same file."""
    rows = [{n: getattr(item, n) for n in COLUMNS if getattr(item, n)} for item in items]
    path = results_folder() / "lists" / f"{len(rows)}-slides-{digest_of(str(rows))[:6]}.csv"
    write_table(path, rows, overwrite=True)
    return path
