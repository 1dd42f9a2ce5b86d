"""Specs as jobs: listed, cancelled and resumed from any process, and outliving a window.

A job is a folder in the user's state folder. Its process holds the folder's lock while it lives,
so a kill or a restart of the machine shows at once.
"""

import os
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TypeVar, cast

from filelock import FileLock, Timeout

from stainshift.core.documents import read_document, write_document
from stainshift.core.errors import JobError, OutputError, StainShiftError, one_line, option
from stainshift.core.identity import digest_of
from stainshift.core.progress import Pace, Progress
from stainshift.core.spec import JobSpec
from stainshift.core.user_folders import jobs_folder
from stainshift.jobs.records import Record, State, spec_from_arguments, stored
from stainshift.parallel.threads import ALLOCATOR, Stopped, stop_when

T = TypeVar("T")

JOB_VARIABLE = "STAINSHIFT_JOB"
_REPORT_SECONDS = 0.5
_START_SECONDS = 120
_KEPT_FINISHED_JOBS = 50


@dataclass(frozen=True)
class Job:
    folder: Path

    @classmethod
    def writing(cls, out: str | PathLike[str]) -> "Job":
        """One place has one job."""
        return cls(jobs_folder() / digest_of(str(Path(out).resolve()))[:8])

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def exists(self) -> bool:
        return (self.folder / "job.json").is_file()

    def record(self) -> Record:
        record = self._read()
        is_starting = record.state == "starting" and time.time() - record.started < _START_SECONDS
        if not record.is_active or is_starting or self._is_held():
            return record
        record = self._read()  # It may have ended well between the two looks.
        return record.model_copy(update={"state": "interrupted"}) if record.is_active else record

    def cancel(self) -> None:
        """It stops after its present step, and keeps what it has done."""
        if not self.record().is_active:
            raise JobError(f"The job {self.name} is not running.")
        (self.folder / "cancel").touch()

    @property
    def is_stopping(self) -> bool:
        return (self.folder / "cancel").exists()

    def resume(self) -> "Job":
        if (record := self.record()).state == "done":
            raise JobError(f"The job {self.name} has already finished: see {record.out}.")
        return start_job(record.read_spec(), record.out, record.directory)

    def lock(self) -> FileLock:
        return FileLock(self.folder / "lock", thread_local=False)

    def write(self, record: Record) -> None:
        is_progress = record.state == "running"
        write_document(self.folder / "job.json", record, overwrite=True, is_progress=is_progress)

    def fail(self, message: str, state: State = "starting") -> None:
        """For a process that has ended in `state`, and should not have."""
        if self.exists and (record := self._read()).state == state:
            with suppress(OutputError):  # It must not hide the message.
                self.write(record.model_copy(update={"state": "failed", "error": message}))

    def _read(self) -> Record:
        return read_document(self.folder / "job.json", Record, JobError)

    def _is_held(self) -> bool:
        try:
            with self.lock().acquire(timeout=0):
                return False
        except Timeout:
            return True


def list_jobs() -> dict[Job, Record]:
    """Every job with its record, the newest first."""
    records = {}
    for job in map(Job, jobs_folder().iterdir()):
        with suppress(JobError):
            records[job] = job.record()
    return dict(sorted(records.items(), key=lambda entry: -entry[1].started))


def find_job(name: str) -> Job:
    """By its name, or by the place that it writes to."""
    for job in (Job.writing(name), Job(jobs_folder() / Path(name).name)):
        if job.exists:
            return job
    raise JobError(f"There is no job '{name}'. See `stainshift jobs list`.")


def start_job(
    arguments: JobSpec | Sequence[object],
    out: str | PathLike[str] | None = None,
    directory: Path | None = None,
) -> Job:
    """Run a spec, or the words of a `stainshift` command, in a process of its own."""
    spec = arguments if isinstance(arguments, JobSpec) else spec_from_arguments(arguments)
    record = _new_record(spec, out, directory)
    job = Job.writing(out := record.out)
    if job.exists and job.record().is_active:
        raise _busy(job, out)
    job.write(record)
    (job.folder / "cancel").unlink(missing_ok=True)
    flags = 0
    if sys.platform == "win32":
        flags = subprocess.CREATE_NO_WINDOW | subprocess.BELOW_NORMAL_PRIORITY_CLASS
    try:
        with (job.folder / "log.txt").open("wb") as log:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "stainshift", "jobs", "run"],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=record.directory,
                env=ALLOCATOR | os.environ | {JOB_VARIABLE: str(job.folder)},
                start_new_session=True,
                creationflags=flags,
            )
    except OSError as cause:
        job.fail(message := f"The job for {out} cannot be started: {one_line(cause)}.")
        raise JobError(message) from cause
    if sys.platform != "win32":
        os.setpriority(os.PRIO_PROCESS, process.pid, 19)  # The window comes first.
    threading.Thread(target=_watch, args=(process, job, record), daemon=True).start()
    return job


def _watch(process: subprocess.Popen[bytes], job: Job, start: Record) -> None:
    """A process that dies while it starts has not yet taken the lock that would show it."""
    process.wait()
    with suppress(StainShiftError):
        if job.record() == start:
            job.write(start.model_copy(update={"state": "interrupted"}))


def own_job() -> Job | None:
    """The job that this process was started for."""
    return Job(Path(os.environ[JOB_VARIABLE])) if JOB_VARIABLE in os.environ else None


def tracked(work: Iterator[Progress[T]], spec: JobSpec) -> Iterator[Progress[T]]:
    """Do the work in this process, as a job that others can watch and cancel."""
    record = _new_record(spec, own.record().out if (own := own_job()) else None)
    job = Job.writing(record.out)
    try:
        lock = job.lock().acquire(timeout=2)
    except Timeout as cause:
        raise _busy(job, record.out) from cause
    cancel, pace, reported = job.folder / "cancel", Pace(), 0.0
    if not own:
        cancel.unlink(missing_ok=True)

    def report(**changes: object) -> None:
        nonlocal record
        record = record.model_copy(update=changes)
        with suppress(OutputError):  # A full disk here must not hide the work's own message.
            job.write(record)

    with lock, closing(cast(Generator[Progress[T], None, None], work)) as steps:
        stop_when(cancel.exists)
        try:
            report(state="running")
            for step in steps:
                if cancel.exists():
                    steps.close()
                    raise Stopped
                left = pace.seconds_left(step)
                if step.stage != record.stage or time.monotonic() - reported > _REPORT_SECONDS:
                    report(stage=step.stage, done=step.done, total=step.total, seconds_left=left)
                    reported = time.monotonic()
                yield step
            report(state="done")
        except (Stopped, KeyboardInterrupt, GeneratorExit) as stop:
            report(state="cancelled")
            if not isinstance(stop, Stopped):
                raise
            raise JobError(f"Cancelled. To go on: stainshift jobs resume {job.name}") from None
        except Exception as error:
            is_ours = isinstance(error, StainShiftError)
            report(state="failed", error=str(error) if is_ours else one_line(repr(error)))
            raise
        finally:
            stop_when(lambda: False)
    finished = [each for each, found in list_jobs().items() if found.state == "done"]
    for old in finished[_KEPT_FINISHED_JOBS:]:
        shutil.rmtree(old.folder, ignore_errors=True)


def _new_record(
    spec: JobSpec, out: str | PathLike[str] | None, directory: Path | None = None
) -> Record:
    directory = (directory or Path()).absolute()
    if not (out or spec.out):
        raise JobError(f"A job needs {option('out')}.")
    return Record(
        kind=spec.command,
        spec=stored(spec),
        directory=directory,
        out=Path(out).absolute() if out else directory / str(spec.out),
        started=time.time(),
    )


def _busy(job: Job, out: object) -> JobError:
    return JobError(f"The job {job.name} is still writing to {out}. Wait for it, or cancel it.")
