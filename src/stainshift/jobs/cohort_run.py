"""What every run over a cohort does: skip what is finished, go on past failures, keep the table."""

import time
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from stainshift.core.errors import OutputError
from stainshift.core.output import require_free
from stainshift.core.progress import Progress
from stainshift.data.items import Item
from stainshift.jobs.ledger import DONE, FAILED, WAITING, Ledger, Row, inputs_of, new_row
from stainshift.parallel.workers import Cluster, Steps, Workers, open_workers

_STEPS_PER_JOB, _WAIT_SECONDS = 100, 0.5


@dataclass(eq=False)
class Job:
    """A slide, or tiles that are done together. `rows` has one for each item."""

    items: list[Item]
    stems: list[str]
    outputs: list[Path]
    rows: list[Row] = field(default_factory=list)
    share_done: float = 0.0

    def mark(self, status: str, error: object = None) -> None:
        named = zip(self.items, self.stems, strict=True)
        self.rows = [new_row(item, stem, status, error) for item, stem in named]


class CohortRun(ABC):
    stage: str

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger

    @abstractmethod
    def make(self, workers: Workers, job: Job) -> Steps[list[Row]]:
        """Have the workers write the job's outputs. Several jobs are made at once."""

    def require_free(self, job: Job, overwrite: bool) -> None:
        for path in job.outputs:
            require_free(path, overwrite)

    def reused(self, rows: list[Row]) -> None:  # noqa: B027
        """Told of each job that an earlier run has finished."""

    def of(
        self, jobs: Sequence[Job], shared: Any, cluster: Cluster | None, gpus: int = 0
    ) -> Iterator[Progress[list[Row]]]:
        """The last result has every row."""
        waiting = [job for job in jobs if self._is_due(job)]
        self.ledger.note([row for job in jobs for row in job.rows], at_once=True)
        try:
            if waiting:
                yield Progress("Starting the workers", 0, 0, [])
                with open_workers(shared, cluster, len(jobs), gpus) as workers:
                    while not workers.threads():
                        yield Progress("Waiting for the cluster’s first worker", 0, 0, [])
                        time.sleep(_WAIT_SECONDS)
                    yield from self._work(workers, waiting)
        finally:
            self.ledger.note([], at_once=True)
        yield Progress(self.stage, 1, 1, [row for job in jobs for row in job.rows])

    def _is_due(self, job: Job) -> bool:
        job.mark(WAITING)
        if rows := self.ledger.finished(job.items, job.outputs):
            job.mark(DONE)  # Its patient or label may have been corrected since.
            job.rows = [
                new
                | {n: v for n, v in old.items() if n not in ("path", "patient", "site", "label")}
                for new, old in zip(job.rows, rows, strict=True)
            ]
            self.reused(rows)
        elif error := self.ledger.outdated(job.items, job.outputs):
            job.mark(FAILED, error)
        else:
            self.require_free(job, self.ledger.may_replace(job.items, job.outputs))
        return bool(job.rows[0]["status"] == WAITING)

    def _work(self, workers: Workers, jobs: Sequence[Job]) -> Iterator[Progress[list[Row]]]:
        with closing(workers.each(partial(self._make_and_sign, workers), jobs)) as pulses:
            for ended in pulses:
                for job, result in ended:
                    job.share_done = 1
                    if isinstance(result, Exception):
                        job.mark(FAILED, result)
                    with suppress(OutputError):  # Windows refuses while the table is open in Excel.
                        self.ledger.note(job.rows)
                done = round(_STEPS_PER_JOB * sum(job.share_done for job in jobs))
                yield Progress(self.stage, done, _STEPS_PER_JOB * len(jobs), [])

    def _make_and_sign(self, workers: Workers, job: Job) -> Steps[None]:
        inputs = inputs_of(job.items)
        made = self.make(workers, job)
        job.rows = (yield from _noting(job, made)) if isinstance(made, Generator) else made
        self.ledger.sign(job.items, inputs, job.outputs, job.rows)


def _noting(job: Job, steps: Steps[list[Row]]) -> Steps[list[Row]]:
    with closing(steps):
        while True:
            try:
                share = next(steps)
            except StopIteration as end:
                return end.value
            job.share_done = share or job.share_done
            yield share
