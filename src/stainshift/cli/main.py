"""The `stainshift` command. Commands import what they need when they run, so help is instant."""

import os
import sys
import warnings
from typing import Any

import typer

from stainshift.cli import gans, jobs, models, review, shift, slides, stains, training, windows
from stainshift.core.errors import DamagedSlideWarning, StainShiftError

app = typer.Typer(
    help="Whole-slide heatmaps and stain comparison for H&E. For research only.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    *(windows.demo, windows.view, slides.info, slides.heatmap),
    *(stains.compare, stains.restain, stains.profile),
    *(training.train, training.adapt, models.evaluate, models.export, models.context),
    *(gans.train_gan, gans.gallery, shift.shift),
):
    app.command()(command)
app.add_typer(review.app, name="review")
app.add_typer(jobs.app, name="jobs")


def main() -> None:
    usual = warnings.formatwarning

    def format_warning(message: Any, category: type[Warning], *rest: Any, **named: Any) -> str:
        if category is DamagedSlideWarning:
            return f"Warning: {message}\n"
        return usual(message, category, *rest, **named)

    warnings.formatwarning = format_warning
    try:
        app(prog_name="stainshift")
    except StainShiftError as error:
        _tell_own_job(str(error))
        sys.exit(f"Error: {error}")
    except BaseException as error:
        _tell_own_job(f"It ended before any work ({error!r}). See log.txt in the job's folder.")
        raise


def _tell_own_job(message: str) -> None:
    if "STAINSHIFT_JOB" in os.environ:
        from stainshift.jobs.background import own_job

        if job := own_job():
            job.fail(message)
