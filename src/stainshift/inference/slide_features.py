"""Encoding a slide once. Every later question is a cheap head on the stored features."""

import shutil
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from stainshift.core.errors import DataError, ModelError, OutputError
from stainshift.core.identity import digest_of, file_state
from stainshift.core.progress import Progress, finish
from stainshift.core.user_folders import feature_store_folder
from stainshift.data.sampling import PatchLocations, usable_cells
from stainshift.inference.domain_distance import Traits, sample_size
from stainshift.inference.pipeline import InMemory, Pipeline
from stainshift.inference.store import CHUNK_ROWS, Chunk, Description, FeatureStore
from stainshift.models.classifier import Predictor
from stainshift.models.encoder import Encoder
from stainshift.models.engine import Features
from stainshift.models.normalisation import Normalisation, describe, fit_plan
from stainshift.slides.geometry import Box
from stainshift.slides.grid import PatchGrid
from stainshift.slides.quality import QualityControl, Status
from stainshift.slides.slide import Slide

if TYPE_CHECKING:
    import dask.array as da

# Changes whenever the same slide and settings would give other patches.
_SAMPLING_VERSION = 1

Focus = Callable[[], Box | None]


@dataclass(frozen=True)
class Encoding:
    """All that decides a slide's features, beside the encoder; and the `device`, which does not.
    The references of `normalise` are already read."""

    stride: float = 1.0
    normalise: Normalisation | None = None
    quality: bool = True
    precision: str = "float32"
    device: str = "auto"


class SlideFeatures:
    """A slide's features, read from the store or else encoded into it. As an array, it is
    (patches, width), for the usable patches whose top left corners are `coords`."""

    def __init__(
        self, slide: Slide, encoder: Encoder, encoding: Encoding, store: FeatureStore
    ) -> None:
        self.slide, self.encoder, self.encoding, self.store = slide, encoder, encoding, store
        self._pipeline: Pipeline | None = None
        self._preparing = threading.Lock()

    @classmethod
    def find(cls, slide: Slide, encoder: Encoder, encoding: Encoding) -> Self | None:
        """What is stored of them, if anything is. An encoder is hashed only for a known slide."""
        with suppress(DataError, ModelError, OutputError):
            if any(feature_store_folder().glob(f"{_slide_key(slide)}-*")):
                return cls(slide, encoder, encoding, FeatureStore(_path(slide, encoder, encoding)))
        return None

    @classmethod
    def open(cls, slide: Slide, encoder: Encoder, encoding: Encoding) -> Self:
        """Finds the usable patches, if they are not stored. It does not encode them yet."""
        if found := cls.find(slide, encoder, encoding):
            return found
        path, control = _path(slide, encoder, encoding), QualityControl(encoding.quality)
        if path.exists() and not cls.find(slide, encoder, encoding):
            shutil.rmtree(path, ignore_errors=True)
        cells = usable_cells(slide, encoder.shape.microns, encoding.stride, control, encoder.name)
        pipeline = _pipeline(slide, encoder, encoding)
        located = PatchLocations(slide, cells.grid, cells.usable, checks_quality=encoding.quality)
        patches = located.sample(sample_size(len(located))).read(encoder.shape).usable
        for restain in pipeline.predictors[0].restainers[:1]:
            patches = restain(patches)
        plain = Predictor.of_features(encoder, encoding.device, encoding.precision)
        sample, traits = np.empty((0, encoder.width), np.float32), Traits.of(patches, slide.mpp)
        if len(patches):
            sample = Pipeline([plain], True).score_all(InMemory(patches[::2])).features[0]
        about = Description(
            encoder=encoder.name,
            width=encoder.width,
            precision=encoding.precision,
            grid=cells.grid,
            count=len(located),
            sampled=len(sample),
            colour=traits.colour,
            sharpness=traits.sharpness,
        )
        features = cls(slide, encoder, encoding, FeatureStore.create(path, about, cells, sample))
        features._pipeline = pipeline
        return features

    def __repr__(self) -> str:
        return f"SlideFeatures({self.slide.name!r}, {self.encoder.name!r})"

    @property
    def grid(self) -> PatchGrid:
        return self.store.about.grid

    @property
    def traits(self) -> Traits:
        return Traits(self.store.about.colour, self.store.about.sharpness, self.slide.mpp)

    @property
    def pipeline(self) -> Pipeline:
        """Stains are fitted, and the network is prepared, only if a chunk is missing."""
        with self._preparing:
            self._pipeline = self._pipeline or _pipeline(self.slide, self.encoder, self.encoding)
        return self._pipeline

    def locations(self, index: int) -> PatchLocations:
        cells = self.store.cells_of(index)
        return PatchLocations(self.slide, self.grid, cells, (), self.encoding.quality)

    def chunk(self, index: int) -> Chunk:
        if found := self.store.read(index):
            return found
        scores = self.pipeline.score(located := self.locations(index))
        self.store.write(index, found := Chunk(located.cells, scores.status, scores.features[0]))
        return found

    def status(self, index: int) -> NDArray[np.uint8]:
        found = self.store.status(index)
        return self.chunk(index).status if found is None else found

    def chunks(self, focus: Focus | None = None) -> Generator[Chunk, None, None]:
        """Those that are stored, and then the others as they are encoded, nearest `focus` first."""
        missing = self.store.missing()
        yield from map(self.chunk, sorted(set(self.store.chunks) - set(missing)))
        yield from self._encoded(missing, focus)

    def encode(
        self, focus: Focus | None = None, rows: NDArray[np.intp] | None = None
    ) -> Iterator[Progress[Self]]:
        """Encode what is missing, of all or of some `rows` of `store.cells`. Stopping loses only
        the chunks under way."""
        wanted = set(self.store.chunks if rows is None else (rows // CHUNK_ROWS).tolist())
        missing, total = [n for n in self.store.missing() if n in wanted], len(wanted)
        yield Progress("Encoding", first := total - len(missing), total, self)
        with closing(self._encoded(missing, focus)) as chunks:
            for done, _ in enumerate(chunks, first + 1):
                yield Progress("Encoding", done, total, self)

    def _encoded(self, missing: list[int], focus: Focus | None) -> Generator[Chunk, None, None]:
        if missing:
            yield from self.pipeline.map(self.chunk, self._nearest_first(missing, focus))

    def _nearest_first(self, indices: list[int], focus: Focus | None) -> Iterable[int]:
        waiting, last = indices[::-1], None
        while waiting:
            if focus and (box := focus()) and box != last:
                middle, last = (box.x + box.width / 2, box.y + box.height / 2), box
                cells = (self.store.cells_of(index) for index in waiting)
                gaps = [np.abs(self.grid.centres(each) - middle).max(1).min() for each in cells]
                waiting = [waiting[place] for place in np.argsort(gaps)[::-1]]
            yield waiting.pop()

    def take(self, rows: NDArray[np.intp]) -> Chunk:
        """Some rows of `store.cells`. Only their chunks are read, or encoded."""
        status, indices = np.empty(len(rows), np.uint8), rows // CHUNK_ROWS
        features = np.empty((len(rows), self.encoder.width), np.float32)
        for index in np.unique(indices).tolist():
            chunk, within = self.chunk(index), rows[is_here := indices == index] % CHUNK_ROWS
            status[is_here], features[is_here] = chunk.status[within], chunk.features[within]
        return Chunk(self.store.cells[rows], status, features)

    def usable(self) -> Chunk:
        """All the patches that have features, in memory and in the store's order."""
        finish(self.encode())
        cells = np.empty_like(self.store.cells)
        features, filled = np.empty((len(cells), self.encoder.width), np.float32), 0
        for chunk in map(self.chunk, self.store.chunks):
            is_scored = chunk.status == Status.SCORED
            rows = slice(filled, filled := filled + int(is_scored.sum()))
            cells[rows], features[rows] = chunk.cells[is_scored], chunk.features[is_scored]
        return Chunk(cells[:filled], np.full(filled, Status.SCORED, np.uint8), features[:filled])

    @property
    def coords(self) -> NDArray[np.intp]:
        """x and y, in level-0 pixels."""
        status = np.concatenate([np.empty(0), *map(self.status, self.store.chunks)])
        return self.grid.corners(self.store.cells[status == Status.SCORED])

    def __len__(self) -> int:
        return len(self.coords)

    def __bool__(self) -> bool:
        """Without this, asking whether there are features would encode the slide to count them."""
        return True

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Features:
        return np.asarray(self.usable().features, dtype)

    def to_dask(self) -> "da.Array":
        """Lazily, with a row for each of `store.cells`. It is NaN for a blurred or damaged one."""
        import dask.array as da

        return da.from_zarr(self.store.path / "features")


def _pipeline(slide: Slide, encoder: Encoder, encoding: Encoding) -> Pipeline:
    restainers = fit_plan(encoding.normalise, slide)
    predictor = Predictor.of_features(encoder, encoding.device, encoding.precision, restainers)
    return Pipeline([predictor], keeps_features=True)


def _slide_key(slide: Slide) -> str:
    return digest_of(file_state(slide.path))[:16]


def _path(slide: Slide, encoder: Encoder, encoding: Encoding) -> Path:
    if encoder.digest is None:
        raise ModelError(f"{encoder.name} hides its layers, so it has no features to keep.")
    settings = encoding.stride, describe(encoding.normalise), encoding.quality, encoding.precision
    key = digest_of(_SAMPLING_VERSION, slide.mpp, encoder.digest, settings)[:24]
    return feature_store_folder() / f"{_slide_key(slide)}-{key}.zarr"
