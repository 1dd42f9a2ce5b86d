"""Heatmaps for every slide of a cohort."""

import hashlib
import pickle
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict, Unpack
from uuid import uuid4

from stainshift.core.errors import require_choice
from stainshift.core.fingerprints import content_digest, fingerprint
from stainshift.core.identity import digest_of
from stainshift.core.output import is_in_use
from stainshift.core.progress import Progress, finish
from stainshift.core.receipts import Name
from stainshift.data.items import Item
from stainshift.data.loading import Data, input_paths, load_data
from stainshift.data.masks import SUFFIXES as MASK_SUFFIXES
from stainshift.heatmaps.exports import export_paths, recognised
from stainshift.heatmaps.scan import ScanSettings, filling
from stainshift.jobs.cohort_job import Job
from stainshift.jobs.cohort_run import CohortRun
from stainshift.jobs.heatmap_tasks import Beginning, HeatmapTasks
from stainshift.jobs.ledger import Ledger
from stainshift.jobs.summary import DONE, INCOMPLETE, Row, new_row
from stainshift.models.classifier import Classifier, ClassifierLike, load_classifier
from stainshift.models.normalisation import Normalise, describe, resolved
from stainshift.parallel.devices import gpu_count
from stainshift.parallel.workers import Cluster, Steps, Workers
from stainshift.slides.quality import QualityControl
from stainshift.slides.slide import slide_stem
from stainshift.stains.restainer import Restainer

if TYPE_CHECKING:
    from shapely import Geometry


class _ScanOptions(TypedDict, total=False):
    area: "Geometry | None"
    stride: float
    precision: str
    device: str
    normalise: Normalise
    measures_shift: bool


class _HeatmapLedger(Ledger):
    masks: Mapping[str, Path] = {}  # a folder's files, by their names in lower case

    def settings_of(self, items: Sequence[Item]) -> str:
        """Adding one slide's mask to the folder leaves the others finished."""
        names = (f"{slide_stem(items[0].path)}{end}" for end in MASK_SUFFIXES)
        own = [content_digest(path) for name in names if (path := self.masks.get(name.casefold()))]
        return digest_of(super().settings_of(items), own)

    def files(self, name: str) -> list[Path]:
        return export_paths(self.folder, name)

    def unsigned_results(self, item: Item, name: str, is_writing: bool) -> Collection[Path]:
        return recognised(self.files(name), item.path.name, fingerprint([item.path]))

    def is_final(self, row: Row) -> bool:
        """0.1.0 called a slide done however little of it could be read."""
        return super().is_final(row) and ("usable_mm2" in row or not row.get("damaged_patches"))


class _HeatmapRun(CohortRun):
    stage = "Scoring"

    def __init__(self, ledger: Ledger, precision: str) -> None:
        super().__init__(ledger)
        self._precision, self._is_deciding = precision, False

    def reused(self, rows: list[Row]) -> None:
        self._precision = str(rows[0]["precision"])

    def make(self, workers: Workers, job: Job) -> Steps[list[Row]]:
        (item,) = job.items
        prepared, heatmap, cells, thumbnail = yield from self._begin(workers, item)
        parts = yield from workers.gather(HeatmapTasks.score, ((prepared, each) for each in cells))
        finish(filling(item.path, heatmap, parts))
        if not self.ledger.is_free(job) or any(map(is_in_use, job.outputs)):
            self.ledger.rename(job, _name)
        self.ledger.claim(job.items, job.rows)
        yield from workers.run(HeatmapTasks.export, heatmap, job.outputs, thumbnail)
        row = new_row(item, job.stems[0], DONE)
        if heatmap.is_incomplete:
            cause = next(each for each in heatmap.remarks() if each.startswith("Incomplete"))
            row = new_row(item, job.stems[0], INCOMPLETE, cause)
        return [row | heatmap.measures()]

    def _begin(self, workers: Workers, item: Item) -> Steps[Beginning]:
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
    force_mpp: bool = False,
    encoding: str | None = None,
    quality: bool = True,
    mask: Path | None = None,
    shown_class: str | None = None,
    cluster: Cluster | None = None,
    overwrite: bool = False,
) -> Iterator[Progress[list[Row]]]:
    """The last result is the slides' rows of `slides.csv`. A bad slide does not stop the others."""
    items, mask = load_data(data, mpp, encoding, force_mpp), mask and mask.absolute()
    if shown_class:
        require_choice("class", shown_class, model.classes)
    checks = replace(settings.quality, enabled=quality and settings.quality.enabled)
    settings = replace(settings, normalise=resolved(settings.normalise, model), quality=checks)
    digest, earlier = _digests(model, settings, mask, shown_class)
    ledger = _HeatmapLedger(out.absolute(), digest, overwrite, earlier)
    ledger.masks = {path.name.casefold(): path for path in mask.glob("*")} if mask else {}
    ledger.require_table_apart(input_paths(data, items))
    jobs = ledger.plan([[item] for item in items], _name)
    tasks, run = (
        HeatmapTasks(model, settings, mask, shown_class),
        _HeatmapRun(ledger, settings.precision),
    )
    yield from run.of(jobs, tasks, cluster, gpu_count(settings.device))


def heatmap_cohort(
    data: Data,
    model: ClassifierLike,
    out: str | PathLike[str],
    *,
    mpp: float | None = None,
    force_mpp: bool = False,
    quality: bool | QualityControl = True,
    mask: str | PathLike[str] | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    **settings: Unpack[_ScanOptions],
) -> list[Row]:
    """Export a heatmap for each slide of `data`, and return their rows of `slides.csv`."""
    checks = quality if isinstance(quality, QualityControl) else QualityControl(quality)
    work = iter_cohort_heatmaps(
        *(data, load_classifier(model), Path(out), ScanSettings(**settings, quality=checks)),
        mpp=mpp,
        force_mpp=force_mpp,
        mask=Path(mask) if mask else None,
        cluster=Cluster(scheduler, workers),
        overwrite=overwrite,
    )
    return finish(work)


def _name(item: Item) -> Name:
    return Name(slide_stem(item.path))


def _digests(
    model: Classifier, settings: ScanSettings, mask: Path | None, shown_class: str | None
) -> tuple[str, str | None]:
    """Of the settings, and of what they were in 0.1.0, which had no choice of quality control."""
    normalise, quality = resolved(settings.normalise, model), settings.quality
    # A restainer of the caller's own cannot be recognised again.
    stains = uuid4().hex if isinstance(normalise, Restainer) else describe(normalise)
    config, area = model.config.model_dump(mode="json"), settings.area and settings.area.wkt
    if (context := config["stainshift"]) and not context["encoder"]:
        del context["encoder"]  # 0.1.0 had no such field.
    scan = settings.stride, settings.precision, settings.measures_shift, area, stains
    earlier = digest_of("heatmap", model.digest, config, scan, shown_class)
    files = [path for path in (mask, quality.mask) if isinstance(path, str | PathLike)]
    masks = [content_digest(path) if path.is_file() else "folder" for path in map(Path, files)]
    if not (quality.mask is None or isinstance(quality.mask, str | PathLike)):
        masks.append(hashlib.sha256(pickle.dumps(quality.mask)).hexdigest())
    return digest_of(earlier, quality.enabled, masks), None if masks else earlier
