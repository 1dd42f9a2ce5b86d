import math
import os
import subprocess
import threading
import time

import pytest
from PIL import Image

from stainshift import StainShiftError, list_jobs
from stainshift.core.errors import DataError
from stainshift.core.progress import Progress, finish
from stainshift.jobs import background
from stainshift.jobs.background import Job, tracked
from stainshift.training.spec import TrainSpec


@pytest.fixture
def processes(monkeypatch):
    """Those that jobs start. They keep their priority, or other tests would starve them."""
    started, popen = [], subprocess.Popen

    def start(*arguments, **options):
        started.append(popen(*arguments, **options))
        return started[-1]

    monkeypatch.setattr(subprocess, "Popen", start)
    monkeypatch.setattr(os, "setpriority", lambda *_: None, raising=False)
    yield started
    for process in started:
        process.kill()


def wait_for_training(job):
    while (record := job.record()).stage != "Training":
        assert record.is_active, (job.folder / "log.txt").read_text()
        time.sleep(0.1)


def test_a_job_is_killed_listed_resumed_and_cancelled(
    tmp_path, labs, command, processes, monkeypatch
):
    for lab in ("lab-b", "lab-c"):
        (tmp_path / "labs" / lab).mkdir(parents=True)
        Image.fromarray(labs[lab][100:600, 200:700]).save(tmp_path / "labs" / lab / "a.png")
    monkeypatch.chdir(tmp_path)
    arguments = "train-gan", "labs", "--out", "m", "--steps", 10**6, "--background"
    assert "Started the job" in command(*arguments)[1]
    (job,) = list_jobs()
    assert "still writing" in command(*arguments)[1]
    wait_for_training(job)
    processes[-1].kill()
    processes[-1].wait()
    assert f"{job.name}  interrupted" in command("jobs", "list")[1]
    assert "not running" in command("jobs", "cancel", "m")[1]

    monkeypatch.chdir(tmp_path / "labs")
    assert command("jobs", "resume", job.name)[0] == 0
    wait_for_training(job)
    assert command("jobs", "cancel", job.name)[0] == 0
    processes[-1].wait()
    assert job.record().state == "cancelled"
    assert job.record().command == "stainshift train-gan labs --out m --steps 1000000"
    assert (tmp_path / "m.run" / "checkpoint.safetensors").exists()
    assert not (tmp_path / "m").exists()


def test_a_kill_while_a_job_starts_shows_too(tmp_path, processes, monkeypatch):
    monkeypatch.setattr(background, "_START_SECONDS", math.inf)
    others = set(threading.enumerate())
    job = background.start_job(["train-gan", tmp_path, "--out", tmp_path / "m"], tmp_path / "m")
    processes[-1].kill()
    for watcher in set(threading.enumerate()) - others:
        watcher.join()
    assert job.record().state == "interrupted"


def test_a_job_records_its_failure_and_its_end(tmp_path, command):
    def work(fault):
        yield Progress("Working", 1, 2, None)
        assert job.record().state == "running"
        if fault:
            raise DataError(fault)

    job, spec = Job.writing(tmp_path / "m"), TrainSpec.of(data="tiles", out=tmp_path / "m")
    with pytest.raises(StainShiftError):
        finish(tracked(work("A slide is gone."), spec))
    assert job.record().state == "failed" and "A slide is gone." in command("jobs", "list")[1]
    finish(tracked(work(None), spec))
    assert "already finished" in command("jobs", "resume", job.name)[1]
    assert "There is no job" in command("jobs", "resume", "other")[1]
