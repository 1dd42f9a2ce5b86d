"""Restaining a slide, an image, or a cohort of either, to files."""

import itertools
import os
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from functools import partial
from os import PathLike
from pathlib import Path

from stainshift.core.errors import OptionError, StainError, StainShiftError
from stainshift.core.identity import digest_of
from stainshift.core.output import require_not_input
from stainshift.core.progress import Progress, finish
from stainshift.core.receipts import Name
from stainshift.data.groups import fitted_together
from stainshift.data.items import Item, distinct
from stainshift.data.loading import Data, input_paths
from stainshift.jobs.cohort_run import CohortRun
from stainshift.jobs.ledger import Job, Ledger, NoLedger
from stainshift.jobs.restain_tasks import RestainTasks
from stainshift.jobs.spec import RestainSpec
from stainshift.jobs.summary import DONE, FAILED, INCOMPLETE, Row, errors_of, new_row
from stainshift.models.references import reference_paths
from stainshift.parallel.workers import Cluster, Steps, Workers
from stainshift.slides.formats import PICTURE_SUFFIXES, SUFFIXES
from stainshift.slides.geometry import Box
from stainshift.slides.restain_record import Damage
from stainshift.slides.slide import slide_stem
from stainshift.slides.write import PYRAMID_SUFFIXES, Block, BlockWork, Spread
from stainshift.stains.restainer import Restainer

_REVISION = 2  # of how results are written
_BLOCKS_PER_TASK = 16


class _RestainRun(CohortRun):
    stage = "Restaining"

    def __init__(self, ledger: Ledger, tasks: RestainTasks, is_alone: bool) -> None:
        super().__init__(ledger)
        self._tasks, self._is_alone = tasks, is_alone

    def make(self, workers: Workers, job: Job) -> Steps[list[Row]]:
        """A worker takes a whole slide, unless there are more workers than slides."""
        self.ledger.claim(job.items, job.rows)
        is_spread = (
            len(job.items) == 1 and workers.have_spare_processes and self._tasks.is_pointwise()
        )
        if is_spread or self._is_alone:
            spread = partial(_spread, workers) if is_spread else None
            with closing(self._tasks.steps(job.items, job.outputs, spread)) as steps:
                for step in steps:
                    yield step.done / step.total
            outcomes = step.result
        else:
            outcomes = yield from workers.run(RestainTasks.write, job.items, job.outputs)
        return [
            _row(item, stem, outcome) | {"fitted_with": len(job.items)}
            for item, stem, outcome in zip(job.items, job.stems, outcomes, strict=True)
        ]


def _row(item: Item, stem: str, outcome: Damage | StainShiftError) -> Row:
    if isinstance(outcome, StainShiftError):
        return new_row(item, stem, FAILED, outcome)
    row = new_row(item, stem, DONE)
    if outcome.is_incomplete:
        cause = (
            f"{outcome.share:.0%} of it could not be read, and is a gap in {stem}. "
            "Copy or scan it again."
        )
        row = new_row(item, stem, INCOMPLETE, cause)
    return row | {"damaged_share": round(outcome.share, 6)}


def _spread(workers: Workers, item: Item, restainer: Restainer) -> Spread:
    def blocks(work: BlockWork, boxes: Iterator[Box]) -> Generator[Block, None, None]:
        runs = iter(lambda: list(itertools.islice(boxes, _BLOCKS_PER_TASK)), [])
        for some in workers.map(RestainTasks.blocks, ((item, restainer, work, r) for r in runs)):
            yield from some

    return blocks


def iter_restain(spec: RestainSpec) -> Iterator[Progress[list[Row]]]:
    """The last result has a row for each image, whose `stem` is its new file.
    A file that cannot be read or fitted does not stop the others."""
    items, fit, cluster = distinct(spec.load(spec.data)), spec.fitter(), spec.cluster
    out, tasks = spec.out.absolute(), RestainTasks(fit, spec.jpeg_quality)
    if _is_one_file(out):
        ledger: Ledger = NoLedger(out.parent, spec.overwrite)
    else:
        # A folder that 0.1.0 began is finished in its colours, so that all its slides match.
        earlier = RestainTasks(fit.as_first_released(), spec.jpeg_quality)
        if out.exists() and _ledger(out, earlier, spec).has_earlier_results():
            tasks = earlier
        ledger = _ledger(out, tasks, spec)
    ledger.require_table_apart(input_paths(spec.data, items))
    # Earlier results in this folder are not input, even those that carry no record.
    made = ledger.results()
    items = [item for item in items if item.path.resolve() not in made] or items
    names = dict(zip(items, _names(items, out, spec), strict=True))
    jobs = ledger.plan(fitted_together(items, spec.fit_per), names.__getitem__)
    inputs = [*input_paths(spec.data, items), *reference_paths(spec.reference)]
    require_not_input([path for job in jobs for path in job.outputs], inputs)
    is_alone = len(jobs) == 1 and cluster == Cluster()
    yield from _RestainRun(ledger, tasks, is_alone).of(
        jobs, tasks, cluster, min(fit.gpu_count(), len(jobs))
    )


def restain(
    data: Data, out: str | PathLike[str], method: str = "macenko", **options: object
) -> list[Path]:
    """Write `data` restained, and return the files. The options are the fields of `RestainSpec`.

    If some files fail, the others are written before the error is raised.
    """
    rows = finish(iter_restain(RestainSpec.of(data=data, out=out, method=method, **options)))
    if errors := errors_of(rows):
        raise StainError(" ".join(errors[:10]))
    return [Path(out) if _is_one_file(Path(out)) else Path(out, str(row["stem"])) for row in rows]


def _ledger(out: Path, tasks: RestainTasks, spec: RestainSpec) -> Ledger:
    settings = "restain", tasks.identity(), spec.jpeg_quality
    # The OME files of 0.1.0 do not show right in QuPath, so they must not pass for finished.
    earlier = None if spec.format.startswith("ome.") else digest_of(*settings)
    return Ledger(out, digest_of(*settings, _REVISION), spec.overwrite, earlier)


def _is_one_file(out: Path) -> bool:
    return out.suffix.lower() in PICTURE_SUFFIXES + PYRAMID_SUFFIXES


def _names(items: Sequence[Item], out: Path, spec: RestainSpec) -> list[Name]:
    """One file, or a folder that mirrors the inputs' own. PNG and JPEG files keep their format,
    except that a lossless JPEG is a PNG."""
    if spec.jpeg_quality is None and out.suffix.lower() in (".jpg", ".jpeg"):
        raise OptionError(f"{out}: JPEG cannot be lossless. Use .png or .tiff.")
    if _is_one_file(out):
        if len(items) > 1:
            raise OptionError(f"{out} names one file, but there are {len(items)} to write.")
        return [Name(out.name)]
    if out.suffix.lower() in SUFFIXES:
        raise OptionError(f"{out}: slides are written as .tiff, .ome.tiff or .ome.zarr.")

    def ending(path: Path) -> str:
        if path.suffix.lower() not in PICTURE_SUFFIXES:
            return f".{spec.format}"
        return path.suffix if spec.jpeg_quality else ".png"

    sources = [Path(os.path.normpath(item.path)) for item in items]
    root = os.path.commonpath([path.parent for path in sources])
    stems = [(path.parent.relative_to(root) / slide_stem(path)).as_posix() for path in sources]
    return [Name(stem, ending(path)) for stem, path in zip(stems, sources, strict=True)]
