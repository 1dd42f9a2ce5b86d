"""Telling whether an earlier result was made from the same files and settings."""

import hashlib
import json
from pathlib import Path
from typing import Any


def file_state(path: Path) -> list[Any]:
    """Changes whenever the file does, or any file of a slide that has several."""
    path = path.resolve()
    folder = path.with_suffix("") if path.suffix.lower() == ".mrxs" else path
    parts = [path] if path.is_file() else []
    if path.suffix.lower() == ".dcm":
        parts = [each for each in path.parent.iterdir() if each.suffix.lower() == ".dcm"]
    elif path.suffix.lower() in (".vms", ".vmu"):
        parts = [each for each in path.parent.iterdir() if each.name.startswith(path.stem)]
    elif folder.is_dir():
        parts += [each for each in folder.rglob("*") if each.is_file()]
    stats = [part.stat() for part in sorted(parts)]
    return [str(path), *((each.st_size, each.st_mtime_ns, each.st_ctime_ns) for each in stats)]


def digest_of(*facts: Any) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True, default=repr).encode()).hexdigest()
