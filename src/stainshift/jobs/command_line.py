"""Options as the words of a command line, in both directions."""

import os
import shlex
import subprocess
from collections.abc import Callable, Iterable, Mapping, Sequence
from inspect import Parameter, Signature
from typing import Annotated, get_args, get_origin

import typer
from typer.core import TyperCommand

from stainshift.core.errors import OptionError, one_line
from stainshift.core.options import Field, first_type

Values = dict[str, object]


def build_command(
    name: str, about: str, fields: Sequence[Field], run: Callable[[Values], object]
) -> TyperCommand:
    """`run` gets the values that differ from the defaults."""

    def callback(**values: object) -> object:
        given: Values = {}
        for field in fields:
            if (value := values[field.name]) not in (None, [], field.default):
                parse = field.option.parse
                given[field.name] = parse(value) if parse and isinstance(value, list) else value
        return run(given)

    parameters = [_parameter(field) for field in fields]
    callback.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    callback.__annotations__ = {each.name: each.annotation for each in parameters}
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command(name, help=about)(callback)
    command = typer.main.get_command(app)
    assert isinstance(command, TyperCommand)
    return command


def parse_words(fields: Iterable[Field], words: Sequence[str]) -> Values:
    command = build_command("stainshift", "", list(fields), lambda values: values)
    try:
        context = command.make_context("stainshift", list(words), help_option_names=[])
    except Exception as cause:  # Typer does not export the class of its usage errors.
        raise OptionError(f"{shlex.join(words)}: {one_line(cause)}.") from cause
    return command.invoke(context)


def as_words(fields: Iterable[Field], values: Mapping[str, object]) -> list[str]:
    """`values` are as JSON holds them."""
    words: list[str] = []
    for field in sorted(fields, key=lambda field: not field.option.is_argument):
        if (value := values.get(field.name)) is None:
            continue
        flag, texts = _flag(field.flag), _texts(value)
        if field.option.is_argument:
            words += texts
        elif isinstance(value, bool):
            words.append(flag if value else _flag(f"no_{field.flag}"))
        elif field.is_repeated:
            words += [word for text in texts for word in (flag, text)]
        else:
            words += [flag, *texts]
    return words


def command_line(arguments: Sequence[str]) -> str:
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join(["stainshift", *arguments])


def _texts(value: object) -> list[str]:
    if isinstance(value, dict):
        return [f"{name}={','.join(_texts(each))}" for name, each in value.items()]
    return [str(each) for each in (value if isinstance(value, list) else [value])]


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _parameter(field: Field) -> Parameter:
    option, names = field.option, _flag(field.flag)
    listing = "Known names" if option.is_open else "One of"
    text = option.help + (f" {listing}: {', '.join(option.choices)}." if option.choices else "")
    text += " It can be repeated." * (
        get_origin(field.kind) in (list, dict) and not option.is_argument
    )
    if field.kind is bool and field.default is not False:
        names += f"/{_flag(f'no_{field.flag}')}"
    info = (
        typer.Argument(help=text, metavar=option.metavar)
        if option.is_argument
        else typer.Option(names, help=text, metavar=option.metavar)
    )
    kind = list[str] if option.parse else _plain(field.kind)
    default = None if field.is_repeated and not field.is_required else field.default
    annotation = Annotated[kind, info]  # type: ignore[valid-type]
    return Parameter(field.name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _plain(kind: object) -> object:
    """The built-in type behind a picker's."""
    if get_origin(kind) is list:
        return list[_plain(first_type(get_args(kind)[0]))]  # type: ignore[misc]
    return getattr(kind, "__supertype__", kind)
