import ctypes
import operator
import os
import signal
import subprocess
import sys
import time
import warnings

import psutil
import pytest
from distributed import Client

from stainshift.core.errors import DamagedSlideWarning, JobError
from stainshift.parallel import processes
from stainshift.parallel.workers import Cluster, open_workers


def results_of(work, jobs, cluster=None, shared=None):
    with open_workers(shared, cluster, len(jobs)) as workers:
        return dict(pair for ended in workers.as_completed(work, jobs) for pair in ended)


def test_a_job_that_crashes_its_process_fails_alone():
    def work(_, job):
        if job == "poison":
            ctypes.string_at(0)
        time.sleep(0.1)
        return job

    results = results_of(work, ["a", "poison", "b", "c", "d"])
    assert "crashes a decoder" in str(results.pop("poison"))
    assert results == {name: name for name in "abcd"}


def test_two_workers_share_the_parts_and_a_killed_ones_part_is_done_again(tmp_path):
    def work(folder, part):
        (folder / f"{os.getpid()}.pid").touch()
        while len(list(folder.glob("*.pid"))) < 2:
            time.sleep(0.02)
        if part == 5 and not (folder / "killed").exists():
            (folder / "killed").touch()
            os.kill(os.getpid(), signal.SIGTERM)
        return part

    with open_workers(tmp_path, Cluster(workers=2), 1) as workers:
        completed = workers.each(lambda _: workers.gather(work, range(12)), ["slide"])
        assert [pair for ended in completed for pair in ended] == [("slide", list(range(12)))]
    pids = {int(path.stem) for path in tmp_path.glob("*.pid")}
    assert (tmp_path / "killed").exists() and len(pids - {os.getpid()}) >= 2
    assert not any(map(psutil.pid_exists, pids))


def test_the_local_scheduler_is_closed_to_other_machines_and_users():
    with open_workers(10, None, jobs=2) as workers:
        assert list(workers.map(operator.add, range(100))) == list(range(10, 110))
        (worker,) = (psutil.Process(pid) for pid in workers.map(lambda *_: os.getpid(), [0]))
        sockets = [*psutil.Process().net_connections(), *worker.net_connections()]
        assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
        address = workers._executor._client.scheduler.address
        with pytest.raises(OSError):
            Client(address.replace("tls:", "tcp:"), timeout=0.5, set_as_default=False)
        assert address.startswith("tls:")


def test_a_workers_warning_reaches_the_caller():
    def work(_, job):
        warnings.warn(f"{job} is damaged", DamagedSlideWarning, stacklevel=1)
        time.sleep(0.3)

    with pytest.warns(DamagedSlideWarning, match="b is damaged"):
        results_of(work, ["a", "b"])


def test_a_worker_that_cannot_start_is_an_error_and_no_wait(monkeypatch):
    monkeypatch.setattr(processes, "_PROGRAM", "raise SystemExit(3)")
    with pytest.raises(JobError, match="cannot be started"):
        results_of(operator.add, [1, 2], shared=1)


def test_a_script_needs_no_main_guard_and_its_worker_ends_with_it(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import os\n"
        "from stainshift.parallel.processes import early_worker\n"
        "from stainshift.parallel.workers import open_workers\n"
        "def pid(*_): return os.getpid()\n"
        "with early_worker('json'), open_workers(None, None, 2) as workers:\n"
        "    print(*workers.map(pid, [0]), flush=True)\n"
        "    os._exit(0)\n"
    )
    # The worker holds the error stream too, so this returns only once it has ended.
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert done.stdout.strip().isdigit() and not done.stderr
