"""Keeping the threads of torch and BLAS to the user's limit, and out of other programs' way."""

import threading
import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import wraps
from os import cpu_count
from pathlib import Path
from typing import ParamSpec, TypeVar, cast

import torch
from threadpoolctl import ThreadpoolController, threadpool_limits

from stainshift.parallel.threads import core_count, torch_threads_kept

Arguments = ParamSpec("Arguments")
Step = TypeVar("Step")
Result = TypeVar("Result")

_POLL_SECONDS = 0.25
_BUSY_SHARE = 0.1  # of its time that a thread spends waiting for a core
_IDLE_POLLS = 8


def sharing_cores(
    work: Callable[Arguments, Generator[Step, None, Result] | Iterator[Step]],
) -> Callable[Arguments, Generator[Step, None, Result]]:
    """For a generator that computes with torch in the thread that runs it."""

    @wraps(work)
    def limited(*given: Arguments.args, **named: Arguments.kwargs) -> Generator[Step, None, Result]:
        with _thread_limit(core_count()), _no_spinning_while_busy():
            return (yield from cast(Generator[Step, None, Result], work(*given, **named)))

    return limited


@contextmanager
def _thread_limit(count: int) -> Iterator[None]:
    """A lower limit that the caller has set stays."""
    blas = ThreadpoolController().select(user_api="blas")
    limits = {each["prefix"]: min(count, each["num_threads"]) for each in blas.info()}
    with torch_threads_kept(), blas.limit(limits=limits):
        torch.set_num_threads(min(count, torch.get_num_threads()))
        yield


@contextmanager
def _no_spinning_while_busy() -> Iterator[None]:
    """GNU OpenMP's threads spin as they wait for each other. That is quickest on an idle machine.
    On a busy one, they use up their turns waiting for a thread that has no core.

    Its settings are fixed once torch is imported, but it stops spinning while it has more threads
    than there are cores. So spare threads are kept asleep for as long as the machine is busy.
    Those that compute stay the same, and so do the results.
    """
    statistics = Path(f"/proc/self/task/{threading.get_native_id()}/schedstat")
    if torch.get_num_threads() == 1 or not statistics.exists():
        yield
        return
    ended = threading.Event()
    watcher = threading.Thread(target=_watch, args=(statistics, ended), daemon=True)
    watcher.start()
    try:
        yield
    finally:
        ended.set()
        watcher.join()


def _watch(statistics: Path, ended: threading.Event) -> None:
    with ExitStack() as spare_threads, suppress(OSError):  # The watched thread can end first.
        polls_left = 0
        for share in _waiting_shares(statistics, ended):
            if share > _BUSY_SHARE and not polls_left:
                owner = spare_threads.enter_context(ThreadPoolExecutor(1))
                owner.submit(_start_spare_threads).result()
            polls_left = _IDLE_POLLS if share > _BUSY_SHARE else max(0, polls_left - 1)
            if not polls_left:
                spare_threads.close()


def _waiting_shares(statistics: Path, ended: threading.Event) -> Iterator[float]:
    """Linux counts the nanoseconds for which a thread was ready to run but had no core."""
    while True:
        start, waited = time.monotonic_ns(), int(statistics.read_text().split()[1])
        if ended.wait(_POLL_SECONDS):
            return
        yield (int(statistics.read_text().split()[1]) - waited) / (time.monotonic_ns() - start)


def _start_spare_threads() -> None:
    """They last as long as the thread that calls this."""
    torch.get_num_threads()  # Otherwise torch resets the count at its first operation.
    with threadpool_limits((cpu_count() or 1) + 1, "openmp"):
        torch.ones(2**20)
