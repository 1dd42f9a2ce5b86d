"""A spec is all that a user chooses about one job.

The Python call validates it, the command fills it, the job's record stores it, and a widget's form
is built from it. A new option is a new field, annotated with an `Option`.
"""

import dataclasses
from difflib import get_close_matches
from inspect import Parameter, get_annotations
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Self, TypeVar, get_origin

from pydantic import (
    BaseModel,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from stainshift.core.errors import OptionError, one_line
from stainshift.core.options import Field, Option, first_type

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Settings = TypeVar("Settings", bound="DataclassInstance")


class Spec(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        arbitrary_types_allowed=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
    )

    command: ClassVar[str]

    @classmethod
    def of(cls, /, **values: object) -> Self:
        """Whatever is wrong with the values is one of our errors, on one line."""
        try:
            return cls.model_validate(values)
        except ValidationError as cause:
            raise OptionError(cls._problem(cause)) from None

    @classmethod
    def options(cls) -> dict[str, Field]:
        """Those of the command and the form: its own first, then those of the shared groups."""
        names = [name for base in cls.__mro__ for name in get_annotations(base)]
        return {
            name: Field(
                name,
                info.annotation,
                Parameter.empty if info.is_required() else info.default,
                described,
            )
            for name in names
            if (info := cls.model_fields.get(name))
            for described in info.metadata
            if isinstance(described, Option)
        }

    def fill(self, settings: type[Settings], **others: object) -> Settings:
        """A dataclass of the code that does the work, from the fields of the same names."""
        shared = {each.name for each in dataclasses.fields(settings)} & set(type(self).model_fields)
        return settings(**{name: getattr(self, name) for name in shared} | others)

    @field_validator("*", mode="before")
    @classmethod
    def _loosen(cls, value: object, info: ValidationInfo) -> object:
        """Any path will do for a `Path`, and one name for a list of them."""
        value = Path(value) if isinstance(value, PathLike) else value
        is_list = get_origin(first_type(cls.model_fields[str(info.field_name)].annotation)) is list
        return [value] if is_list and isinstance(value, str | Path) else value

    @model_validator(mode="after")
    def _check_limits(self) -> Self:
        for name, field in self.options().items():
            field.check(getattr(self, name))
        return self

    @classmethod
    def _problem(cls, error: ValidationError) -> str:
        problem = error.errors()[0]
        name = str(problem["loc"][0]) if problem["loc"] else cls.command
        label = field.label if (field := cls.options().get(name)) else name
        if problem["type"] == "extra_forbidden":
            similar = get_close_matches(name, cls.model_fields, 1)
            hint = f" Did you mean '{similar[0]}'?" if similar else ""
            return f"{cls.command} has no option '{name}'.{hint}"
        if problem["type"] == "missing" and len(problem["loc"]) == 1:
            return f"{cls.command} needs {label}."
        given = one_line(repr(problem["input"]))[:60]
        return f"{label} cannot be {given}. {one_line(problem['msg'])}."


class JobSpec(Spec):
    """Of work that can run in the background."""

    out: Path | None

    def check(self) -> None:
        """Fail now, and not in the background, for what is quick to find out from the inputs."""
