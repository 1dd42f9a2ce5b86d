"""Spreading a cohort's work over workers: threads, processes or a cluster."""

import itertools
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar
from uuid import uuid4

from stainshift.core.errors import (
    JobError,
    ModelError,
    OptionError,
    SlideError,
    StainShiftError,
    one_line,
)
from stainshift.parallel.threads import (
    Stopped,
    core_count,
    stop_when,
    take_cores,
    torch_threads_kept,
)

Job = TypeVar("Job")
Result = TypeVar("Result")

# What every task of a run needs, such as its model, by the run's name. It reaches each worker's
# process once. A task whose run is no longer here stops.
SHARED: dict[str, Any] = {}
_PULSE_SECONDS = 0.2
_MAX_JOBS_AT_ONCE = 256


@dataclass(frozen=True)
class Cluster:
    """The address of a Dask `scheduler`, or a number of `workers` to start here as processes.
    With neither, this process is the one worker, or there is one for each GPU."""

    scheduler: str | None = None
    workers: int | None = None

    def __post_init__(self) -> None:
        if self.workers is not None and (self.workers < 1 or self.scheduler):
            raise OptionError("--workers is at least 1, and does not go with --scheduler.")


@dataclass(frozen=True)
class Capacity:
    processes: int
    threads: int  # of each


class Workers:
    """Each task is `work(shared, *arguments)`, with a function that a worker can import."""

    def __init__(
        self, run: str, submit: Callable[..., Any], capacity: Callable[[], Capacity]
    ) -> None:
        self._run, self._submit, self.capacity = run, submit, capacity
        self._jobs, self._is_over = 1, threading.Event()

    def each(
        self, drive: Callable[[Job], Result], jobs: Sequence[Job]
    ) -> Generator[list[tuple[Job, Result | StainShiftError]], None, None]:
        """Run `drive`, which hands one job's tasks to the workers, for several jobs at once. A few
        times a second, it yields those that have ended. A job's failure is its result."""
        crashed = []
        with closing(self._side_by_side(drive, jobs)) as pulses:
            for ended in pulses:
                crashed += [job for job, result in ended if isinstance(result, _Crash)]
                yield [each for each in ended if not isinstance(each[1], _Crash)]
        for job in crashed:  # Alone, since Dask blames all that a dying worker had in hand.
            yield from self._side_by_side(drive, [job])

    def _side_by_side(
        self, drive: Callable[[Job], Result], jobs: Sequence[Job]
    ) -> Generator[list[tuple[Job, Result | StainShiftError]], None, None]:
        self._jobs, waiting = len(jobs), iter(jobs)
        running: dict[Future[Any], Job] = {}
        pool = ThreadPoolExecutor(_MAX_JOBS_AT_ONCE, "stainshift")
        try:
            while True:
                room = max(0, min(_MAX_JOBS_AT_ONCE, self._slots() + 1) - len(running))
                for job in itertools.islice(waiting, room):
                    running[pool.submit(self._drive, drive, job)] = job
                if not running:
                    return
                ended = wait(running, _PULSE_SECONDS, FIRST_COMPLETED).done
                yield [(running.pop(future), future.result()) for future in ended]
        finally:
            if running:
                self._is_over.set()
            pool.shutdown()

    def call(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """With fewer jobs than a worker has cores, the task gets those that are spare."""
        cores = max(1, min(self.capacity().threads, self._slots() // self._jobs))
        return self._result(self._submit(_task, self._run, cores, work, *arguments))

    def map(self, work: Callable[[Any, Job], Result], parts: Iterable[Job]) -> Iterator[Result]:
        """In order, one core for each, and only a few ahead."""
        running: deque[Future[Any]] = deque()
        for part in parts:
            running.append(self._submit(_task, self._run, 1, work, part))
            if len(running) > max(1, 2 * self._slots() // min(self._jobs, self._slots())):
                yield self._result(running.popleft())
        while running:
            yield self._result(running.popleft())

    @property
    def have_spare_processes(self) -> bool:
        return self._jobs < self.capacity().processes

    def _slots(self) -> int:
        capacity = self.capacity()
        return max(1, capacity.processes * capacity.threads)

    def _drive(self, drive: Callable[[Job], Result], job: Job) -> Result | StainShiftError:
        stop_when(self._is_over.is_set)
        try:
            return drive(job)
        except (JobError, ModelError, OptionError):
            raise  # No other job would fare better.
        except StainShiftError as error:
            return error
        except Exception as error:
            return _unexpected(error)

    def _result(self, future: Future[Any]) -> Any:
        """Not `result(timeout)`: a timeout in the middle of a fetch breaks Dask's client."""
        is_done = threading.Event()
        future.add_done_callback(lambda _: is_done.set())
        while not (self._is_over.is_set() or is_done.wait(_PULSE_SECONDS)):
            pass
        if self._is_over.is_set():
            raise Stopped
        try:
            result = future.result()
        except CancelledError as cause:
            raise JobError("The scheduler was lost. Run it again to go on.") from cause
        except Exception as cause:  # A task returns its own errors, so this one is Dask's.
            raise _Crash(f"Its worker was lost: {one_line(cause)}.") from cause
        if isinstance(result, BaseException):
            raise result
        return result


class _Crash(SlideError):
    pass


def _unexpected(error: Exception) -> SlideError:
    return SlideError(f"It failed with {type(error).__name__}: {one_line(error)}.")


def _task(run: str, cores: int, work: Callable[..., Any], *arguments: Any) -> Any:
    """An error is returned, since Dask would also print one that is raised."""
    take_cores(cores)
    stop_when(lambda: run not in SHARED)
    try:
        return work(SHARED[run], *arguments)
    except (StainShiftError, Stopped) as error:
        return error
    except Exception as error:  # Another library's may not survive pickling.
        return _unexpected(error)


@contextmanager
def open_workers(
    shared: Any, cluster: Cluster | None, jobs: int, gpus: int = 0
) -> Iterator[Workers]:
    """One job on one machine needs no scheduler, and is spared the time that it takes to start."""
    run, cluster = uuid4().hex, cluster or Cluster()
    if cluster == Cluster() and gpus > 1:
        cluster = Cluster(workers=gpus)
    with torch_threads_kept(), ExitStack() as stack:
        if cluster == Cluster() and jobs < 2:
            capacity, SHARED[run] = Capacity(1, core_count()), shared
            pool = stack.enter_context(ThreadPoolExecutor(capacity.threads, "stainshift"))
            stack.callback(SHARED.pop, run)
            yield Workers(run, pool.submit, lambda: capacity)
        else:
            from stainshift.parallel.dask_cluster import connected

            yield Workers(run, *stack.enter_context(connected(run, shared, cluster)))
