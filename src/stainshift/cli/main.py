"""The `stainshift` command."""

import codecs
import io
import os
import sys
import warnings

from typer.core import TyperCommand, TyperGroup

from stainshift.cli.commands import COMMANDS, GROUPS, load_command
from stainshift.core.errors import StainShiftError, naming_flags
from stainshift.parallel.start_up import shorten_start_and_exit

_PLAIN = str.maketrans({"µ": "u", "²": "2", "×": "x", "–": "-", "−": "-", "’": "'", "…": "..."})


class _Group(TyperGroup):
    """It lists empty commands, and loads the one that is chosen."""

    def __init__(self, name: str = "") -> None:
        super().__init__(name=name, help=GROUPS[name], no_args_is_help=True, rich_markup_mode=None)
        for path, entry in COMMANDS.items():
            group, _, command = path.rpartition(" ")
            if group == name:
                self.add_command(TyperCommand(command, help=entry.help, hidden=not entry.help))
            elif not name and group not in self.commands:
                self.add_command(_Group(group))

    def resolve_command(self, ctx, args):  # type: ignore[no-untyped-def]  # typer's private types
        name, command, rest = super().resolve_command(ctx, args)
        path = f"{self.name} {name}".strip()
        return name, load_command(path) if path in COMMANDS else command, rest


@naming_flags()
def main() -> None:
    shorten_start_and_exit()
    _print_in_any_encoding()
    _print_warnings_plainly()
    try:
        _Group().main(prog_name="stainshift")
    except StainShiftError as error:
        _tell_own_job(str(error))
        sys.exit(f"Error: {error}")
    except BaseException as error:
        _tell_own_job(f"It ended before any work ({error!r}). See log.txt in the job's folder.")
        raise


def _print_in_any_encoding() -> None:
    """What a console or pipe cannot hold, such as µ under cp932, is spelled plainly or escaped."""

    def respell(error: UnicodeError) -> tuple[str, int]:
        assert isinstance(error, UnicodeEncodeError)
        text = error.object[error.start : error.end].translate(_PLAIN)
        return text.encode("ascii", "backslashreplace").decode(), error.end

    codecs.register_error("stainshift", respell)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="stainshift")


def _print_warnings_plainly() -> None:
    usual = warnings.formatwarning

    def format_warning(
        message: Warning | str,
        category: type[Warning],
        filename: str,
        lineno: int,
        line: str | None = None,
    ) -> str:
        if issubclass(category, UserWarning):
            return f"Warning: {message}\n"
        return usual(message, category, filename, lineno, line)

    warnings.formatwarning = format_warning


def _tell_own_job(message: str) -> None:
    if "STAINSHIFT_JOB" in os.environ:
        from stainshift.jobs.background import own_job

        if job := own_job():
            job.fail(message)
