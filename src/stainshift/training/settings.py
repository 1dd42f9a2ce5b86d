"""What a user can choose about training."""

import re
from dataclasses import dataclass, field, fields, replace
from typing import Any

from stainshift.core.errors import OptionError, require_choice
from stainshift.data.label_rules import LabelRules
from stainshift.histaugan.presets import PRESETS, Preset
from stainshift.methods import ADAPTATIONS
from stainshift.training.recipes import RECIPES, Recipe

_MIN_STEPS = 300


@dataclass(frozen=True)
class TrainSettings:
    """What is None is the recipe's. `validation` is the share of the patients held out to stop
    early by. `balance` is "sample", "weight" or "none"."""

    recipe: str = "default"
    arch: str | None = None
    pretrained: bool | None = None
    augment: str | None = None
    gan: str | None = None
    erasing: bool | None = None
    balance: str | None = None
    validation: float | None = None
    patience: int | None = None
    steps: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    input_size: int | None = None
    patch_size: int | None = None
    patch_mpp: float | None = None
    labels: LabelRules = field(default_factory=LabelRules)
    tissue: str | None = None
    seed: int = 0
    device: str = "auto"

    def __post_init__(self) -> None:
        require_choice("recipe", self.recipe, RECIPES)
        require_choice("balance", self.balance or "none", ("sample", "weight", "none"))
        _require_at_least(self, steps=1, input_size=16, patch_size=16, batch_size=2, patience=1)
        _require_at_least(self, validation=0, learning_rate=1e-9, patch_mpp=0.01)
        if (self.validation or 0) > 0.5:
            raise OptionError(f"The validation share is at most 0.5, not {self.validation:g}.")

    def resolved(self) -> Recipe:
        given: dict[str, Any] = {f.name: getattr(self, f.name, None) for f in fields(Recipe)}
        if self.arch and not re.match(r"resnet\d", self.arch):
            given["trained_layers"] = ()
        return replace(RECIPES[self.recipe], **{n: v for n, v in given.items() if v is not None})

    def steps_for(self, patches: int) -> int:
        recipe = self.resolved()
        usual = recipe.passes * patches // recipe.batch_size
        return self.steps or min(max(_MIN_STEPS, usual), recipe.most_steps)


@dataclass(frozen=True)
class AdaptSettings:
    """What is None is the method's own. `references` is the size of an ensemble. `pair_head` is
    "difference", or "concatenated" as printed in Ren et al. `labels` is for the source data."""

    method: str = "auto"
    steps: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    references: int | None = None
    pair_head: str = "difference"
    labels: LabelRules | None = None
    seed: int = 0
    device: str = "auto"

    def __post_init__(self) -> None:
        require_choice("method", self.method, ADAPTATIONS)
        require_choice("pair head", self.pair_head, ("difference", "concatenated"))
        _require_at_least(self, steps=1, batch_size=4, references=1, learning_rate=1e-9)
        if (self.references or 0) > 100:
            raise OptionError(f"An ensemble has at most 100 references, not {self.references}.")


@dataclass(frozen=True)
class GanSettings:
    """What is None is the preset's."""

    preset: str = "fast"
    seed: int = 0
    steps: int | None = None
    width: int | None = None
    crop: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    device: str = "auto"

    def __post_init__(self) -> None:
        require_choice("preset", self.preset, PRESETS)
        _require_at_least(self, steps=1, width=4, crop=32, batch_size=2)
        if (self.crop or 0) % 4 or (self.batch_size or 0) % 2 or (self.width or 0) > 128:
            raise OptionError("The crop is a multiple of 4, the batch even, the width at most 128.")

    def resolved(self) -> Preset:
        preset = PRESETS[self.preset]
        names = "steps", "width", "crop", "batch_size", "learning_rate"
        given = {name: value for name in names if (value := getattr(self, name))}
        return replace(
            preset, patch=(self.crop or preset.crop) * preset.patch // preset.crop, **given
        )


def _require_at_least(settings: object, **least: float) -> None:
    for name, limit in least.items():
        if (value := getattr(settings, name)) is not None and not value >= limit:
            raise OptionError(f"{name} must be at least {limit}, not {value}.")
