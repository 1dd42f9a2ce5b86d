"""Starting a Dask cluster, or joining one."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache, partial
from typing import Any

import dask.config
from distributed import Client, LocalCluster, WorkerPlugin
from distributed.protocol import pickle

from stainshift.core.errors import JobError, one_line
from stainshift.parallel.threads import ALLOCATOR, core_count
from stainshift.parallel.workers import SHARED, Capacity, Cluster

_CONNECT_SECONDS, _RECOUNT_SECONDS = 20, 2
_LOCAL_SETTINGS = {
    # Dask's profiler and its logs cost time, and grow with the cohort.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.low-level-log-length": 10,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.nanny.pre-spawn-environ": ALLOCATOR,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}


class _Share(WorkerPlugin):
    """Dask gives it to every worker, also to one that joins later or is started again."""

    def __init__(self, run: str, shared: Any) -> None:
        self.name, self._pickled = run, pickle.dumps(shared)

    def setup(self, worker: Any) -> None:
        SHARED[self.name] = pickle.loads(self._pickled)  # Here, a failure spares the worker.

    def teardown(self, worker: Any) -> None:
        SHARED.pop(self.name, None)


@contextmanager
def connected(
    run: str, shared: Any, cluster: Cluster
) -> Iterator[tuple[Callable[..., Any], Callable[[], Capacity]]]:
    with ExitStack() as stack:
        address = cluster.scheduler or stack.enter_context(_local(cluster.workers))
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

        @lru_cache(1)
        def count(_: float) -> Capacity:
            """A cluster can grow, and may have no worker yet."""
            try:
                threads = list(client.nthreads().values())
            except Exception as cause:  # Dask raises the bare class for a closed client.
                raise JobError(f"The scheduler {address} was lost. Run it again.") from cause
            return Capacity(len(threads), min(threads, default=1))

        yield partial(client.submit, pure=False), lambda: count(time.time() // _RECOUNT_SECONDS)


def _withdraw(client: Client, run: str) -> None:
    with suppress(Exception):  # The scheduler may be gone, or may never have taken it.
        client.unregister_worker_plugin(run)


@contextmanager
def _local(workers: int | None) -> Iterator[LocalCluster]:
    """Whoever can reach a scheduler can run code as the user. So one in this process has no port
    for that, and one for several has keys of its own."""
    where = {"host": "127.0.0.1", "security": True} if workers else {"protocol": "inproc://"}
    with (
        dask.config.set(_LOCAL_SETTINGS),
        LocalCluster(
            n_workers=workers or 1,
            threads_per_worker=max(1, core_count() // (workers or 1)),
            processes=bool(workers),
            memory_limit=None,
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
            **where,
        ) as local,
    ):
        yield local
