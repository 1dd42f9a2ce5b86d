"""A study's folder, which a rater gets, and its key, which they do not."""

import io
import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image
from pydantic import BaseModel, Field, PositiveFloat

from stainshift.core.documents import Version, read_document, write_document
from stainshift.core.errors import OutputError, StudyError
from stainshift.core.output import atomic_output
from stainshift.review.keys import Key
from stainshift.review.private_files import private_output
from stainshift.slides.pixels import RGB

DESCRIPTION = "study.json"
MAX_CASES = 2000
MAX_CLASSES = 30
GRADES = {
    "High": "You can hardly tell their structure apart.",
    "Moderate": "Structure differs in places, but the diagnosis would not.",
    "Low": "Structure differs so much that one is unfit for a diagnosis.",
}
SURROUNDINGS, OVERVIEW = 3, 12  # an audit's picture and its low-power view, in patches across


class Description(BaseModel):
    """Nothing here differs between cases. All pictures have one size and one scale."""

    format: Literal["study"] = "study"
    version: Version = 1
    id: str
    kind: Literal["similarity", "audit"]
    count: int = Field(ge=1, le=MAX_CASES)
    choices: list[str] = Field(min_length=2, max_length=MAX_CLASSES)
    mpp: PositiveFloat | None
    definitions: dict[str, str] = {}  # of some of the choices
    has_overviews: bool = False


@dataclass(frozen=True)
class Study:
    folder: Path
    about: Description

    @classmethod
    def open(cls, path: str | PathLike[str]) -> "Study":
        folder = Path(path).absolute()
        folder = folder.parent if folder.name == DESCRIPTION else folder
        if not (folder / DESCRIPTION).is_file():
            raise StudyError(f"{folder} is not a study, since it has no {DESCRIPTION}.")
        return cls(folder, read_document(folder / DESCRIPTION, Description, StudyError))

    def pictures(self, case: int) -> list[Path]:
        """Left and right, or an audit's one and then its low-power view, if it has one."""
        sides = "ab" if self.about.kind == "similarity" else "a"
        paths = [self.folder / "pictures" / f"{case + 1:04}{side}.png" for side in sides]
        return paths + [self.folder / "overviews" / paths[0].name] * self.about.has_overviews


def study_copies(path: Path) -> list[Path]:
    """The study that `path` is, or the raters' copies that it holds."""
    if path.name == DESCRIPTION or (path / DESCRIPTION).is_file():
        return [path]
    return sorted(path.glob(f"*/{DESCRIPTION}"))


def read_pictures(copies: Sequence[Study], case: int) -> list[RGB]:
    """From any copy that has them. A rater may have sent back the answers alone."""
    for copy in copies:
        with suppress(OSError):
            return [np.asarray(Image.open(path).convert("RGB")) for path in copy.pictures(case)]
    return []


def read_key(path: Path, copies: Sequence[Study]) -> Key:
    key = read_document(path, Key, StudyError)
    for copy in copies:
        if (copy.about.id, copy.about.count) != (key.study, len(key.cases)):
            raise StudyError(f"{path} is not the key of {copy.folder}.")
    return key


def seed_or_fresh(seed: int | None) -> int:
    """With a fixed default, every study would have the same order, and no audit would be new."""
    return secrets.randbits(52) if seed is None else abs(seed)


def encoded(rgb: RGB) -> bytes:
    """Not compressed, or sorting the files by size would group them by slide and method."""
    buffer = io.BytesIO()
    Image.fromarray(rgb).save(buffer, "png", compress_level=0)
    return buffer.getvalue()


def require_outside(path: Path, folder: Path) -> None:
    if path.resolve().is_relative_to(folder.resolve()):
        raise OutputError(f"{path} would tell the rater all. Keep it outside {folder}.")


def require_new(out: Path, key: Path) -> None:
    """There is no way to overwrite: a study may hold an expert's hours, and needs its key."""
    require_outside(key, out)
    for path in (out, key):
        if path.is_file() or any(path.glob("*")):
            raise OutputError(f"{path} already exists. Choose a new name.")


def write_study(
    study: Study, pictures: Sequence[Sequence[bytes]], key: Key, key_path: Path
) -> None:
    """In the order of showing, so that not even the files' dates group them by slide."""
    with atomic_output(study.folder) as draft:
        for case, sides in enumerate(pictures):
            for path, data in zip(Study(draft, study.about).pictures(case), sides, strict=True):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(data)
        write_document(draft / DESCRIPTION, study.about)
        with private_output(key_path) as key_draft:
            write_document(key_draft, key)
