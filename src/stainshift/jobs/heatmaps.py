"""Heatmaps for every slide of a cohort."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np

from stainshift.core.errors import require_choice
from stainshift.core.identity import digest_of
from stainshift.core.output import require_not_input
from stainshift.core.progress import Progress, finish
from stainshift.data.items import Item, distinct, output_stems
from stainshift.data.loading import Data, input_paths, load_data
from stainshift.heatmaps.exports import export_paths, require_exportable
from stainshift.heatmaps.heatmap import DAMAGED, PENDING, SCORED, Heatmap, shift_columns
from stainshift.heatmaps.scan import ScanSettings, filling
from stainshift.jobs.cohort_run import CohortRun, Job
from stainshift.jobs.heatmap_tasks import HeatmapTasks, PreparedSlide
from stainshift.jobs.ledger import DONE, SUMMARY, Ledger, Row, new_row
from stainshift.models.classifier import Classifier, ClassifierLike, load_classifier
from stainshift.models.normalisation import describe, resolved
from stainshift.parallel.devices import gpu_count
from stainshift.parallel.workers import Cluster, Steps, Workers
from stainshift.slides.pixels import RGB
from stainshift.stains.restainer import Restainer


class _HeatmapRun(CohortRun):
    stage = "Scoring"

    def __init__(self, ledger: Ledger, precision: str) -> None:
        super().__init__(ledger)
        self._precision, self._is_deciding = precision, False

    def require_free(self, job: Job, overwrite: bool) -> None:
        require_exportable(job.outputs, overwrite)

    def reused(self, rows: list[Row]) -> None:
        self._precision = rows[0]["precision"]

    def make(self, workers: Workers, job: Job) -> Steps[list[Row]]:
        (item,), (stem,) = job.items, job.stems
        prepared, heatmap, thumbnail = yield from self._begin(workers, item)
        cells, size = np.argwhere(heatmap.status == PENDING), prepared.part_size
        parts = ((prepared, cells[start : start + size]) for start in range(0, len(cells), size))
        finish(filling(item.path, heatmap, (yield from workers.gather(HeatmapTasks.score, parts))))
        self.ledger.claim(job.items, job.rows)
        yield from workers.run(HeatmapTasks.export, heatmap, stem, thumbnail)
        return [new_row(item, stem, DONE) | _findings(heatmap)]

    def _begin(self, workers: Workers, item: Item) -> Steps[tuple[PreparedSlide, Heatmap, RGB]]:
        """The first slide decides the precision, so that all of a run are comparable."""
        while self._is_deciding:
            yield None
        self._is_deciding = self._precision == "auto"
        try:
            found = yield from workers.run(HeatmapTasks.begin, item, self._precision)
        finally:
            self._is_deciding = False
        self._precision = found[0].precision
        return found


def iter_cohort_heatmaps(
    data: Data,
    model: Classifier,
    out: Path,
    settings: ScanSettings,
    *,
    mpp: float | None = None,
    encoding: str | None = None,
    shown_class: str | None = None,
    cluster: Cluster | None = None,
    overwrite: bool = False,
) -> Iterator[Progress[list[Row]]]:
    """The last result is the slides' rows of `slides.csv`. A bad slide does not stop the others."""
    items, out = distinct(load_data(data, mpp, encoding)), out.absolute()
    if shown_class:
        require_choice("class", shown_class, model.classes)
    settings = replace(settings, normalise=resolved(settings.normalise, model))
    require_not_input([out / SUMMARY], inputs := input_paths(data, items))
    ledger = Ledger(out, _identity(model, settings, shown_class), overwrite)
    named = zip(items, _stems(items, ledger), strict=True)
    jobs = [Job([item], [stem], export_paths(out, stem)) for item, stem in named]
    require_not_input([path for job in jobs for path in job.outputs], inputs)
    tasks, run = (
        HeatmapTasks(model, settings, out, shown_class),
        _HeatmapRun(ledger, settings.precision),
    )
    yield from run.of(jobs, tasks, cluster, gpu_count(settings.device))


def heatmap_cohort(
    data: Data,
    model: ClassifierLike,
    out: str | PathLike[str],
    *,
    mpp: float | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> list[Row]:
    """Export a heatmap for each slide of `data`, and return their rows of `slides.csv`."""
    run = data, load_classifier(model), Path(out), ScanSettings(**settings)
    cluster = Cluster(scheduler, workers)
    return finish(iter_cohort_heatmaps(*run, mpp=mpp, cluster=cluster, overwrite=overwrite))


def _identity(model: Classifier, settings: ScanSettings, shown_class: str | None) -> str:
    """A restainer of the caller's own cannot be recognised again."""
    stains: Any = settings.normalise
    stains = uuid4().hex if isinstance(stains, Restainer) else describe(stains)
    config, area = model.config.model_dump(mode="json"), settings.area and settings.area.wkt
    scan = settings.stride, settings.precision, settings.measures_shift, area, stains
    return digest_of("heatmap", model.digest, config, scan, shown_class)


def _stems(items: Sequence[Item], ledger: Ledger) -> list[str]:
    """A slide keeps the name that it has in this folder, and never takes another's."""
    known = ledger.stems()
    new = [item for item in items if item.path.resolve() not in known]
    fresh = output_stems(new, [Path(SUMMARY).stem, *known.values()])
    known |= {item.path.resolve(): stem for item, stem in zip(new, fresh, strict=True)}
    return [known[item.path.resolve()] for item in items]


def _findings(heatmap: Heatmap) -> Row:
    areas = {f"mm2_{name}": round(area, 6) for name, area in heatmap.class_areas().items()}
    return {
        "model": heatmap.provenance["model"]["name"],
        "mpp": heatmap.grid.mpp,
        "precision": heatmap.provenance["precision"],
        "patches": heatmap.count(SCORED),
        "damaged_patches": heatmap.count(DAMAGED),
        **({"vote": heatmap.vote()} if heatmap.votes else {}),
        **areas,
        **shift_columns(heatmap.shift),
    }
