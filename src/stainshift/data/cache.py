"""Patches, cut once into zarr stores in the user's cache.

A store holds one slide's patches, or a run of tiles. Its array is one uncompressed chunk, so that a
random patch costs one read.
"""

import hashlib
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from stainshift.core.documents import Version, read_document
from stainshift.core.errors import DataError, OutputExistsError, SlideError
from stainshift.core.identity import digest_of, file_state
from stainshift.core.output import atomic_output
from stainshift.data.items import Item
from stainshift.data.label_rules import LabelRules
from stainshift.data.sampling import PatchLocations, find_patches, usable_patches
from stainshift.parallel.threads import map_ahead
from stainshift.slides.patches import PatchShape
from stainshift.slides.pixels import RGB

CHUNK = Path("c", "0", "0", "0", "0")
MAX_BYTES = 20 * 2**30
_KEPT_SECONDS = 7 * 24 * 3600


class Contents(BaseModel):
    """For each patch: which of the store's items it is from, its class, and if it is a tile."""

    format: Literal["patches"] = "patches"
    version: Version = 1
    items: list[int] = []
    labels: list[str | None] = []
    is_tile: list[bool] = []
    sha256: str = ""
    errors: list[str] = []  # of the unlabelled items that were left out


class _Attributes(BaseModel):
    stainshift: Contents


class _Array(BaseModel):
    attributes: _Attributes


@dataclass(frozen=True)
class Extraction:
    """The work of making one store. Calling it returns the store and what it holds.
    With `cuts_tiles`, even a small image gives all the patches that fit on it."""

    items: Sequence[Item]
    shape: PatchShape
    rules: LabelRules | None
    limit: int
    cache: Path
    quality: bool = True
    cuts_tiles: bool = False

    def __call__(self, is_fresh: bool = False) -> tuple[Path, Contents]:
        store = self.cache / f"{self._key()}.zarr"
        if (contents := self._kept(store)) is None or (contents.errors and not is_fresh):
            shutil.rmtree(store, ignore_errors=True)
            try:
                with atomic_output(store) as draft:
                    contents = self._cut(draft)
            except OutputExistsError:  # Another run has cut the same patches meanwhile.
                return self(is_fresh=True)
        os.utime(store)
        return store, contents

    def _key(self) -> str:
        files = [
            (
                file_state(i.path),
                i.given_mpp(),
                i.label,
                i.annotations and file_state(i.annotations),
            )
            for i in self.items
        ]
        rules = self.rules and self.rules.model_dump()
        choice = rules, self.limit, self.quality, self.cuts_tiles
        return digest_of(Contents().version, files, astuple(self.shape), choice)[:32]

    def _kept(self, store: Path) -> Contents | None:
        try:
            contents = read_document(store / "zarr.json", _Array, DataError).attributes.stainshift
            size = (store / CHUNK).stat().st_size
        except (DataError, OSError):
            return None
        height, width = self.shape.size
        is_whole = size == len(contents.items) * height * width * 3
        return contents if is_whole else None

    def _locations(self, item: Item) -> PatchLocations:
        if self.cuts_tiles:
            return usable_patches(item.open(), self.shape, self.quality).sample(self.limit)
        return find_patches(item, self.shape, self.rules, self.limit, self.quality)

    def _cut(self, store: Path) -> Contents:
        import zarr

        contents, digest = Contents(), hashlib.sha256()

        @contextmanager
        def spared() -> Iterator[None]:
            """Labelled data is never thinned out unasked."""
            try:
                yield
            except (DataError, SlideError) as error:
                if self.rules:
                    raise
                contents.errors.append(str(error))

        def locations(item: Item) -> list[PatchLocations]:
            with spared():
                found = self._locations(item)
                return [found[row : row + 1] for row in range(len(found))]
            return []

        def read(job: tuple[int, PatchLocations]) -> tuple[int, PatchLocations, Sequence[RGB]]:
            with spared():
                return *job, list(job[1].read(self.shape).usable)
            return *job, []

        jobs = ((index, each) for index, item in enumerate(self.items) for each in locations(item))
        (store / CHUNK).parent.mkdir(parents=True)
        with (store / CHUNK).open("wb") as file:
            for index, location, patches in map_ahead(read, jobs):
                for patch in patches:
                    file.write(data := patch.tobytes())
                    digest.update(data)
                    contents.items.append(index)
                    contents.labels += location.labels or [None]
                    contents.is_tile.append(location.grid is None)
        contents.sha256 = digest.hexdigest()
        count, rest = len(contents.items), (*self.shape.size, 3)
        zarr.create_array(
            store,
            shape=(count, *rest),
            chunks=(max(1, count), *rest),
            dtype="uint8",
            compressors=None,
            attributes={"stainshift": contents.model_dump()},
        )
        return contents


def prune(cache: Path) -> None:
    """Past the size limit, drop the oldest stores. One used in the last week may be in a run."""
    stores, total = [], 0
    for store in cache.iterdir():
        with suppress(FileNotFoundError):  # Another run's draft has just been moved into place.
            stores.append((store.stat().st_mtime, store))
    for used, store in sorted(stores, reverse=True):
        is_whole = False
        with suppress(OSError):
            total, is_whole = total + (store / CHUNK).stat().st_size, True
        if (total > MAX_BYTES or not is_whole) and time.time() - used > _KEPT_SECONDS:
            shutil.rmtree(store, ignore_errors=True)
