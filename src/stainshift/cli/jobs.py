"""Commands that manage jobs."""

from typing import Annotated

from typer import echo

from stainshift.cli.commands import function_of
from stainshift.core.errors import JobError
from stainshift.core.options import Option
from stainshift.core.progress import time_left
from stainshift.jobs.background import find_job, list_jobs, own_job

Name = Annotated[
    str,
    Option("Job", "The job's name in the list, or its output.", is_argument=True, metavar="JOB"),
]


def show() -> None:
    for job, record in (jobs := list_jobs()).items():
        echo(f"{job.name}  {record.state:<11}  {record.kind:<9}  {record.out}")
        if record.state != "done":
            count = f" {record.done / record.total:.0%}" if record.total else ""
            left = time_left(record.seconds_left) * record.is_active
            echo(f"          {record.error or record.stage + count + left}")
    if not jobs:
        echo("There are no jobs.")


def cancel(job: Name) -> None:
    find_job(job).cancel()
    echo("It will stop after its present step.")


def resume(job: Name) -> None:
    echo(f"Resumed the job {find_job(job).resume().name}.")


def run() -> None:
    if not (job := own_job()):
        raise JobError("This process was not started for a job. See `stainshift jobs resume`.")
    spec = job.record().read_spec()
    function_of(spec.command)(spec)
