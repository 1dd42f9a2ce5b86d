"""Running decoders and kernels, which release the GIL, on several cores."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

from stainshift.core.errors import OptionError

Job = TypeVar("Job")
Result = TypeVar("Result")

# For the processes that we start.
# glibc otherwise gives each batch's memory back, and spends a quarter of a step fetching it again.
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(2**28), "MALLOC_TRIM_THRESHOLD_": str(2**30)}

_thread = threading.local()


class Stopped(BaseException):
    """Raised between jobs once the calling thread has been told to stop."""


def stop_when(is_stopped: Callable[[], bool]) -> None:
    """Lets this thread's long reads and fits, which yield no progress, be cancelled too."""
    _thread.is_stopped = is_stopped


def check_stop() -> None:
    if _stop_check()():
        raise Stopped


def _stop_check() -> Callable[[], bool]:
    return getattr(_thread, "is_stopped", lambda: False)


def core_count() -> int:
    """The cores that this thread may use: its share, or else all of the process's."""
    return getattr(_thread, "cores", None) or process_cores()


def process_cores() -> int:
    if limit := os.environ.get("STAINSHIFT_THREADS", "").strip():
        if not limit.removeprefix("-").isdecimal():
            raise OptionError(f"STAINSHIFT_THREADS must be a whole number, not '{limit}'.")
        return max(1, int(limit))
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def take_cores(count: int) -> None:
    """Keep this thread's work, torch's included, to so many cores."""
    _thread.cores = count
    if hasattr(torch := sys.modules.get("torch"), "set_num_threads"):
        assert torch
        if torch.get_num_threads() != count:  # Asking first keeps torch from resetting it later.
            torch.set_num_threads(count)


@contextmanager
def torch_threads_kept() -> Iterator[None]:
    """A thread's `take_cores` also changes torch's default, which is the caller's."""
    usual = (torch := sys.modules.get("torch")) and torch.get_num_threads()
    try:
        yield
    finally:
        if torch:
            torch.set_num_threads(usual)


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """For many small operations. Threads would wait for each other after each, and on a busy
    machine that takes ten times as long as the work."""
    with torch_threads_kept():
        sys.modules["torch"].set_num_threads(1)
        yield


def _become_worker() -> None:
    _thread.is_worker = True


@cache
def _shared_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(process_cores(), "stainshift", initializer=_become_worker)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared_pool.cache_clear)


def run_all(work: Callable[[Job], object], jobs: Sequence[Job]) -> None:
    """Do every job, on all cores unless the caller is already one of several workers."""
    waiting, is_stopped = iter(jobs), _stop_check()

    def drain() -> None:
        for job in waiting:
            if is_stopped():
                raise Stopped
            work(job)

    if len(jobs) < 2 or getattr(_thread, "is_worker", False):
        drain()
        return
    helpers = [_shared_pool().submit(drain) for _ in range(min(core_count(), len(jobs)) - 1)]
    _thread.is_worker = True
    try:
        drain()
    finally:
        _thread.is_worker = False
        # A helper that is still queued behind other work has nothing left to do.
        for helper in helpers:
            if not helper.cancel():
                helper.result()


def map_ahead(
    work: Callable[[Job], Result],
    jobs: Iterable[Job],
    workers: int | None = None,
    prepare_thread: Callable[[], None] = lambda: None,
) -> Generator[Result, None, None]:
    """Yield results in order, holding only a few at a time. Closing it drops the jobs not begun."""

    is_stopped = _stop_check()

    def start() -> None:
        _become_worker()
        stop_when(is_stopped)
        prepare_thread()

    workers = workers or core_count()
    pool = ThreadPoolExecutor(workers, "stainshift", initializer=start)
    running: deque[Future[Result]] = deque()
    try:
        for job in jobs:
            running.append(pool.submit(work, job))
            if len(running) >= 2 * workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
