"""Labelled tiles and slides as a frozen encoder's features."""

from collections import defaultdict
from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from stainshift.core.errors import DataError, NoTissueError, option
from stainshift.core.progress import Progress
from stainshift.core.spacing import evenly
from stainshift.core.user_folders import feature_store_folder
from stainshift.data.annotations import read_annotations
from stainshift.data.items import Item
from stainshift.data.label_rules import name_key
from stainshift.data.patch_sets import PatchSet, cut_patches
from stainshift.data.sampling import label_cells
from stainshift.data.tiles import typical_tile
from stainshift.inference.cached import cached_features
from stainshift.inference.domain_distance import PATCHES, Traits
from stainshift.inference.hdf5 import read_features
from stainshift.inference.slide_features import Encoding, SlideFeatures
from stainshift.models.classifier import Predictor
from stainshift.models.encoder import Encoder
from stainshift.models.engine import Features
from stainshift.models.references import MAX_REFERENCES
from stainshift.parallel.workers import Cluster
from stainshift.slides.geometry import Box
from stainshift.slides.patches import box_picture, read_patches
from stainshift.slides.pixels import RGB
from stainshift.slides.quality import Status
from stainshift.slides.slide import slide_stem
from stainshift.training.linear_head import Indices
from stainshift.training.loop import Losses
from stainshift.training.spec import TrainSpec

T = TypeVar("T")
Work = Generator[Progress[Losses], None, T]

PATCHES_PER_CLASS = 10_000
_MIN_PER_SLIDE = 32
_TILES_PER_STEP = 1024


class Spool:
    """Arrays in a file that has no name, so that memory does not grow with their number."""

    def __init__(self) -> None:
        self._file = TemporaryFile(dir=feature_store_folder())  # noqa: SIM115
        self._entries: list[tuple[int, tuple[int, ...]]] = []

    def append(self, features: Features) -> int:
        self._entries.append((self._file.seek(0, 2), features.shape))
        self._file.write(np.ascontiguousarray(features, np.float32).data)
        return len(self._entries) - 1

    def __getitem__(self, index: int) -> Features:
        offset, shape = self._entries[index]
        self._file.seek(offset)
        self._file.readinto((features := np.empty(shape, np.float32)).data)
        return features

    def close(self) -> None:
        self._file.close()


@dataclass(frozen=True)
class Bag:
    """The patches of one slide."""

    label: str
    patient: Hashable
    read: Callable[[], Features]


@dataclass
class Examples:
    """A patient is None where it is not known. `pictures` read each labelled patch. `traits` are
    those of some of the slides."""

    parts: list[Features] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    patients: list[Hashable] = field(default_factory=list)
    pictures: list[Callable[[], RGB]] = field(default_factory=list)
    bags: list[Bag] = field(default_factory=list)
    traits: list[Traits] = field(default_factory=list)
    tiles: PatchSet | None = None


def first_of_each(labels: NDArray[np.generic], limit: int) -> Indices:
    """Up to `limit` random rows of each label, in their order."""
    order = np.random.default_rng(0).permutation(len(labels))
    chosen = [order[labels[order] == label][:limit] for label in np.unique(labels)]
    return np.sort(np.concatenate([order[:0], *chosen]))


class LabelledData:
    """Tiles are patches as they are, so they decide the encoder's field of view."""

    def __init__(self, items: Sequence[Item], encoder: Encoder, spec: TrainSpec) -> None:
        self.spec, self.rules = spec, spec.rules
        self.tiles, self.slides = list[Item](), list[Item]()
        for item in items:
            if item.label is None and not self.is_outlined(item):
                raise DataError(
                    f"{item.path} has no label. Put each class in its own sub-folder, or fill in "
                    f"the table's 'label'{'' if spec.slide_labels else ' or annotations'} column."
                )
            is_tile = not self.is_outlined(item) and item.is_tile()
            (self.tiles if is_tile else self.slides).append(item)
        side, mpp = encoder.shape.detail, encoder.shape.microns / encoder.shape.detail
        if self.tiles:
            side, mpp = typical_tile(self.tiles)
            side = round(side * mpp / (spec.patch_mpp or mpp))
        self.encoder = encoder.with_field(spec.patch_size or side, spec.patch_mpp or mpp)
        self._spellings: dict[str, str] = {}

    def is_outlined(self, item: Item) -> bool:
        return bool(item.annotations) and not self.rules.slide_labels

    def patches(self) -> Work[Examples]:
        """Labelled patches. Slides share the budget of each class."""
        found = Examples()
        if self.tiles:
            tiles = yield from self._cut(found)
            tiles = found.tiles = tiles.subset(first_of_each(tiles.labels, PATCHES_PER_CLASS))
            for start in range(0, len(tiles), _TILES_PER_STEP):
                yield Progress("Encoding tiles", start, len(tiles), {})
                part = tiles.subset(slice(start, start + _TILES_PER_STEP))
                found.parts.append(cached_features(self._predictor(), part))
            found.labels += map(self._spelled, tiles.labels.tolist())
            found.patients += [self.tiles[index].patient_key(True) for index in tiles.items]
            found.pictures += [partial(_tile, tiles, row) for row in range(len(tiles))]
        limit = max(_MIN_PER_SLIDE, PATCHES_PER_CLASS // max(1, len(self.slides)))
        for item, stage in self._slides():
            features = self._open(item)
            labels = self._labels(item, features)
            rows = first_of_each(labels, limit)
            rows = rows[labels[rows] != ""]
            yield from _staged(stage, features.encode(rows=rows))
            chunk = features.take(rows)
            found.parts.append(chunk.features[is_scored := chunk.status == Status.SCORED])
            found.labels += map(self._spelled, labels[rows][is_scored].tolist())
            found.patients += [item.patient_key(False)] * int(is_scored.sum())
            boxes = (features.grid.box(*cell) for cell in chunk.cells[is_scored])
            found.pictures += [partial(self._picture, item, box) for box in boxes]
            found.traits.append(features.traits)
        return found

    def bags(self, spool: Spool) -> Work[Examples]:
        """Whole slides. Tiles that name the same slide are one, and wait in the `spool`."""
        found = Examples()
        if self.tiles:
            by_slide = self._tiles_by_slide()
            tiles = yield from self._cut(found)
            for done, members in enumerate(by_slide):
                yield Progress("Encoding tiles", done, len(by_slide), {})
                part = tiles.subset(np.isin(tiles.items, members))
                read = partial(
                    spool.__getitem__, spool.append(cached_features(self._predictor(), part))
                )
                found.bags.append(self._bag(self.tiles[members[0]], True, read))
        for item, stage in self._slides():
            if folder := self.spec.features:
                yield Progress(stage, 0, 0, {})
                found.traits.append(
                    self._checked(path := folder / f"{slide_stem(item.path)}.h5", item)
                )
                found.bags.append(self._bag(item, False, partial(_in_file, path)))
                continue
            yield from _staged(stage, (features := self._open(item)).encode())
            if not len(features):
                raise NoTissueError(f"{item.path} has no usable patch. Take it out of the data.")
            found.traits.append(features.traits)
            found.bags.append(self._bag(item, False, partial(self._in_store, item)))
        return found

    def _tiles_by_slide(self) -> list[list[int]]:
        members = defaultdict[Hashable, list[int]](list)
        for index, item in enumerate(self.tiles):
            if (key := item.slide_key(True)) is None or self.spec.features:
                cure = (
                    f"leave out {option('features')}"
                    if key
                    else "give a table with a 'slide' column"
                )
                raise DataError(f"{item.path} is a tile. To learn from slides' labels, {cure}.")
            members[key].append(index)
            if self._class_of(item) != self._class_of(self.tiles[members[key][0]]):
                raise DataError(
                    f"The tiles of the slide {key} have different labels. With "
                    f"{option('slide_labels')}, each must have the label of its slide."
                )
        return list(members.values())

    def _bag(self, item: Item, is_tile: bool, read: Callable[[], Features]) -> Bag:
        return Bag(self._class_of(item), item.patient_key(is_tile), read)

    def _class_of(self, item: Item) -> str:
        return self._spelled(self.rules.class_of(item.label or ""))

    def _spelled(self, label: str) -> str:
        return self._spellings.setdefault(name_key(label), label)

    def _cut(self, found: Examples) -> Work[PatchSet]:
        cluster = Cluster(self.spec.scheduler)
        tiles = yield from cut_patches(self.tiles, self.encoder.shape, self.rules, 1, cluster)
        for slide in evenly(np.unique(tiles.slides), MAX_REFERENCES):
            some = tiles.subset(tiles.slides == slide).sample(PATCHES // 2)
            found.traits.append(Traits.of(some.all(), None))
        return tiles

    def _slides(self) -> Iterator[tuple[Item, str]]:
        for number, item in enumerate(self.slides, 1):
            yield item, f"Encoding slide {number} of {len(self.slides)}"

    def _predictor(self) -> Predictor:
        return Predictor.of_features(self.encoder, self.spec.device)

    def _open(self, item: Item) -> SlideFeatures:
        encoding = Encoding(quality=self.spec.quality, device=self.spec.device)
        return SlideFeatures.open(item.open(), self.encoder, encoding)

    def _picture(self, item: Item, box: Box) -> RGB:
        return box_picture(item.open(), box, self.encoder.shape.detail)

    def _in_store(self, item: Item) -> Features:
        return self._open(item).usable().features

    def _labels(self, item: Item, features: SlideFeatures) -> NDArray[np.str_]:
        """Of each cell of the store. It is empty for a cell of no class."""
        cells = features.store.cells
        if not (item.annotations and self.is_outlined(item)):
            return np.full(len(cells), self._class_of(item))
        areas = read_annotations(item.annotations, features.slide)
        return np.array(
            [x or "" for x in label_cells(features.grid, cells, areas, self.rules)], str
        )

    def _checked(self, path: Path, item: Item) -> Traits:
        if not path.is_file():
            raise DataError(f"{path} does not exist, so {item.path} has no features there.")
        file, slide, shape = read_features(path), item.open(), self.encoder.shape
        file.require_of(slide, self._predictor())
        corners = np.array(evenly(file.coords, PATCHES // 4))
        side = round(shape.microns / slide.require_mpp())
        return Traits.of(read_patches(slide, corners, side, shape.detail, shape.size).usable, None)


def _tile(tiles: PatchSet, row: int) -> RGB:
    return np.asarray(tiles.read([row])[0])


def _in_file(path: Path) -> Features:
    return read_features(path).features


def _staged(stage: str, steps: Iterator[Progress[object]]) -> Iterator[Progress[Losses]]:
    return (Progress(stage, step.done, step.total, {}) for step in steps)
