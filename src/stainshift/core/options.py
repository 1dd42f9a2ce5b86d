"""How an option is described, once for its command and its form, and those that many share.

Nothing here imports pydantic, so that `stainshift info` need not.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from inspect import Parameter
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, NewType, Union, get_args, get_origin

from stainshift.core.errors import OptionError, option, require_choice

# A form gives each of these types its own picker.
DataPath = NewType("DataPath", Path)
OutputPath = NewType("OutputPath", Path)
ModelName = NewType("ModelName", str)
EncoderName = NewType("EncoderName", str)
GanName = NewType("GanName", str)
ReferenceName = NewType("ReferenceName", str)
Resolution = NewType("Resolution", float)


@dataclass(frozen=True, eq=False)
class Option:
    """Annotates a field. A field without one can be set from Python only."""

    title: str  # of its control
    help: str  # the command's help, and the control's tooltip
    is_main: bool = False  # on a form's first screen, not folded away
    is_argument: bool = False  # given by position
    flag: str = ""  # if it is not the field's name
    metavar: str | None = None
    unset: str = "Default"  # what a form shows for None
    minimum: float = -math.inf
    maximum: float = math.inf
    choices: Mapping[str, str] | None = None  # with their titles
    is_open: bool = False  # the choices are not all that is allowed
    parse: Callable[[Sequence[str]], object] | None = None  # from the texts of a repeated option


@dataclass(frozen=True)
class Field:
    """A field of a spec, or a parameter of a command, with its `Option`."""

    name: str
    annotation: object
    default: object
    option: Option

    @property
    def flag(self) -> str:
        return self.option.flag or self.name

    @property
    def is_required(self) -> bool:
        return self.default is Parameter.empty

    @property
    def is_optional(self) -> bool:
        return NoneType in get_args(self.annotation)

    @property
    def kind(self) -> object:
        """The first type of a union, which commands and forms give. The rest are for Python."""
        return first_type(self.annotation)

    @property
    def is_repeated(self) -> bool:
        return bool(self.option.parse) or get_origin(self.kind) is list

    @property
    def label(self) -> str:
        """As a message names it."""
        return self.name if self.option.is_argument else option(self.flag)

    def check(self, value: object) -> None:
        low, high, choices = self.option.minimum, self.option.maximum, self.option.choices
        for each in value if isinstance(value, list) else [value]:
            if isinstance(each, int | float) and not low <= each <= high:
                limits = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
                raise OptionError(f"{self.label} must be {limits}, not {each:g}.")
            if isinstance(each, str) and choices and not self.option.is_open:
                require_choice(self.flag.replace("_", " "), each, choices)


def first_type(annotation: object) -> object:
    return get_args(annotation)[0] if get_origin(annotation) in (Union, UnionType) else annotation


def titled(*names: str) -> dict[str, str]:
    """Choices whose names will do as titles."""
    return {name: name.capitalize() for name in names}


def domain_weights(texts: Sequence[str]) -> dict[str, float]:
    weights: dict[str, float] = {}
    for text in texts:
        name, _, weight = text.rpartition("=") if "=" in text else (text, "", "1")
        try:
            weights[name] = weights.get(name, 0) + float(weight.replace(",", "."))
        except ValueError as cause:
            raise OptionError(f"{option('domain')} {text}: the weight must be a number.") from cause
    return weights


SlideFile = Annotated[Path, Option("Slide", "A slide or image.", is_argument=True, metavar="SLIDE")]
Mpp = Annotated[
    Resolution | None,
    Option("Resolution", "µm per pixel. In a folder or table, only for images that record none."),
]
ForceMpp = Annotated[
    bool, Option("Force the resolution", "The given µm per pixel replace every image's own value.")
]
Encoding = Annotated[
    str | None,
    Option("Encoding", "Text encoding of a CSV table, if it is not UTF-8.", unset="UTF-8"),
]
Region = Annotated[
    tuple[int, int, int, int] | None,
    Option("Region", "Only this area, in level-0 pixels.", metavar="X Y WIDTH HEIGHT"),
]
Domains = Annotated[
    dict[str, float] | str | None,
    Option(
        "Domains", "A HistAuGAN domain to mix in.", metavar="NAME[=WEIGHT]", parse=domain_weights
    ),
]
Seed = Annotated[int, Option("Seed", "The same seed gives the same result.")]
Device = Annotated[str, Option("Device", "Where to compute: auto, cpu, cuda, cuda:N or mps.")]
Scheduler = Annotated[
    str | None,
    Option(
        "Cluster",
        "Read the slides on this Dask cluster, which sees your files.",
        metavar="ADDRESS",
        unset="This machine",
    ),
]
Workers = Annotated[
    int | None,
    Option("Workers", "Worker processes on this machine. Default: one for each GPU.", minimum=1),
]
Quality = Annotated[
    bool, Option("Leave out pen, folds and blur", "Leave out pen, folds and areas out of focus.")
]
Overwrite = Annotated[bool, Option("Replace earlier results", "Replace earlier results.")]
Trust = Annotated[
    bool, Option("Trust this model’s code", "Allow a TorchScript model, which is program code.")
]
