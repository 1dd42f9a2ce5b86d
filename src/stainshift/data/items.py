"""One image or slide of a cohort, with what is known about it."""

import hashlib
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from stainshift.core.errors import OptionError, SlideError
from stainshift.core.identity import file_of
from stainshift.data.headers import read_header
from stainshift.data.label_rules import name_key
from stainshift.slides.formats import open_slide
from stainshift.slides.formats.files import is_vendor_format
from stainshift.slides.slide import Slide, slide_stem

LARGEST_TILE = 1024


@dataclass(frozen=True)
class Item:
    path: Path
    label: str | None = None
    patient: str | None = None
    slide: str | None = None
    site: str | None = None
    tissue: str | None = None
    mpp: float | None = None
    annotations: Path | None = None
    folder: str | None = None  # the top sub-folder that it was found in
    fallback_mpp: float | None = None  # used if there is no `mpp`, here or in the file
    source: Path | None = field(default=None, compare=False, repr=False)  # its table or folder

    @property
    def origin(self) -> str | None:
        """What tiles of one slide share. Slides' names repeat between patients and sites."""
        names = self.site, self.patient, self.slide if self.slide != self.patient else None
        return " / ".join(filter(None, names)) if self.slide or self.patient else None

    def is_tile(self) -> bool:
        """Going by its size. A scanner's own format holds none, nor does a broken file."""
        header = None if is_vendor_format(file_of(self.path)) else read_header(self.path)
        return header is not None and header.longest_side <= LARGEST_TILE

    def slide_key(self, is_tile: bool) -> Hashable:
        """Equal for patches of one slide. None for a tile that names neither slide nor patient."""
        return self.origin if is_tile or self.slide else self.path

    def patient_key(self, is_tile: bool) -> Hashable:
        """A slide that names no patient is taken for a patient of its own."""
        return self.patient or self.slide_key(is_tile)

    def given_mpp(self) -> float | None:
        """The resolution that is used in place of the file's own, if any."""
        if self.mpp or not self.fallback_mpp:
            return self.mpp
        header = read_header(self.path)
        return None if header and header.mpp else self.fallback_mpp

    def open(self) -> Slide:
        try:
            slide = open_slide(self.path, self.mpp)
            return slide if slide.mpp else slide.at_mpp(self.fallback_mpp)
        except OptionError as cause:  # One row's resolution is that slide's fault alone.
            raise SlideError(str(cause)) from cause


def data_name(items: Sequence[Item]) -> str:
    """For a message: the table, folder or slide that the user gave."""
    sources = {item.source or item.path for item in items}
    return str(*sources) if len(sources) == 1 else f"The data with {items[0].path}"


def distinct(items: Sequence[Item]) -> list[Item]:
    """A file that is listed twice counts once."""
    return list({item.path.resolve(): item for item in items}.values())


def output_stems(items: Sequence[Item], reserved: Sequence[str] = ()) -> list[str]:
    """A file name for each item. Names that would collide, in any case, get a hash of the path."""
    stems = [slide_stem(item.path) for item in items]
    return [stem + tag for stem, tag in zip(stems, tags(items, stems, reserved), strict=True)]


def tags(items: Sequence[Item], names: Sequence[str], reserved: Sequence[str] = ()) -> list[str]:
    """What to add to each item's name so that none collides."""
    uses = Counter(name_key(name) for name in [*names, *reserved])
    return [
        f"-{_path_hash(item.path)}" if uses[name_key(name)] > 1 else ""
        for name, item in zip(names, items, strict=True)
    ]


def _path_hash(path: Path) -> str:
    return hashlib.sha256(bytes(path.resolve())).hexdigest()[:8]
