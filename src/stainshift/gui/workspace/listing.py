"""Slides, folders and tables as entries of a workspace."""

from collections.abc import Sequence
from pathlib import Path

from stainshift.core.errors import DataError
from stainshift.data.folders import list_folder
from stainshift.data.loading import load_data
from stainshift.data.sheets import TEXT_SUFFIXES, WORKBOOK_SUFFIXES
from stainshift.gui.workspace.state import SlideEntry, Workspace
from stainshift.slides.formats import is_zarr

TABLE_SUFFIXES = (*TEXT_SUFFIXES, *WORKBOOK_SUFFIXES)
OUTLINE_SUFFIXES = (".geojson", ".xml", ".json", ".gz", ".zip")


def find_slides(workspace: Workspace, paths: Sequence[Path], mpp: float | None) -> list[SlideEntry]:
    """Off the main thread. A folder's files are not opened, which would take minutes over a
    network, so one with several scenes has one entry until it is."""
    found: list[tuple[Path, float | None]] = []
    for path in map(Path.absolute, paths):
        if path.is_dir() and not is_zarr(path):
            found += [(each, mpp) for each in list_folder(path)]
        elif path.suffix.lower() in TABLE_SUFFIXES:
            found += [(item.path, item.mpp or mpp) for item in load_data(path)]
        else:
            found.append((path, mpp))
    if not found:
        raise DataError(f"{paths[0]} holds no slides or images. Choose another folder.")
    return [workspace.new_entry(path, given) for path, given in found]
