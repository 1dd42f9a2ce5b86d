"""The `stainshift` command. Commands import what they need when they run, so help is instant."""

import sys
import warnings
from typing import Any

import typer

from stainshift.cli import gans, models, slides, stains, windows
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
    *(models.train, models.evaluate, models.context),
    *(gans.train_gan, gans.gallery, gans.shift),
):
    app.command()(command)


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
        sys.exit(f"Error: {error}")
