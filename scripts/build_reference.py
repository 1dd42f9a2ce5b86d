"""Write docs/reference.md from the commands' help and the public names' docstrings.

python scripts/build_reference.py
"""

import inspect
import re
import sys
from collections import Counter
from pathlib import Path

import stainshift
from stainshift.cli.commands import COMMANDS, load_command

PAGE = Path(__file__).parent.parent / "docs" / "reference.md"
SHARED_BY = 4  # An option of so many commands is described once.
INTRODUCTION = """\
# Reference

This page lists every command, option and Python name. `scripts/build_reference.py` writes it from
the code. For examples, see [Working with commands](commands.md) and [Python](python.md).
"""
# Those that are meant for users. A class's other members serve StainShift itself.
MEMBERS = {
    "Classifier": "classes for_slide",
    "Heatmap": "at class_areas hot_spots is_incomplete remarks shift to_dataframe vote",
    "RatingSession": "next_open record",
    "Slide": "damaged read scenes thumbnail to_dask",
    "SlideFeatures": "coords to_dask",
}
TABLE = "| Option | Default | Meaning |\n|---|---|---|\n"


def option_row(option):
    if option.param_type_name == "argument":
        name = option.metavar
    else:
        name = f"{' / '.join(option.opts + option.secondary_opts)} {option.metavar or ''}".strip()
    default = "on" if option.default is True else option.default
    default = "" if default is None or default is False else default
    return f"| `{name}` | {'required' if option.required else default} | {option.help} |\n"


def commands_section():
    commands = {name: load_command(name) for name, entry in COMMANDS.items() if entry.help}
    uses = Counter(
        option_row(option)
        for command in commands.values()
        for option in command.params
        if option.param_type_name == "option" and not option.required
    )
    shared = {row for row, count in uses.items() if count >= SHARED_BY}
    yield "## Commands\n"
    for name, command in commands.items():
        yield f"### stainshift {name}\n\n{command.help}\n"
        rows = {option_row(option): option for option in command.params}
        if own := [row for row in rows if row not in shared]:
            yield TABLE + "".join(own)
        if flags := sorted(f"`{option.opts[0]}`" for row, option in rows.items() if row in shared):
            yield f"It takes these [shared options](#shared-options): {', '.join(flags)}.\n"
    yield "## Shared options\n"
    yield TABLE + "".join(sorted(shared))


def call_of(name, function):
    """Without the annotations, which name private types."""
    parameters = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(function).parameters.values()
        if each.name not in ("self", "cls")
    ]
    return f"{name}{inspect.Signature(parameters)}"


def description(function):
    """A sentence that points to a spec becomes the list of that spec's keywords."""
    text = " ".join((function.__doc__ or "").split())
    if not (sentence := re.search(r"The options are [^.]*`(\w+Spec)`[^.]*\.", text)):
        return text
    spec = getattr(sys.modules[function.__module__], sentence[1])
    named = {*inspect.signature(function).parameters, "has_rules"}
    keywords = ", ".join(f"`{name}`" for name in sorted(spec.model_fields) if name not in named)
    link = f"[`stainshift {spec.command}`](#stainshift-{spec.command.replace(' ', '-')})"
    return text.replace(sentence[0], f"Its options are like those of {link}: {keywords}.")


def member_line(kind, name):
    member = inspect.getattr_static(kind, name)
    shown = call_of(name, member) if inspect.isfunction(member) else name
    return f"- `.{shown}` {description(member)}".rstrip() + "\n"


def python_section():
    public = {name: getattr(stainshift, name) for name in stainshift.__all__}
    yield "## Python functions\n\nEach is a name of the package, such as `stainshift.adapt`.\n"
    for name, function in public.items():
        if not inspect.isclass(function):
            yield f"**`{call_of(name, function)}`**\n{description(function)}".strip() + "\n"
    yield "## Python classes\n"
    for name, kind in public.items():
        if inspect.isclass(kind):
            yield f"**`{name}`**\n{description(kind)}\n"
            if name in MEMBERS:
                yield "".join(member_line(kind, each) for each in MEMBERS[name].split())


def reference():
    return "\n".join([INTRODUCTION, *commands_section(), *python_section()])


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8", newline="\n")
