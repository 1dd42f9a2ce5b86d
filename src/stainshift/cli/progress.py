"""A progress bar for long work."""

from collections.abc import Iterable
from typing import TypeVar

from stainshift.core.progress import Progress

T = TypeVar("T")


def with_bar(work: Iterable[Progress[T]]) -> T:
    """Run the work to its end. The bar goes to the terminal only, never into a pipe."""
    from rich import console, progress

    terminal = console.Console(stderr=True)
    columns = progress.TextColumn("{task.description}", markup=False), progress.BarColumn()
    with progress.Progress(
        *columns,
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
