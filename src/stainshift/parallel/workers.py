"""Spreading a cohort's work over workers: threads, processes or a cluster."""

import itertools
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Protocol, TypeVar
from uuid import uuid4

from stainshift.core.errors import (
    JobError,
    ModelError,
    OptionError,
    SlideError,
    StainShiftError,
    option,
)
from stainshift.parallel.processes import WorkerProcesses, end_early_worker
from stainshift.parallel.tasks import SHARED, run_task, unexpected
from stainshift.parallel.threads import check_stop, core_count, torch_threads_kept

Job = TypeVar("Job")
Result = TypeVar("Result")

# A job of several tasks. It yields None while it waits for one, and otherwise the share done.
Steps = Generator[float | None, None, Result]
# A few times a second, the jobs that have ended. A job's failure is its result.
Completed = Generator[list[tuple[Job, Result | StainShiftError]], None, None]

_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Cluster:
    """The address of a Dask `scheduler`, or a number of `workers` to start here as processes.
    With neither, there is one process, or one for each GPU."""

    scheduler: str | None = None
    workers: int | None = None

    def __post_init__(self) -> None:
        if self.workers is not None and (self.workers < 1 or self.scheduler):
            raise OptionError(
                f"{option('workers')} is at least 1, and does not go with {option('scheduler')}."
            )


class Executor(Protocol):
    def submit(self, task: Callable[[], Result], priority: int) -> Future[Result]: ...

    def threads(self) -> list[int]:
        """Of each worker. A cluster can grow, and may have no worker yet."""


class WorkerLostError(SlideError):
    pass


class Workers:
    """Each task is `work(shared, *arguments)`. Dask decides where and when it runs."""

    def __init__(self, run: str, executor: Executor) -> None:
        self._run, self._executor, self.threads = run, executor, executor.threads
        self._jobs, self._priority, self._task_ended = 1, 0, threading.Event()

    @property
    def have_spare_processes(self) -> bool:
        return self._jobs < len(self.threads())

    def as_completed(
        self, work: Callable[..., Result], jobs: Sequence[Job]
    ) -> Completed[Job, Result]:
        """One task, `work(shared, job)`, for each job."""
        return self.each(partial(self.run, work), jobs)

    def each(
        self, steps: Callable[[Job], Steps[Result]], jobs: Sequence[Job]
    ) -> Completed[Job, Result]:
        """Dask blames all that a dying worker had in hand, so those jobs are tried again alone."""
        suspects = []
        with closing(self._together(steps, jobs)) as completed:
            for ended in completed:
                suspects += [job for job, result in ended if isinstance(result, WorkerLostError)]
                yield [each for each in ended if not isinstance(each[1], WorkerLostError)]
        for job in suspects:
            yield from self._together(steps, [job])

    def run(self, work: Callable[..., Result], *arguments: object) -> Steps[Result]:
        """One task. With fewer jobs than threads, it gets the cores that are spare."""
        threads = self.threads() or [1]
        cores = max(1, min(*threads, sum(threads) // self._jobs))
        return (yield from _result(self._submit(cores, work, *arguments)))

    def gather(self, work: Callable[..., Result], parts: Iterable[object]) -> Steps[list[Result]]:
        """A task for each part, all submitted at once."""
        futures, results = deque(self._submit(1, work, part) for part in parts), []
        try:
            while futures:
                results.append((yield from _result(futures.popleft())))
                yield len(results) / (len(results) + len(futures))
        finally:
            futures.clear()  # Dask drops a task that nobody holds.
        return results

    def map(self, work: Callable[..., Result], parts: Iterable[object]) -> Iterator[Result]:
        """For results too large to gather: in order, and only a few ahead. Other jobs wait."""
        futures: deque[Future[Result]] = deque()
        for part in parts:
            futures.append(self._submit(1, work, part))
            if len(futures) > 2 * sum(self.threads()):
                yield self._wait(_result(futures.popleft()))
        while futures:
            yield self._wait(_result(futures.popleft()))

    def _together(
        self, steps: Callable[[Job], Steps[Result]], jobs: Sequence[Job]
    ) -> Completed[Job, Result]:
        """Memory stays flat, since few more jobs are begun than there are threads."""
        self._jobs, waiting = len(jobs), iter(range(len(jobs)))
        running: dict[int, Steps[Result | StainShiftError]] = {}
        while True:
            for index in itertools.islice(waiting, max(0, sum(self.threads()) + 1 - len(running))):
                running[index] = _failure_returned(steps, jobs[index])
            if not running:
                return
            ended, is_idle = [], True
            for index, job in list(running.items()):
                self._priority = -index
                try:
                    is_idle &= next(job) is None
                except StopIteration as end:
                    ended.append((jobs[index], end.value))
                    del running[index]
            yield ended
            if is_idle and not ended:
                self._pause()

    def _submit(
        self, cores: int, work: Callable[..., Result], *arguments: object
    ) -> Future[Result]:
        task = partial(run_task, self._run, cores, work, *arguments)
        future = self._executor.submit(task, self._priority)
        future.add_done_callback(lambda _: self._task_ended.set())
        return future  # type: ignore[return-value]  # `_result` raises a returned error.

    def _wait(self, steps: Steps[Result]) -> Result:
        while True:
            try:
                next(steps)
            except StopIteration as end:
                return end.value
            self._pause()

    def _pause(self) -> None:
        check_stop()
        self.threads()  # It raises once the workers are gone for good.
        self._task_ended.wait(_POLL_SECONDS)
        self._task_ended.clear()


def _result(future: Future[Result]) -> Steps[Result]:
    while not future.done():
        yield None
    try:
        result = future.result()
    except CancelledError as cause:
        raise JobError("The scheduler was lost. Run it again to go on.") from cause
    except Exception as cause:  # A task returns its own errors, so this one is Dask's.
        if type(cause).__name__ != "KilledWorker":
            raise
        raise WorkerLostError(
            "Its worker was lost: the file crashes a decoder, or memory ran out."
        ) from cause
    if isinstance(result, BaseException):
        raise result
    return result


def _failure_returned(
    steps: Callable[[Job], Steps[Result]], job: Job
) -> Steps[Result | StainShiftError]:
    try:
        return (yield from steps(job))
    except (JobError, ModelError, OptionError):
        raise  # No other job would fare better.
    except StainShiftError as error:
        return error.with_traceback(None)
    except Exception as error:
        return unexpected(error)


class _Threads:
    def __init__(self, run: str, shared: object) -> None:
        self._run, self._count, SHARED[run] = run, core_count(), shared
        self._pool = ThreadPoolExecutor(self._count, "stainshift")

    def submit(self, task: Callable[[], Result], priority: int) -> Future[Result]:
        return self._pool.submit(task)

    def threads(self) -> list[int]:
        return [self._count]

    def close(self) -> None:
        del SHARED[self._run]
        self._pool.shutdown(cancel_futures=True)


@contextmanager
def open_workers(
    shared: object, cluster: Cluster | None, jobs: int, gpus: int = 0
) -> Iterator[Workers]:
    """`jobs` is the size of the cohort. A lone job has no others to take down in a crash, so it
    runs in this process, and is spared the time that a worker takes to start."""
    run, cluster = uuid4().hex, cluster or Cluster()
    with ExitStack() as stack:
        if cluster == Cluster() and jobs < 2 and gpus < 2:
            end_early_worker()
            stack.enter_context(torch_threads_kept())
            yield Workers(run, stack.enter_context(closing(_Threads(run, shared))))
            return
        # They start while this process imports Dask.
        where = cluster.scheduler or stack.enter_context(
            closing(WorkerProcesses(cluster.workers or max(1, gpus)))
        )
        from stainshift.parallel.dask_cluster import connected

        yield Workers(run, stack.enter_context(connected(run, shared, where)))
