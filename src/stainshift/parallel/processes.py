"""Dask workers on this machine, each of which is started again if it crashes.

Dask's own `Nanny` would run the user's script again in every worker, and its `SubprocessCluster`
does not work on Windows.
"""

import importlib
import logging
import os
import pickle
import subprocess
import sys
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial

from stainshift.core.errors import JobError, naming_flags
from stainshift.parallel.start_up import shorten_start_and_exit
from stainshift.parallel.threads import ALLOCATOR

Process = subprocess.Popen[bytes]

_JOINED = b"stainshift worker joined"
_PROGRAM = f"import sys; sys.path[:] = sys.argv[2:]; import {__name__} as m; m.serve(sys.argv[1])"
_early: list[Process] = []


@contextmanager
def early_worker(module: str) -> Iterator[None]:
    """Start a worker that imports `module` while this process imports its own libraries.
    The next run takes it over."""
    _early.append(_start(module))
    try:
        yield
    finally:
        end_early_worker()


def end_early_worker() -> None:
    """If no run has taken it."""
    with suppress(IndexError):
        _end(_early.pop())


class WorkerProcesses:
    def __init__(self, count: int) -> None:
        self.count, self._processes = count, [_early_or_new() for _ in range(count)]
        self._lock, self._is_closed = threading.Lock(), False
        self._keepers: list[threading.Thread] = []
        self._failure: int | None = None

    def join(self, config: Mapping[str, object], **options: object) -> None:
        """`config` is Dask's, and `options` are its `Worker`'s. A pipe keeps their keys secret."""
        for index in range(self.count):
            arguments = index, pickle.dumps((config, options))
            self._keepers.append(threading.Thread(target=self._keep, args=arguments, daemon=True))
            self._keepers[-1].start()

    def require_running(self) -> None:
        if self._failure is not None:
            raise JobError(f"A worker cannot be started: it ended with status {self._failure}.")

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        for process in self._processes:
            process.kill()
        for keeper in self._keepers:
            keeper.join()
        for process in self._processes:
            _end(process)

    def _keep(self, index: int, invitation: bytes) -> None:
        while True:
            process, has_joined = self._processes[index], False
            assert process.stdin and process.stdout
            with suppress(OSError):
                process.stdin.write(invitation)
                process.stdin.flush()
            for line in process.stdout:
                if line.rstrip().endswith(_JOINED):
                    has_joined = True
                else:
                    print(line.decode(errors="replace"), end="")
            _end(process)
            with self._lock:
                if self._is_closed or not has_joined:
                    self._failure = process.returncode
                    return
                self._processes[index] = _start()


def _early_or_new() -> Process:
    try:
        return _early.pop()
    except IndexError:
        return _start()


def _start(module: str = __name__) -> Process:
    """In a session of its own, since Ctrl-C is for the parent to act on."""
    return subprocess.Popen(
        [sys.executable, "-c", _PROGRAM, module, *map(str, sys.path)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=ALLOCATOR | os.environ,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )


def _end(process: Process) -> None:
    with suppress(OSError), process:
        process.kill()
    process.wait()


@naming_flags()  # The parent rewords errors for its own user.
def serve(module: str) -> None:
    """A worker's whole life. It ends when the parent does, however that ends."""
    shorten_start_and_exit()
    import asyncio

    import dask.config
    from distributed import Worker

    importlib.import_module(module)
    try:
        config, options = pickle.load(sys.stdin.buffer)
    except EOFError:
        return
    dask.config.set(config)
    logging.getLogger("distributed").setLevel(logging.CRITICAL + 1)

    def warn_parent(worker: Worker, text: object, category: type[Warning], *_: object) -> None:
        event = {"message": pickle.dumps(str(text)), "category": pickle.dumps(category)}
        worker.log_event("warn", event)

    async def work() -> None:
        async with Worker(**options) as worker:
            warnings.showwarning = partial(warn_parent, worker)
            print(_JOINED.decode(), flush=True)
            await worker.finished()

    def end_with_parent() -> None:
        os.read(pipe, 1)
        os._exit(0)

    # On Windows, loading a library hangs while another thread waits on the standard input.
    pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    threading.Thread(target=end_with_parent, daemon=True).start()
    asyncio.run(work())
    os._exit(0)  # A task may still be running.
