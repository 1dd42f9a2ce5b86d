"""Slides, folders and tables as entries of a workspace."""

from collections.abc import Sequence
from pathlib import Path

from stainshift.core.errors import DataError
from stainshift.data.folders import list_folder
from stainshift.data.loading import load_data
from stainshift.data.sheets import TEXT_SUFFIXES, WORKBOOK_SUFFIXES
from stainshift.gui.workspace.state import SlideEntry, Workspace
from stainshift.jobs.summary import Row, read_summary
from stainshift.slides.formats import is_saved_heatmap, is_zarr

TABLE_SUFFIXES = (*TEXT_SUFFIXES, *WORKBOOK_SUFFIXES)
OUTLINE_SUFFIXES = (".geojson", ".xml", ".json", ".gz", ".zip")


def find_slides(workspace: Workspace, paths: Sequence[Path], mpp: float | None) -> list[SlideEntry]:
    """Off the main thread. A folder's files are not opened, which would take minutes over a
    network, so one with several scenes has one entry until it is."""
    found: list[SlideEntry] = []
    for path in map(Path.absolute, paths):
        is_folder = path.is_dir() and not is_zarr(path)
        if rows := scored_rows(path):
            found += [workspace.new_entry(Path(str(row["path"]))) for row in rows]
        elif path.suffix.lower() in TABLE_SUFFIXES or (is_folder and mpp):
            found += [workspace.new_entry(i.path, i.given_mpp()) for i in load_data(path, mpp)]
        else:
            listed = list_folder(path) if is_folder else [path]
            found += [workspace.new_entry(each, mpp) for each in listed]
    if not found:
        raise DataError(f"{paths[0]} holds no slides or images. Choose another folder.")
    return found


def scored_rows(folder: Path) -> list[Row]:
    """Of a folder that holds a cohort's heatmaps, and none of its slides."""
    rows = (read_summary(folder) if folder.is_dir() else None) or []
    has_maps = any(is_saved_heatmap(folder / f"{row['stem']}.zarr") for row in rows)
    return rows if has_maps and not list_folder(folder) else []
