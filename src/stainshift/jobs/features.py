"""Encoding every slide of a cohort, into the store and into HDF5 files."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from os import PathLike
from pathlib import Path

import numpy as np

from stainshift.core.errors import DataError, NoTissueError
from stainshift.core.identity import digest_of
from stainshift.core.output import atomic_output
from stainshift.core.progress import Progress, finish
from stainshift.core.receipts import Name
from stainshift.data.items import Item
from stainshift.data.loading import Data, input_paths
from stainshift.heatmaps.heatmap import Heatmap
from stainshift.inference.features import encoder_of, encoding_of
from stainshift.inference.hdf5 import import_features, read_features, write_features
from stainshift.inference.slide_features import Encoding, SlideFeatures
from stainshift.jobs.cohort_job import Job
from stainshift.jobs.cohort_run import CohortRun
from stainshift.jobs.ledger import Ledger
from stainshift.jobs.spec import FeaturesSpec
from stainshift.jobs.summary import DONE, INCOMPLETE, Row, new_row
from stainshift.models.encoder import Encoder
from stainshift.models.encoders import EncoderLike
from stainshift.models.normalisation import describe
from stainshift.parallel.devices import gpu_count, own_device
from stainshift.parallel.threads import process_cores
from stainshift.parallel.workers import Steps, Workers
from stainshift.slides.quality import Status
from stainshift.slides.slide import slide_stem


@dataclass(frozen=True)
class FeatureTasks:
    """The steps of one slide, as a worker takes them."""

    encoder: Encoder
    encoding: Encoding
    imported: Path | None

    def begin(self, item: Item) -> tuple[list[int], Row]:
        """The chunks that are still to be encoded."""
        features, facts = self._open(item), Row()
        if self.imported:
            if not (path := self.imported / f"{slide_stem(item.path)}.h5").is_file():
                raise DataError(f"{path} does not exist, so there is nothing to import.")
            facts["imported_patches"] = import_features(read_features(path), features)
        return features.store.missing(), facts

    def encode(self, job: tuple[Item, int]) -> None:
        self._open(job[0]).chunk(job[1])

    def export(self, item: Item, path: Path) -> tuple[bool, Row]:
        """Whether too much of the slide is damaged, and its counts."""
        features = self._open(item)
        store = features.store
        coverage = Heatmap.pending(
            features.grid, [""], store.quality, features.slide.bounds, False, {}
        )
        for index in store.chunks:
            coverage.fill(
                store.cells_of(index), features.status(index), np.zeros((1, 1), np.float32)
            )
        if not (count := coverage.count(Status.SCORED)):
            raise NoTissueError(f"{item.path} has no usable patch.")
        with atomic_output(path, overwrite=True) as draft:
            write_features(draft, features)
        licence = self.encoder.origin.licence if self.encoder.origin else None
        counts: Row = {"patches": count, "damaged_patches": coverage.count(Status.DAMAGED)}
        return coverage.is_incomplete, counts | {"encoder": self.encoder.name, "licence": licence}

    @cached_property
    def _open(self) -> Callable[[Item], SlideFeatures]:
        encoding = replace(self.encoding, device=own_device(self.encoding.device))
        return lru_cache(process_cores() + 1)(
            lambda item: SlideFeatures.open(item.open(), self.encoder, encoding)
        )


class _FeatureRun(CohortRun):
    stage = "Encoding"

    def make(self, workers: Workers, job: Job) -> Steps[list[Row]]:
        (item,) = job.items
        missing, facts = yield from workers.run(FeatureTasks.begin, item)
        yield from workers.gather(FeatureTasks.encode, ((item, index) for index in missing))
        if not self.ledger.is_free(job):
            self.ledger.rename(job, _name)
        self.ledger.claim(job.items, job.rows)
        is_incomplete, counts = yield from workers.run(FeatureTasks.export, item, job.outputs[0])
        row = new_row(item, job.stems[0], DONE)
        if is_incomplete:
            cause = "Incomplete: much of it is damaged in the file. Copy or scan the slide again."
            row = new_row(item, job.stems[0], INCOMPLETE, cause)
        return [row | counts | facts]


def iter_cohort_features(spec: FeaturesSpec) -> Iterator[Progress[list[Row]]]:
    """The last result is the slides' rows of `slides.csv`. A bad slide does not stop the others."""
    items, encoding = spec.load(spec.data), encoding_of(spec)
    yield Progress("Loading the encoder", 0, 0, [])
    encoder = encoder_of(spec.encoder, spec)
    settings = encoding.stride, describe(encoding.normalise), encoding.quality, encoding.precision
    digest = digest_of("features", encoder.digest, settings)
    ledger = Ledger(spec.out.absolute(), digest, spec.overwrite)
    ledger.require_table_apart(input_paths(spec.data, items))
    jobs = ledger.plan([[item] for item in items], _name)
    tasks = FeatureTasks(encoder, encoding, spec.imported and spec.imported.absolute())
    yield from _FeatureRun(ledger).of(jobs, tasks, spec.cluster, gpu_count(encoding.device))


def features_cohort(
    data: Data, encoder: EncoderLike, out: str | PathLike[str], **options: object
) -> list[Row]:
    """Write `out/STEM.h5` for each slide. The options are the fields of `FeaturesSpec`."""
    spec = FeaturesSpec.of(data=data, encoder=encoder, out=out, **options)
    return finish(iter_cohort_features(spec))


def _name(item: Item) -> Name:
    return Name(slide_stem(item.path), ".h5")
