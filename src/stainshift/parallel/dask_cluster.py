"""Starting a Dask cluster, or joining one."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from typing import TypeVar, cast
from uuid import uuid4

import dask.config
from distributed import Client, LocalCluster, Worker, WorkerPlugin
from distributed.protocol import pickle

from stainshift.core.errors import JobError, one_line
from stainshift.parallel.processes import WorkerProcesses
from stainshift.parallel.tasks import SHARED
from stainshift.parallel.threads import core_count

Result = TypeVar("Result")

_CONNECT_SECONDS, _RECOUNT_SECONDS = 20, 1
_LOCAL_SETTINGS = {
    # Dask's profiler and its logs cost time, and grow with the cohort.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.low-level-log-length": 10,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}
_configuring = threading.Lock()  # Dask's settings are global.


class _Share(WorkerPlugin):
    """Dask gives it to every worker, also to one that joins later or is started again."""

    def __init__(self, run: str, shared: object) -> None:
        self.name, self._pickled = run, pickle.dumps(shared)

    def setup(self, worker: Worker) -> None:
        SHARED[self.name] = pickle.loads(self._pickled)  # Here, a failure spares the worker.

    def teardown(self, worker: Worker) -> None:
        SHARED.pop(self.name, None)


class DaskExecutor:
    def __init__(self, client: Client, processes: WorkerProcesses | None) -> None:
        self._client, self._processes = client, processes
        self._threads, self._counted = list[int](), 0.0

    def submit(self, task: Callable[[], Result], priority: int) -> Future[Result]:
        key = f"stainshift-{uuid4().hex}"
        return cast(Future[Result], self._client.submit(task, key=key, priority=priority))

    def threads(self) -> list[int]:
        if self._processes:
            self._processes.require_running()
            return [_threads_each(self._processes)] * self._processes.count
        if not self._threads or time.monotonic() - self._counted > _RECOUNT_SECONDS:
            try:
                self._threads = list(self._client.nthreads().values())
            except Exception as cause:  # Dask raises the bare class for a closed client.
                raise JobError("The scheduler was lost. Run it again to go on.") from cause
            self._counted = time.monotonic()
        return self._threads


@contextmanager
def connected(run: str, shared: object, where: str | WorkerProcesses) -> Iterator[DaskExecutor]:
    """`where` is a scheduler's address, or the processes for a scheduler of our own."""
    with ExitStack() as stack:
        address = where if isinstance(where, str) else stack.enter_context(_scheduler(where))
        try:
            client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
            stack.callback(client.close)
            stack.callback(_withdraw, client, run)
            client.register_plugin(_Share(run, shared))
        except (ImportError, OSError, RuntimeError, ValueError) as cause:
            raise JobError(
                f"The scheduler {address} cannot be used: {one_line(cause)}. It and its workers "
                "need the same StainShift as this machine."
            ) from cause
        if isinstance(where, str) or isinstance(address, str):
            yield DaskExecutor(client, None)
            return
        stack.callback(where.close)
        where.join(
            _LOCAL_SETTINGS,
            scheduler_ip=address.scheduler_address,
            security=client.security,
            nthreads=_threads_each(where),
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            memory_limit=None,
        )
        yield DaskExecutor(client, where)


def _threads_each(processes: WorkerProcesses) -> int:
    return max(1, core_count() // processes.count)


def _withdraw(client: Client, run: str) -> None:
    with suppress(Exception):  # The scheduler may be gone, or may never have taken it.
        client.unregister_worker_plugin(run)


def _scheduler(processes: WorkerProcesses) -> LocalCluster:
    """Whoever can reach a scheduler can run code as the user, so it has keys of its own."""
    with _configuring, dask.config.set(_LOCAL_SETTINGS):
        return LocalCluster(
            n_workers=0,
            host="127.0.0.1",
            security=True,
            dashboard_address="127.0.0.1:0",
            # Each try at a task that crashes costs a worker's start, and a lone one stalls the run.
            scheduler_kwargs={"dashboard": False, "allowed_failures": int(processes.count > 1)},
            silence_logs=logging.CRITICAL,
        )
