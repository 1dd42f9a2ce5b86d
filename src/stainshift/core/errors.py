"""Errors that a user can cause. Each message names the file, the cause and, if known, the cure."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager

_KEYWORDS = {
    "group": "groups",
    **{name: f"{name}=True" for name in ("overwrite", "trust", "force_mpp", "slide_labels")},
}
_is_command = False


class StainShiftError(Exception):
    """Base class of every error that is the input's fault rather than the program's."""

    def __str__(self) -> str:
        return super().__str__() if _is_command else _with_keywords(super().__str__())


class SlideError(StainShiftError):
    """A slide or image cannot be read."""


class NoTissueError(StainShiftError):
    """There is no tissue to work on."""


class DataError(StainShiftError):
    """A table or folder of data cannot be used."""


class StainError(StainShiftError):
    """Stains cannot be fitted, or an array is not an image."""


class ModelError(StainShiftError):
    """A model cannot be loaded or run."""


class UntrustedModelError(ModelError):
    """A model exists only as code, and the user has not said that they trust it."""


class OptionError(StainShiftError):
    """A setting is out of range, or names something unknown."""


class OutputError(StainShiftError):
    """A result cannot be written."""


class OutputExistsError(OutputError):
    """Writing would replace something, and the user has not asked for that."""


class StudyError(StainShiftError):
    """A review study, its answers or its key cannot be used."""


class JobError(StainShiftError):
    """A job cannot be found, started or stopped."""


class DamagedSlideWarning(UserWarning):
    """Part of a slide cannot be decoded."""


def option(name: str) -> str:
    """How a message names an option, such as `option("batch_size")`. The mark is plain text, so
    it outlives a worker, a table or a job's record, and a widget can still tell it apart."""
    return f"`--{name.replace('_', '-')}`"


def with_titles(message: str, titles: Mapping[str, str]) -> str:
    """The message for a widget, where each option is known by the title of its control."""
    for name, title in titles.items():
        for mark in (option(name), _with_keywords(option(name))):
            message = message.replace(mark, f"“{title}”")
    return message


@contextmanager
def naming_flags() -> Iterator[None]:
    """While a command runs, errors name options by their flags, and not as Python's keywords."""
    global _is_command
    was_command, _is_command = _is_command, True
    try:
        yield
    finally:
        _is_command = was_command


def _with_keywords(message: str) -> str:
    def keyword(flag: re.Match[str]) -> str:
        name = flag[2].replace("-", "_")
        return f"`{name}=False`" if flag[1] else f"`{_KEYWORDS.get(name, name)}`"

    return re.sub(r"`--(no-)?([a-z-]+)`", keyword, message)


def require_choice(kind: str, name: str, choices: Collection[str]) -> str:
    if name not in choices:
        raise OptionError(f"Unknown {kind} '{name}'. Choose from: {', '.join(choices)}.")
    return name


def one_line(cause: object) -> str:
    """Another library's message, fit to stand inside one of ours."""
    return " ".join(str(cause).split())[:300].rstrip(".")
