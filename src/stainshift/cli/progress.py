"""A progress bar for long work, and how a run over a cohort ends."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from typer import Exit, echo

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


def end_cohort(rows: Sequence[dict[str, Any]], where: str) -> None:
    """Name each slide that failed, and let the exit status say that one has."""
    errors = [row["error"] for row in rows if row["error"]]
    for error in errors:
        echo(f"Error: {error}", err=True)
    if done := len(rows) - len(errors):
        echo(f"Wrote {done} of {len(rows)} {where}")
    if errors:
        raise Exit(1)
