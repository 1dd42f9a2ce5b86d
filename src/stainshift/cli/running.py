"""Running a command's long work."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

from rich import console, progress

from stainshift.cli.commands import COMMANDS
from stainshift.core.progress import Progress
from stainshift.core.spec import JobSpec
from stainshift.jobs.background import own_job, tracked
from stainshift.parallel.processes import early_worker
from stainshift.slides.formats import SUFFIXES

T = TypeVar("T")


def worker_for(data: object, scheduler: str | None, module: str) -> AbstractContextManager[None]:
    """A cohort's worker imports `module` while this process imports its own libraries."""
    is_needed = not (scheduler or str(data).lower().endswith(SUFFIXES))
    return early_worker(module) if is_needed else nullcontext()


def run(work: Iterator[Progress[T]], spec: JobSpec) -> T:
    """To its end. The bar goes to the terminal only, never into a pipe."""
    if COMMANDS[spec.command].is_job or own_job():
        work = tracked(work, spec)
    terminal = console.Console(stderr=True)
    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=terminal,
        transient=True,
        disable=not terminal.is_terminal,
    ) as bar:
        task, stage = bar.add_task("Preparing", total=None), ""
        for step in work:
            if step.stage != stage:
                bar.reset(task, description=(stage := step.stage))
            bar.update(task, completed=step.done, total=step.total)
    return step.result
