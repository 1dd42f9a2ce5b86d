"""Which file a path means, and whether an earlier result was made from the same files."""

import hashlib
import json
import os
import re
from pathlib import Path

# In the metadata of a figure, so that it is never taken for a tile.
FIGURE_MARK = "napari-stainshift figure"
_SCENE = re.compile(r"(.+)#([1-9][0-9]{0,5})")


def scene_path(file: Path, scene: int | None) -> Path:
    """`a.ome.tiff#2` is the second scene of a file that has several."""
    return file if scene is None else file.with_name(f"{file.name}#{scene}")


def split_scene(path: Path) -> tuple[Path, int | None]:
    """The file, and the scene if the path names one. A file's own name may end in `#2` too."""
    if (match := _SCENE.fullmatch(path.name)) and not os.path.lexists(path):
        return path.with_name(match[1]), int(match[2])
    return path, None


def file_of(path: Path) -> Path:
    return split_scene(path)[0]


def is_dicom(path: Path) -> bool:
    """Archives name their files by number or by UID, with no ending."""
    if path.suffix.lower() in (".dcm", ".dicom"):
        return True
    if path.suffix[1:].isalpha() or path.name.upper() == "DICOMDIR" or not os.path.isfile(path):
        return False
    try:
        with path.open("rb", buffering=0) as file:
            return file.read(132)[128:] == b"DICM"
    except OSError:
        return False


def file_state(path: Path) -> list[str | tuple[int, int, int]]:
    """The real path, then the size and dates of the file, or of each file of a slide."""
    file, scene = split_scene(path)
    path = Path(os.path.realpath(file))
    folder = path.with_suffix("") if path.suffix.lower() == ".mrxs" else path
    parts = [path] if path.is_file() else []
    if folder.is_dir():
        parts += [each for each in folder.rglob("*") if each.is_file()]
    elif parts and is_dicom(path):
        parts = [each for each in path.parent.iterdir() if is_dicom(each) and each.is_file()]
    elif parts and path.suffix.lower() in (".vms", ".vmu"):
        parts = [each for each in path.parent.iterdir() if each.name.startswith(path.stem)]
    stats = [part.stat() for part in sorted(parts)]
    states = [(each.st_size, each.st_mtime_ns, each.st_ctime_ns) for each in stats]
    return [str(scene_path(path, scene)), *states]


def digest_of(*facts: object) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True, default=repr).encode()).hexdigest()
