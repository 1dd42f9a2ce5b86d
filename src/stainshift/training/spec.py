"""What a user can choose about training a classifier or a HistAuGAN."""

import re
from dataclasses import fields, replace
from pathlib import Path
from typing import Annotated, ClassVar, Self

from pydantic import model_validator

from stainshift.core.errors import OptionError, option
from stainshift.core.options import (
    Device,
    Option,
    OutputPath,
    Overwrite,
    Quality,
    Scheduler,
    Seed,
    titled,
)
from stainshift.data.label_rules import LabelRules
from stainshift.data.spec import DataArgument, ReadsData, ReadsLabels
from stainshift.histaugan.presets import PRESETS, Preset
from stainshift.histaugan.spec import DEFAULT_GAN_NAME, Gan
from stainshift.methods import AUGMENTATIONS
from stainshift.models.spec import ENCODER_OPTION, EncoderLike
from stainshift.training.recipes import RECIPES, Recipe

_MIN_STEPS = 300
_RECIPE_TITLES = {"default": "Default", "ren": "As in Ren et al.", "wagner": "As in Wagner et al."}
_ENCODER = replace(
    ENCODER_OPTION,
    help=f"Fit only a head on this frozen encoder, which takes seconds. {ENCODER_OPTION.help}",
    unset="None: train a whole network",
)
# These say how a whole network is trained.
NETWORK_OPTIONS = (
    *("recipe", "steps", "augment", "gan", "arch", "input_size", "pretrained", "batch_size"),
    *("learning_rate", "balance", "erasing", "validation", "patience"),
)

ModelFolder = Annotated[
    OutputPath, Option("Save as", "Folder for the model. Progress goes to OUT.run.")
]
Steps = Annotated[
    int | None, Option("Steps", "How many batches it learns from. More take longer.", minimum=1)
]
LearningRate = Annotated[
    float | None, Option("Learning rate", "The optimiser's highest rate.", minimum=1e-9)
]


class TrainSpec(ReadsLabels, ReadsData):
    """What is None is the recipe's."""

    command: ClassVar = "train"

    data: DataArgument
    out: ModelFolder
    encoder: Annotated[EncoderLike | None, _ENCODER] = None
    recipe: Annotated[
        str,
        Option(
            "Recipe", "Ours, or a paper's. The other options change it.", choices=_RECIPE_TITLES
        ),
    ] = "default"
    steps: Steps = None
    augment: Annotated[
        str | None,
        Option("Augment", "How patches are varied.", choices=AUGMENTATIONS, is_open=True),
    ] = None
    gan: Gan = DEFAULT_GAN_NAME
    patch_size: Annotated[
        int | None, Option("Patch (px)", "Side of a patch cut from slides, in px.", minimum=16)
    ] = None
    patch_mpp: Annotated[
        float | None, Option("Patch µm/px", "µm per pixel of those patches.", minimum=0.01)
    ] = None
    arch: Annotated[str | None, Option("Network", "Any timm backbone, or ren_alexnet.")] = None
    input_size: Annotated[
        int | None, Option("Input (px)", "Side of the network's input.", minimum=16)
    ] = None
    pretrained: Annotated[bool | None, Option("Pretrained", "Download ImageNet weights.")] = None
    batch_size: Annotated[int | None, Option("Batch size", "Patches in each step.", minimum=2)] = (
        None
    )
    learning_rate: LearningRate = None
    balance: Annotated[
        str | None,
        Option(
            "Balance",
            "How to even out rare and common classes.",
            choices=titled("sample", "weight", "none"),
        ),
    ] = None
    erasing: Annotated[
        bool | None, Option("Erasing", "Hide a random box in half of the patches.")
    ] = None
    validation: Annotated[
        float | None,
        Option(
            "Held-out share",
            "Share of the patients to hold out, and stop early by. Default: a fifth test the model "
            "midway, and then train it too. With 0, nothing is tested.",
            minimum=0,
            maximum=0.5,
        ),
    ] = None
    patience: Annotated[
        int | None, Option("Patience", "Stop after so many checks without a gain.", minimum=1)
    ] = None
    tissue: Annotated[
        str | None, Option("Tissue", "What the model is for, such as colon.", unset="As listed")
    ] = None
    features: Annotated[
        Path | None,
        Option(
            "Feature files",
            "With an encoder and slides' labels, read each slide's features from DIR/STEM.h5, "
            "as CLAM and TRIDENT write them.",
            metavar="DIR",
            unset="None",
        ),
    ] = None
    seed: Seed = 0
    device: Device = "auto"
    quality: Quality = True
    scheduler: Scheduler = None
    overwrite: Overwrite = False

    @model_validator(mode="after")
    def _check_encoder(self) -> Self:
        if self.features and not (self.encoder and self.slide_labels):
            needed = f"{option('encoder')} and {option('slide_labels')}"
            raise OptionError(f"{option('features')} needs {needed}.")
        for name in NETWORK_OPTIONS if self.encoder else ():
            if getattr(self, name) != TrainSpec.model_fields[name].default:
                raise OptionError(
                    f"{option(name)} is for training a whole network, and {option('encoder')} "
                    "fits only a head. Leave one of them out."
                )
        return self

    @property
    def rules(self) -> LabelRules:
        return self.label_rules or LabelRules()

    def resolved(self) -> Recipe:
        given = self.model_dump(include={each.name for each in fields(Recipe)}, exclude_none=True)
        if self.arch and not re.match(r"resnet\d", self.arch):
            given["trained_layers"] = ()
        return replace(RECIPES[self.recipe], **given)

    def steps_for(self, patches: int) -> int:
        recipe = self.resolved()
        usual = recipe.passes * patches // recipe.batch_size
        return self.steps or min(max(_MIN_STEPS, usual), recipe.most_steps)


def _preset_option(title: str, name: str, minimum: int, maximum: float = float("inf")) -> Option:
    usual = " or ".join(f"{getattr(each, name):,} ({preset})" for preset, each in PRESETS.items())
    return Option(title, f"{title}. Default: {usual}.", minimum=minimum, maximum=maximum)


class GanSpec(ReadsData):
    """What is None is the preset's."""

    command: ClassVar = "train-gan"

    data: DataArgument
    out: ModelFolder
    preset: Annotated[
        str,
        Option("Preset", "The paper's network needs a GPU.", choices=titled(*PRESETS)),
    ] = "fast"
    steps: Annotated[int | None, _preset_option("Steps", "steps", 1)] = None
    width: Annotated[int | None, _preset_option("Channels", "width", 4, 128)] = None
    crop: Annotated[int | None, _preset_option("Crop (px)", "crop", 32)] = None
    batch_size: Annotated[int | None, _preset_option("Batch size", "batch_size", 2)] = None
    learning_rate: LearningRate = None
    seed: Seed = 0
    device: Device = "auto"
    overwrite: Overwrite = False

    @model_validator(mode="after")
    def _check_multiples(self) -> Self:
        for name, factor in (("crop", 4), ("batch_size", 2)):
            if (getattr(self, name) or 0) % factor:
                raise OptionError(f"{option(name)} must be a multiple of {factor}.")
        return self

    def resolved(self) -> Preset:
        preset = PRESETS[self.preset]
        given = self.model_dump(include={each.name for each in fields(Preset)}, exclude_none=True)
        return replace(
            preset, patch=(self.crop or preset.crop) * preset.patch // preset.crop, **given
        )
