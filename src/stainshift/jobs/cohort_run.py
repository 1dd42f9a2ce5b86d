"""What every run over a cohort does: skip what is finished, go on past failures, keep the table."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial

from stainshift.core.output import require_free
from stainshift.core.progress import Progress
from stainshift.jobs.cohort_job import Job, describe
from stainshift.jobs.ledger import Ledger
from stainshift.jobs.summary import DONE, FAILED, WAITING, Row
from stainshift.parallel.workers import Cluster, Steps, Workers, open_workers

_STEPS_PER_JOB, _WAIT_SECONDS = 100, 0.5


class CohortRun(ABC):
    stage: str

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger

    @abstractmethod
    def make(self, workers: Workers, job: Job) -> Steps[list[Row]]:
        """Have the workers write the job's outputs. Several jobs are made at once."""

    def reused(self, rows: list[Row]) -> None:  # noqa: B027
        """Told of each job that an earlier run has finished."""

    def of(
        self, jobs: Sequence[Job], shared: object, cluster: Cluster | None, gpus: int = 0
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
            self.ledger.note([], is_final=True)
            if any(job.rows[0]["status"] in (WAITING, FAILED) for job in waiting):
                self.ledger.remove_drafts()
        yield Progress(self.stage, 1, 1, [row for job in jobs for row in job.rows])

    def _is_due(self, job: Job) -> bool:
        job.mark(WAITING)
        if rows := self.ledger.finished(job):
            job.mark(DONE)  # Its patient or label may have been corrected since.
            job.rows = [new | old for new, old in zip(job.rows, rows, strict=True)]
            self.reused(rows)
        elif error := self.ledger.outdated(job):
            job.mark(FAILED, error)
        else:
            may_replace = self.ledger.may_replace(job)
            for path in job.outputs:
                require_free(path, may_replace)
        return job.rows[0]["status"] == WAITING

    def _work(self, workers: Workers, jobs: Sequence[Job]) -> Iterator[Progress[list[Row]]]:
        with closing(workers.each(partial(self._make_and_sign, workers), jobs)) as completed:
            for ended in completed:
                for job, result in ended:
                    job.share_done = 1
                    if isinstance(result, Exception):
                        job.mark(FAILED, result)
                self.ledger.note([row for job, _ in ended for row in job.rows])
                done = round(_STEPS_PER_JOB * sum(job.share_done for job in jobs))
                yield Progress(self.stage, done, _STEPS_PER_JOB * len(jobs), [])

    def _make_and_sign(self, workers: Workers, job: Job) -> Steps[None]:
        inputs = describe(job.items)
        with closing(self.make(workers, job)) as steps:
            try:
                while True:
                    share = next(steps)
                    job.share_done = share or job.share_done
                    yield share
            except StopIteration as end:
                job.rows = end.value
        self.ledger.sign(job, inputs)
