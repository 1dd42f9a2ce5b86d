"""What a user can choose about making a blinded study."""

from pathlib import Path
from typing import Annotated, ClassVar, Self

from pydantic import Field, field_validator, model_validator

from stainshift.core.errors import OptionError
from stainshift.core.options import Device, Domains, Option, OutputPath, Quality, Trust
from stainshift.data.spec import DataArgument, ReadsData
from stainshift.evaluation.ssim import MIN_SIDE
from stainshift.histaugan.spec import DEFAULT_GAN_NAME, Gan
from stainshift.methods import NORMALISERS
from stainshift.models.spec import ModelLike, ModelOption, Reference
from stainshift.review.definitions import parse_definitions
from stainshift.review.study import MAX_CASES
from stainshift.slides.spec import InArea

_MAX_PAIRS = MAX_CASES * 3 // 4  # The rest is for controls.

KeyFile = Annotated[Path, Option("Key", "The key, which the rater must not get.", metavar="FILE")]
Definitions = Annotated[
    dict[str, str],
    Option(
        "Class meanings",
        "What the rater is told that a class means. Common classes have a meaning already.",
        flag="define",
        metavar="CLASS=MEANING",
        parse=parse_definitions,
    ),
]


class StudySpec(ReadsData):
    """Without a `seed`, nobody can work out the draw or the order."""

    data: DataArgument
    out: Annotated[OutputPath, Option("Save as", "A new folder, for the rater.", metavar="STUDY")]
    key: KeyFile
    seed: Annotated[
        int | None, Option("Seed", "Repeats a draw. Default: a fresh one.", unset="A fresh one")
    ] = None
    quality: Quality = True


class ReviewSpec(StudySpec, InArea):
    """HistAuGAN gives each tile a random style, in `domain` if that is given."""

    command: ClassVar = "review new"

    methods: Annotated[
        list[str],
        Option(
            "Methods",
            "A restaining method to review.",
            is_main=True,
            flag="method",
            choices=NORMALISERS | {"histaugan": "HistAuGAN"},
        ),
    ]
    reference: Reference = "centre-0"
    gan: Gan = DEFAULT_GAN_NAME
    domain: Domains = None
    tiles: Annotated[
        int,
        Option(
            "Tiles",
            "How many tiles to show for each method.",
            is_main=True,
            minimum=1,
            maximum=_MAX_PAIRS,
        ),
    ] = 20
    side: Annotated[
        int,
        Option("Side (px)", "The side of a tile, in pixels.", minimum=MIN_SIDE, maximum=1024),
    ] = 512
    outlined: Annotated[
        bool, Option("Only inside the annotations", "Take tiles only from inside outlines.")
    ] = False

    @field_validator("methods")
    @classmethod
    def _distinct(cls, methods: list[str]) -> list[str]:
        return list(dict.fromkeys(methods))

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if not 1 <= self.tiles * len(self.methods) <= _MAX_PAIRS:
            raise OptionError(f"A study needs a method, and from 1 to {_MAX_PAIRS} pairs in all.")
        return self


class LabellingSpec(StudySpec):
    command: ClassVar = "review label"

    model: ModelOption
    patches: Annotated[
        int,
        Option(
            "Patches",
            "How many patches the rater labels.",
            is_main=True,
            minimum=2,
            maximum=MAX_CASES,
        ),
    ] = 50
    definitions: Definitions = Field(default={})
    device: Device = "auto"


class AuditSpec(StudySpec):
    command: ClassVar = "review audit"

    model: ModelOption
    against: Annotated[
        ModelLike,
        Option(
            "Old model",
            "The model to compare with, as it was before adapting.",
            is_main=True,
            metavar="MODEL",
        ),
    ]
    patches: Annotated[
        int,
        Option(
            "Patches",
            "How many patches the rater labels.",
            is_main=True,
            minimum=10,
            maximum=MAX_CASES,
        ),
    ] = 100
    definitions: Definitions = Field(default={})
    device: Device = "auto"
    trust: Trust = False
