"""What a job's folder says about it: its spec, and how far it has got."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, JsonValue, model_validator
from pydantic_core import to_jsonable_python

from stainshift.core.documents import up_to_version
from stainshift.core.errors import JobError, StainShiftError
from stainshift.core.spec import JobSpec
from stainshift.jobs.catalogue import SPECS, spec_type
from stainshift.jobs.command_line import as_words, command_line, parse_words

State = Literal["starting", "running", "done", "cancelled", "failed", "interrupted"]


class Record(BaseModel):
    """`spec` has the fields that differ from the defaults. Its paths start from `directory`."""

    format: Literal["job"] = "job"
    version: Annotated[int, up_to_version(2)] = 2
    kind: str
    spec: dict[str, JsonValue]
    directory: Path
    out: Path
    started: float
    state: State = "starting"
    stage: str = "Starting"
    done: int = 0
    total: int = 0
    seconds_left: float | None = None
    error: str = ""

    @property
    def is_active(self) -> bool:
        return self.state in ("starting", "running")

    @property
    def arguments(self) -> list[str]:
        fields = spec_type(self.kind).options().values() if self.kind in SPECS else []
        return [*self.kind.split(), *as_words(fields, self.spec)]

    @property
    def command(self) -> str:
        return command_line(self.arguments)

    def read_spec(self) -> JobSpec:
        return spec_type(self.kind).of(**self.spec)

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, stored: object) -> object:
        """Version 1 held a command line. If that was wrong, the job is still listed."""
        if not isinstance(stored, dict) or stored.get("version", 1) != 1:
            return stored
        if not (isinstance(words := stored.get("arguments"), list) and words):
            return stored
        kind, spec = words[0], dict[str, object]()
        with suppress(StainShiftError):
            kind, spec = _parsed([str(word) for word in words])
        # The job must go on with the patches that it began with.
        if {"mpp", "source_mpp"} & spec.keys():
            spec["force_mpp"] = True
        if kind in ("train", "adapt"):
            spec["quality"] = False
        return stored | {"version": 2, "kind": kind, "spec": to_jsonable_python(spec)}


def stored(spec: JobSpec) -> dict[str, JsonValue]:
    values: dict[str, JsonValue] = {}
    for name, info in type(spec).model_fields.items():
        value = getattr(spec, name)
        if not _is_plain(value):
            raise JobError(f"A job cannot store the object given as {name}. Give a name or a path.")
        if value != info.default:
            values[name] = to_jsonable_python(value)
    return values


def command_of(spec: JobSpec) -> str:
    return command_line([*spec.command.split(), *as_words(spec.options().values(), stored(spec))])


def spec_from_arguments(arguments: Sequence[object]) -> JobSpec:
    kind, values = _parsed([str(each) for each in arguments if each != "--background"])
    return spec_type(kind).of(**values)


def _parsed(words: list[str]) -> tuple[str, dict[str, object]]:
    count = 2 if " ".join(words[:2]) in SPECS else 1
    kind = " ".join(words[:count])
    return kind, parse_words(spec_type(kind).options().values(), words[count:])


def _is_plain(value: object) -> bool:
    """Whether JSON gives it back as it was."""
    if isinstance(value, dict | list | tuple):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str | int | float | Path | None)
