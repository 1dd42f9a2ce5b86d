"""What a user can choose about training."""

from dataclasses import dataclass, replace
from typing import Literal

from stainshift.core.errors import OptionError, require_choice
from stainshift.histaugan.presets import PRESETS, Preset

DEFAULT_ARCHITECTURE = "mobilenetv3_large_100.ra_in1k"
_PASSES = 6
_STEP_RANGE = (300, 3000)


@dataclass(frozen=True)
class TrainSettings:
    arch: str = DEFAULT_ARCHITECTURE
    augment: str = "stain-strong"
    seed: int = 0
    steps: int | None = None
    input_size: int | None = None
    pretrained: bool = True
    tissue: str | None = None
    device: str = "auto"
    gan: str | None = None
    batch_size: int = 32
    label_level: Literal["patch", "slide"] = "patch"
    learning_rate: float = 1e-3

    def __post_init__(self) -> None:
        require_choice("label level", self.label_level, ("patch", "slide"))
        _require_at_least(self, steps=1, input_size=16, batch_size=2)

    def steps_for(self, tiles: int) -> int:
        least, most = _STEP_RANGE
        return self.steps or min(max(least, _PASSES * tiles // self.batch_size), most)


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


def _require_at_least(settings: object, **least: int) -> None:
    for name, limit in least.items():
        if (value := getattr(settings, name)) is not None and value < limit:
            raise OptionError(f"{name} must be at least {limit}, not {value}.")
