"""Heatmaps for every slide of a cohort."""

import hashlib
import pickle
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from uuid import uuid4

from stainshift.core.errors import require_choice
from stainshift.core.fingerprints import content_digest, fingerprint
from stainshift.core.identity import digest_of
from stainshift.core.output import is_in_use, require_not_input
from stainshift.core.progress import Progress, finish
from stainshift.core.receipts import Name
from stainshift.data.items import Item, distinct
from stainshift.data.loading import Data, input_paths
from stainshift.data.masks import SUFFIXES as MASK_SUFFIXES
from stainshift.heatmaps.exports import export_paths, recognised
from stainshift.heatmaps.layers import LAYERS
from stainshift.heatmaps.scan import ScanSettings, filling
from stainshift.jobs.cohort_job import Job
from stainshift.jobs.cohort_run import CohortRun
from stainshift.jobs.heatmap_tasks import Beginning, HeatmapTasks
from stainshift.jobs.ledger import Ledger
from stainshift.jobs.spec import HeatmapSpec
from stainshift.jobs.summary import DONE, INCOMPLETE, Row, new_row
from stainshift.models.classifier import Classifier, ClassifierLike, load_classifier
from stainshift.models.normalisation import Normalisation, describe, resolved
from stainshift.parallel.devices import gpu_count
from stainshift.parallel.workers import Steps, Workers
from stainshift.slides.slide import slide_stem
from stainshift.stains.names import TEXTBOOK_MACENKO
from stainshift.stains.restainer import Restainer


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


def iter_cohort_heatmaps(spec: HeatmapSpec) -> Iterator[Progress[list[Row]]]:
    """The last result is the slides' rows of `slides.csv`. A bad slide does not stop the others."""
    items, model = distinct(spec.load(spec.data)), load_classifier(spec.model, spec.trust)
    if shown_class := spec.shown_class:
        require_choice("class", shown_class, [*model.classes, *LAYERS])
    mask = spec.mask.absolute() if isinstance(spec.mask, Path) else None
    settings = replace(ScanSettings.of(spec), normalise=resolved(spec.normalisation, model))
    if isinstance(plan := settings.normalise, Normalisation) and plan.method == "macenko":
        # A folder that 0.1.0 began is finished with its Macenko, so that all its slides match.
        textbook = replace(settings, normalise=replace(plan, method=TEXTBOOK_MACENKO))
        if _ledger(spec, model, textbook).has_earlier_results():
            settings = textbook
    ledger = _ledger(spec, model, settings)
    ledger.masks = {path.name.casefold(): path for path in mask.glob("*")} if mask else {}
    ledger.require_table_apart(inputs := input_paths(spec.data, items))
    jobs = ledger.plan([[item] for item in items], _name)
    require_not_input([path for job in jobs for path in job.outputs], inputs)
    tasks, run = (
        HeatmapTasks(model, settings, mask, shown_class),
        _HeatmapRun(ledger, settings.precision),
    )
    yield from run.of(jobs, tasks, spec.cluster, gpu_count(settings.device))


def heatmap_cohort(
    data: Data, model: ClassifierLike, out: str | PathLike[str], **options: object
) -> list[Row]:
    """Export a heatmap for each slide of `data`, and return their rows of `slides.csv`.
    The options are the fields of `HeatmapSpec`."""
    return finish(iter_cohort_heatmaps(HeatmapSpec.of(data=data, model=model, out=out, **options)))


def _name(item: Item) -> Name:
    return Name(slide_stem(item.path))


def _ledger(spec: HeatmapSpec, model: Classifier, settings: ScanSettings) -> _HeatmapLedger:
    digest, earlier = _digests(model, settings, spec.shown_class)
    return _HeatmapLedger(spec.out.absolute(), digest, spec.overwrite, earlier)


def _digests(
    model: Classifier, settings: ScanSettings, shown_class: str | None
) -> tuple[str, str | None]:
    """Of the settings, and of what they were in 0.1.0, which had no choice of quality control."""
    normalise, quality = resolved(settings.normalise, model), settings.quality
    # A restainer of the caller's own cannot be recognised again.
    stains = uuid4().hex if isinstance(normalise, Restainer) else describe(normalise)
    if isinstance(stains, dict) and stains["method"] == TEXTBOOK_MACENKO:
        stains["method"] = "macenko"  # Its name in 0.1.0. Today's Macenko has tones besides.
    config, area = model.config.as_digested(), settings.area and settings.area.wkt
    scan = settings.stride, settings.precision, settings.measures_shift, area, stains
    earlier = digest_of("heatmap", model.digest, config, scan, shown_class)
    if quality.mask is None:
        return digest_of(earlier, quality.enabled, []), earlier
    if isinstance(quality.mask, Path):
        mask = content_digest(quality.mask) if quality.mask.is_file() else "folder"
    else:
        mask = hashlib.sha256(pickle.dumps(quality.mask)).hexdigest()
    return digest_of(earlier, quality.enabled, [mask]), None
