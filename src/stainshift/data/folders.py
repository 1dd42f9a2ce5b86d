"""Finding the slides or tiles in a folder."""

import json
import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from stainshift.core.errors import DataError
from stainshift.core.identity import FIGURE_MARK, is_dicom
from stainshift.data.items import Item
from stainshift.slides.formats import PICTURE_SUFFIXES, SUFFIXES, is_saved_heatmap, is_zarr
from stainshift.slides.restain_record import restained_copies

MAX_DEPTH = 32
STROKES, STROKES_TABLE = "strokes.json", "slides.csv"  # in the folder of a painting
_SYSTEM_FOLDERS = ("lost+found", "System Volume Information", "$RECYCLE.BIN")
# A MIRAX slide's pixels and the pictures of a training run, a study or an export are not slides.
_NOT_SLIDES = ("Slidedat.ini", "run.json", "study.json", "tiles.json")


def read_folder(folder: Path) -> list[Item]:
    """Everything below `folder`. The name of a top sub-folder is its items' label, or lab."""
    items, walk = [], _Walk(folder)
    paths = [path for path in walk.slides() if not _is_figure(path)]
    # A folder that holds nothing but results was named for their sake.
    originals = {*paths} - restained_copies(paths) - walk.results
    for path in sorted(originals or paths, key=lambda path: path.parts):
        parts = path.parts[len(folder.parts) :]
        name = parts[0] if len(parts) > 1 else None
        items.append(Item(path, label=name, folder=name))
    return items


def list_folder(folder: Path) -> list[Path]:
    """For a viewer. It opens no slide, and so cannot tell a restained copy from its original."""
    paths = _Walk(folder).slides()
    return sorted(p for p in paths if p.suffix.lower() not in PICTURE_SUFFIXES or not _is_figure(p))


class _Walk:
    """Links are followed last, so that what can be reached without one keeps its own name."""

    def __init__(self, root: Path) -> None:
        self._root, self._real_root = root, os.path.realpath(root)
        self._links = deque([root])
        self._seen: set[str] = set()
        self.results: set[Path] = set()  # of runs into folders below the root

    def slides(self) -> Iterator[Path]:
        while self._links:
            link = self._links.popleft()
            real = os.path.realpath(link)
            if not os.path.isdir(real):
                is_slide = os.path.isfile(real) or not os.path.exists(real)
                yield from [link] * (is_slide and self._is_new(real))
            # A link to a folder above would bring in all that lies beside the data.
            elif link == self._root or not Path(self._real_root).is_relative_to(real):
                yield from self._folder(link, real)

    def _is_new(self, real: str) -> bool:
        is_new = real not in self._seen
        self._seen.add(real)
        return is_new

    def _folder(self, folder: Path, real: str) -> Iterator[Path]:
        if not self._is_new(real):
            return
        if len(folder.parts) - len(self._root.parts) > MAX_DEPTH:
            raise DataError(f"{folder} is more than {MAX_DEPTH} folders deep.")
        if folder != self._root and not os.access(folder, os.R_OK | os.X_OK):
            yield from [folder] * (folder.name not in _SYSTEM_FOLDERS)  # It then fails by name.
        elif is_zarr(folder):
            from stainshift.slides.formats.ome_zarr import is_image

            yield from [folder] * is_image(folder)
        elif folder == self._root or not any((folder / name).exists() for name in _NOT_SLIDES):
            yield from self._entries(folder, real)

    def _entries(self, folder: Path, real: str) -> Iterator[Path]:
        try:
            entries = [e for e in os.scandir(folder) if not e.name.startswith((".", "__MACOSX"))]
        except OSError as cause:
            raise DataError(f"{folder} cannot be listed: {cause.strerror}.") from cause
        if folder != self._root:
            self.results.update(_receipted(folder))
        names = {entry.name for entry in entries}
        # A Hamamatsu VMS slide keeps its pixels in JPEG files.
        parts = (".jpg",) if any(name.lower().endswith(".vms") for name in names) else ()
        has_dicom = False
        for entry in sorted(entries, key=lambda entry: entry.name):
            path, is_link = folder / entry.name, entry.is_symlink()
            suffix = path.suffix.lower()
            if is_link and os.path.isdir(path):
                self._links.append(path)
            elif not is_link and entry.is_dir():
                yield from self._folder(path, os.path.join(real, entry.name))
            elif is_dicom(path):
                has_dicom = True
            elif suffix in SUFFIXES and suffix not in parts and not _is_heatmap(path, names):
                if is_link:
                    self._links.append(path)  # A dangling one then fails by name.
                elif entry.is_file() and self._is_new(os.path.join(real, entry.name)):
                    yield path
        if has_dicom:
            from stainshift.slides.formats.dicom import slides_in

            series = slides_in(folder)
            yield from [folder] if len(series) == 1 else series


def _receipted(folder: Path) -> Iterator[Path]:
    for receipt in (folder / ".stainshift").glob("*.json"):
        with suppress(OSError, ValueError, KeyError, TypeError):
            yield from (folder / name for name in json.loads(receipt.read_bytes())["states"])


def _is_figure(path: Path) -> bool:
    with suppress(OSError), path.open("rb", buffering=0) as file:
        return FIGURE_MARK.encode() in file.read(1024)
    return False


def _is_heatmap(path: Path, siblings: set[str]) -> bool:
    store = f"{path.stem}.zarr"
    return path.suffix == ".png" and store in siblings and is_saved_heatmap(path.with_name(store))
