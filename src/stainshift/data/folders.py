"""Finding the slides or tiles in a folder."""

import os
from collections.abc import Iterator
from pathlib import Path

from stainshift.core.errors import DataError
from stainshift.data.items import Item
from stainshift.slides.formats import SUFFIXES, dicom_files, is_saved_heatmap, is_zarr

MAX_DEPTH = 32
_SYSTEM_FOLDERS = ("lost+found", "System Volume Information", "$RECYCLE.BIN")


def read_folder(folder: Path) -> list[Item]:
    """Everything below `folder`. The name of a top sub-folder is its items' label, or lab."""
    items = []
    for path in _walk(folder, ()):
        parts = path.relative_to(folder).parts
        name = parts[0] if len(parts) > 1 else None
        items.append(Item(path, label=name, folder=name))
    return items


def _walk(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    if folder.resolve() in above:
        return
    if len(above) > MAX_DEPTH:
        raise DataError(f"{folder} is more than {MAX_DEPTH} folders deep.")
    if is_zarr(folder):
        from stainshift.slides.formats.ome_zarr import is_image

        yield from [folder] if is_image(folder) else []
        return
    try:
        entries = sorted(p for p in folder.iterdir() if not p.name.startswith((".", "__MACOSX")))
    except OSError as cause:
        raise DataError(f"{folder} cannot be listed: {cause.strerror}.") from cause
    if dicom_files(folder):
        from stainshift.slides.formats.vendor import dicom_slides

        series = dicom_slides(folder)
        yield from [folder] if len(series) == 1 else series
    suffixes = {entry.suffix.lower() for entry in entries}
    for entry in entries:
        suffix = entry.suffix.lower()
        if entry.is_dir() and not os.access(entry, os.R_OK | os.X_OK):
            yield from [entry] * (entry.name not in _SYSTEM_FOLDERS)  # It then fails by name.
        elif entry.is_dir():
            # A MIRAX slide's pixels, and a training run's pictures, are not slides of their own.
            if not any((entry / marker).exists() for marker in ("Slidedat.ini", "run.json")):
                yield from _walk(entry, (*above, folder.resolve()))
        elif suffix in SUFFIXES and suffix != ".dcm":
            # A Hamamatsu VMS slide keeps its pixels in JPEG files, and a heatmap has a picture.
            is_part = suffix == ".jpg" and ".vms" in suffixes
            if not is_part and not (
                suffix == ".png" and is_saved_heatmap(entry.with_suffix(".zarr"))
            ):
                yield entry
