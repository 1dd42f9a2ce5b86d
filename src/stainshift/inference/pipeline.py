"""The one way from patches to probabilities: read, restain, encode, and apply the heads."""

from collections.abc import Callable, Generator, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from stainshift.core.errors import SlideError
from stainshift.models.classifier import Predictor
from stainshift.models.engine import Features
from stainshift.models.head import Probabilities
from stainshift.parallel.devices import release_memory
from stainshift.parallel.threads import core_count, map_ahead, take_cores, torch_threads_kept
from stainshift.slides.patches import Patches, PatchShape
from stainshift.slides.pixels import RGB
from stainshift.slides.quality import Status

Job = TypeVar("Job")
Result = TypeVar("Result")
# Each holds a batch's activations. Further cores work inside each one's operations.
_MAX_CPU_THREADS = 16


class PatchSource(Protocol):
    """Patches on a slide, in tiles, in the cache or in memory."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice, /) -> Self: ...

    def read(self, shape: PatchShape, /) -> Patches: ...


@dataclass(frozen=True, eq=False)
class InMemory:
    """(N, H, W, 3) patches that are already at the model's scale."""

    rgb: RGB

    def __len__(self) -> int:
        return len(self.rgb)

    def __getitem__(self, rows: slice) -> "InMemory":
        return InMemory(self.rgb[rows])

    def read(self, shape: PatchShape) -> Patches:
        return Patches.of(self.rgb)


class Scores(NamedTuple):
    """A row for every patch, which is NaN unless its `status` is SCORED. The lists have an array
    for each predictor."""

    status: NDArray[np.uint8]
    probabilities: list[Probabilities]
    features: list[Features]

    @classmethod
    def joined(cls, parts: Iterable["Scores"]) -> "Scores":
        status, *rest = zip(*parts, strict=True)
        probabilities, features = (list(map(np.concatenate, zip(*x, strict=True))) for x in rest)
        return cls(np.concatenate(status), probabilities, features)


class Pipeline:
    """Each patch is read once for all the predictors, and encoded once for all that share an
    encoder and restainers."""

    def __init__(self, predictors: Sequence[Predictor], keeps_features: bool = False) -> None:
        self.predictors, self._keeps_features = predictors, keeps_features
        self.device = predictors[0].engine.device
        self.batch_size = min(each.engine.batch_size for each in predictors)
        self._shapes = list(dict.fromkeys(each.encoder.shape for each in predictors))
        are_several = len({each.encoder for each in predictors}) > 1
        self._passes = [_pass_of(each, are_several) for each in predictors]

    def score(self, source: PatchSource) -> Scores:
        """On this thread. `source` holds at least one patch."""
        return Scores.joined(map(self._score_batch, split(source, self.batch_size)))

    def score_all(self, source: PatchSource) -> Scores:
        """On all cores."""
        return Scores.joined(self.map(self._score_batch, split(source, self.batch_size)))

    def map(
        self, work: Callable[[Job], Result], jobs: Iterable[Job]
    ) -> Generator[Result, None, None]:
        """Run jobs that read and score side by side. On a CPU, one network for each core is faster
        than one over all cores. On a GPU, every core reads ahead while one batch is computed."""
        cores = core_count()
        threads = min(cores, _MAX_CPU_THREADS) if self.device.type == "cpu" else cores + 1
        take_share = partial(take_cores, max(1, cores // threads))
        try:
            with torch_threads_kept():
                yield from map_ahead(work, jobs, threads, take_share)
        finally:
            release_memory(self.device)

    def _score_batch(self, batch: PatchSource) -> Scores:
        read = {shape: batch.read(shape) for shape in self._shapes}
        status = np.max([patches.status for patches in read.values()], axis=0)
        is_usable = status == Status.PENDING
        rows = slice(None) if is_usable.all() else is_usable
        encoded: dict[Hashable, Features] = {}
        scores = Scores(np.where(is_usable, np.uint8(Status.SCORED), status), [], [])
        for predictor, key in zip(self.predictors, self._passes, strict=True):
            if key not in encoded:
                encoded[key] = np.full((len(status), predictor.encoder.width), np.nan, np.float32)
                encoded[key][rows] = predictor.features(read[predictor.encoder.shape].rgb[rows])
            scores.probabilities.append(predictor.head(encoded[key]))
            if not np.isfinite(scores.probabilities[-1][rows]).all():
                raise SlideError(f"The model {predictor.encoder.name} gives NaN for a patch.")
            if self._keeps_features:
                scores.features.append(encoded[key])
        return scores


Source = TypeVar("Source", bound=PatchSource)


def split(source: Source, size: int) -> Iterable[Source]:
    return (source[start : start + size] for start in range(0, len(source), size))


def _pass_of(predictor: Predictor, compares_weights: bool) -> Hashable:
    encoder = (compares_weights and predictor.encoder.digest) or predictor.encoder
    return encoder, predictor.engine.precision, tuple(map(id, predictor.restainers))
