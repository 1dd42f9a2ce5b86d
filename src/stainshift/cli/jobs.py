"""Commands that manage jobs, and running a command as one."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar

from typer import Argument, Exit, Typer, echo

from stainshift.cli.progress import with_bar
from stainshift.core.progress import Progress, time_left

T = TypeVar("T")
Name = Annotated[str, Argument(metavar="JOB", help="Its name in the list, or its --out.")]

app = Typer(help="List, cancel and resume long runs.", no_args_is_help=True, rich_markup_mode=None)


def leave_in_background(is_wanted: bool, out: Path) -> None:
    if is_wanted:
        from stainshift.jobs.background import start_job

        echo(f"Started the job {start_job(sys.argv[1:], out).name}. See `stainshift jobs list`.")
        raise Exit


def as_job(work: Iterator[Progress[T]], out: Path) -> T:
    from stainshift.jobs.background import tracked

    return with_bar(tracked(work, sys.argv[1:], out))


def end_cohort(rows: Sequence[dict[str, Any]], where: str, job: Path | None = None) -> None:
    """Name each slide that failed, and let the exit status and the job say that one has."""
    from stainshift.jobs.background import Job
    from stainshift.jobs.ledger import errors_of

    for error in (errors := errors_of(rows)):
        echo(f"Error: {error}", err=True)
    if done := len(rows) - len(errors):
        echo(f"Wrote {done} of {len(rows)} {where}")
    if errors:
        if job:
            Job.writing(job).fail(f"{len(errors)} of {len(rows)} failed. {errors[0]}", "done")
        raise Exit(1)


@app.command("list")
def show() -> None:
    """List the jobs, newest first."""
    from stainshift.jobs.background import list_jobs

    for job, record in (jobs := list_jobs()).items():
        echo(f"{job.name}  {record.state:<11}  {record.arguments[0]:<9}  {record.out}")
        if record.state != "done":
            count = f" {record.done / record.total:.0%}" if record.total else ""
            left = time_left(record.seconds_left) * record.is_active
            echo(f"          {record.error or record.stage + count + left}")
    if not jobs:
        echo("There are no jobs.")


@app.command()
def cancel(job: Name) -> None:
    """Stop a job. It keeps what it has done."""
    from stainshift.jobs.background import find_job

    find_job(job).cancel()
    echo("It will stop after its present step.")


@app.command()
def resume(job: Name) -> None:
    """Go on with a cancelled, failed or interrupted job, in the background."""
    from stainshift.jobs.background import find_job

    echo(f"Resumed the job {find_job(job).resume().name}.")
