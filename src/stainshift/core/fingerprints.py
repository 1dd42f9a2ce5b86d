"""Digests of files' contents, which still hold after a move or a copy."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from stainshift.core.identity import digest_of, split_scene
from stainshift.core.spacing import evenly

_BLOCK, _BLOCKS, _FILES = 2**15, 8, 16
_WHOLE_INPUT_BYTES, _WHOLE_RESULT_BYTES = 2**20, 2**28


def fingerprint(paths: Sequence[Path]) -> str:
    """Of slides or tiles. Only parts of a large one are read."""
    return digest_of([_fingerprint(*split_scene(path)) for path in paths])[:32]


def content_digest(path: Path) -> str | None:
    """Of every byte of a result, unless that would take long."""
    files = _files(path)
    if sum(file.stat().st_size for file in files) > _WHOLE_RESULT_BYTES:
        return None
    return digest_of([_sampled(file, _WHOLE_RESULT_BYTES) for file in files])[:32]


def _fingerprint(path: Path, scene: int | None) -> object:
    with suppress(OSError):
        if files := _files(path):
            return (
                scene,
                len(files),
                [_sampled(f, _WHOLE_INPUT_BYTES) for f in evenly(files, _FILES)],
            )
    return path.name


def _files(path: Path) -> list[Path]:
    return [path] if path.is_file() else sorted(p for p in path.rglob("*") if p.is_file())


def _sampled(path: Path, whole_bytes: int) -> tuple[int, str]:
    size, digest = path.stat().st_size, hashlib.sha256()
    with path.open("rb") as file:
        if size <= whole_bytes:
            return size, hashlib.file_digest(file, "sha256").hexdigest()
        for index in range(_BLOCKS):
            file.seek(index * (size - _BLOCK) // (_BLOCKS - 1))
            digest.update(file.read(_BLOCK))
    return size, digest.hexdigest()
