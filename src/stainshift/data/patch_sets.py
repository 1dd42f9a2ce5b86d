"""The patches that a model is trained or adapted on, with the slide and patient of each."""

import warnings
from collections.abc import Generator, Hashable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stainshift.core.errors import (
    DamagedSlideWarning,
    DataError,
    NoTissueError,
    SlideError,
    one_line,
    option,
)
from stainshift.core.identity import digest_of
from stainshift.core.progress import Progress
from stainshift.core.user_folders import patch_cache_folder
from stainshift.data.cache import CHUNK, Contents, Extraction, prune
from stainshift.data.items import Item, data_name
from stainshift.data.label_rules import LabelRules, name_key
from stainshift.parallel.workers import Cluster, WorkerLostError, open_workers
from stainshift.slides.formats import PICTURE_SUFFIXES
from stainshift.slides.patches import PatchShape
from stainshift.slides.pixels import RGB

UNKNOWN = -1
_TILES_PER_STORE = 256
_LARGEST_TILE_BYTES = 2**20
_MIN_PER_SLIDE = 32
_NAMED_ERRORS = 3

Indices = NDArray[np.intp]


@dataclass(frozen=True)
class PatchSet:
    """Each array has an entry for each patch. `items` are indices into those that were cut.
    `slides` and `patients` are numbers, or UNKNOWN."""

    name: str
    size: tuple[int, int]
    stores: Sequence[Path]
    where: Indices  # the store, and the row in it
    labels: NDArray[np.str_]
    items: Indices
    slides: Indices
    patients: Indices
    has_slide_labels: bool
    digest: str
    left_out: int = 0  # files that cannot be read

    def __len__(self) -> int:
        return len(self.where)

    def read(self, indices: ArrayLike) -> RGB:
        where = self.where[np.asarray(indices, np.intp)]
        patches = np.empty((len(where), *self.size, 3), np.uint8)
        for patch, (store, row) in zip(patches, where, strict=True):
            try:
                with (self.stores[store] / CHUNK).open("rb", buffering=0) as file:
                    file.seek(int(row) * patch.size)
                    file.readinto(patch)
            except OSError as cause:
                raise DataError(
                    f"The patch cache cannot be read: {one_line(cause)}. Run it again to resume."
                ) from cause
        return patches

    def subset(self, chosen: ArrayLike | slice) -> "PatchSet":
        names = "where", "labels", "items", "slides", "patients"
        columns = {name: getattr(self, name)[chosen] for name in names}
        return replace(self, digest=digest_of(self.digest, columns["where"].tolist()), **columns)

    def all(self) -> RGB:
        return self.read(range(len(self)))

    def sample(self, count: int) -> "PatchSet":
        """The same random patches each time, in their order."""
        return self.subset(np.sort(np.random.default_rng(0).permutation(len(self))[:count]))

    def split(self, share: float, seed: int) -> tuple["PatchSet", "PatchSet"]:
        """The rest, and about `share` of the patients. No class is taken from the rest whole."""
        if (self.patients == UNKNOWN).any():
            raise DataError(
                f"{self.name} cannot be split by patient. Give a table with a 'patient' column, "
                f"or set {option('validation')} to 0."
            )
        patients, is_held = np.unique(self.patients), np.zeros(len(self), bool)
        wanted, classes = max(1, round(share * len(patients))), len(np.unique(self.labels))
        order = np.random.default_rng(abs(seed)).permutation(patients)
        for is_filling in (False, True):  # First a patient for each class, then up to the share.
            for patient in order:
                own = self.patients == patient
                is_new = not np.isin(self.labels[own], self.labels[is_held]).all()
                is_wanted = wanted > 0 and not is_held[own].any() if is_filling else is_new
                if is_wanted and len(np.unique(self.labels[~(is_held | own)])) == classes:
                    is_held, wanted = is_held | own, wanted - 1
        if not is_held.any():
            raise DataError(
                f"{self.name} has too few patients to hold one out. "
                f"Set {option('validation')} to 0."
            )
        return self.subset(~is_held), self.subset(is_held)


def cut_patches(
    items: Sequence[Item],
    shape: PatchShape,
    rules: LabelRules | None,
    budget: int,
    cluster: Cluster | None = None,
    quality: bool = True,
    cuts_tiles: bool = False,
) -> Generator[Progress[dict[str, float]], None, PatchSet]:
    """Slides share the `budget` of patches, which counts for each class. Every tile is cut."""
    cache = patch_cache_folder()
    limit = max(1 if cuts_tiles else _MIN_PER_SLIDE, -(-budget // len(items)))
    prune(cache)
    extractions = [
        Extraction(run, shape, rules, limit, cache, quality, cuts_tiles) for run in _runs(items)
    ]
    stores: list[Path] = []
    digests, where, labels, sources, slides, patients = [], [], [], [], [], []
    spellings: dict[str, str] = {}
    has_slide_labels, errors, first = False, [], 0
    made = yield from _made(extractions, cluster)
    for extraction, (store, held) in zip(extractions, made, strict=True):
        rows = zip(held.items, held.labels, held.is_tile, strict=True)
        for row, (index, label, is_tile) in enumerate(rows):
            item = extraction.items[index]
            where.append((len(stores), row))
            sources.append(first + index)
            labels.append(spellings.setdefault(name_key(label), label) if label else "")
            slides.append(item.slide_key(is_tile))
            patients.append(item.patient_key(is_tile))
            has_slide_labels |= bool(label) and not is_tile and not item.annotations
        first += len(extraction.items)
        stores.append(store)
        digests.append(held.sha256)
        errors += held.errors
    name = data_name(items)
    if errors and not where:
        raise DataError(errors[0])
    for error in errors:
        warnings.warn(f"Left out: {error}", DamagedSlideWarning, stacklevel=2)
    if not where:
        raise NoTissueError(f"{name} has no usable {'labelled ' * bool(rules)}tissue patch.")
    groups = numbered(slides), numbered(patients)
    digest = digest_of(digests, labels, [each.tolist() for each in groups])
    has_slide_labels &= not any(item.annotations for item in items)
    return PatchSet(
        name,
        shape.size,
        stores,
        np.array(where),
        np.array(labels),
        np.array(sources),
        *groups,
        has_slide_labels,
        digest,
        len(errors),
    )


def _made(
    extractions: Sequence[Extraction], cluster: Cluster | None
) -> Generator[Progress[dict[str, float]], None, list[tuple[Path, Contents]]]:
    """A bad slide is reported once the others are in the cache. Tiles are cut sooner than a
    scheduler starts, so only slides count as jobs."""
    made: dict[int, tuple[Path, Contents] | Exception] = {}
    yield Progress("Cutting patches", 0, len(extractions), {})
    with (
        open_workers(None, cluster, sum(len(each.items) == 1 for each in extractions)) as workers,
        closing(workers.as_completed(_cut, list(enumerate(extractions)))) as work,
    ):
        for ended in work:
            for (index, extraction), result in ended:
                if isinstance(result, WorkerLostError):
                    result = SlideError(f"{extraction.items[0].path}: {result}")
                made[index] = result
            yield Progress("Cutting patches", len(made), len(extractions), {})
    results = [made[index] for index in range(len(extractions))]
    if errors := [each for each in results if isinstance(each, Exception)]:
        raise type(errors[0])(" ".join(map(str, errors[:_NAMED_ERRORS])))
    return [each for each in results if isinstance(each, tuple)]


def _cut(_: None, job: tuple[int, Extraction]) -> tuple[Path, Contents]:
    return job[1]()


def numbered(keys: Iterable[Hashable]) -> Indices:
    """By first appearance, so that nothing depends on the names."""
    numbers: dict[Hashable, int] = {None: UNKNOWN}
    return np.array([numbers.setdefault(key, len(numbers) - 1) for key in keys], np.intp)


def _runs(items: Sequence[Item]) -> list[list[Item]]:
    runs: list[list[Item]] = []
    is_open = False
    for item in items:
        is_small = item.path.suffix.lower() in PICTURE_SUFFIXES or (
            item.path.is_file() and item.path.stat().st_size <= _LARGEST_TILE_BYTES
        )
        if not (is_small and is_open and len(runs[-1]) < _TILES_PER_STORE):
            runs.append([])
        runs[-1].append(item)
        is_open = is_small
    return runs
