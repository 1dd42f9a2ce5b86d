"""What a user can choose about supervised training."""

from dataclasses import dataclass

from stainshift.core.errors import OptionError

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
    batch_size: int = 32
    learning_rate: float = 1e-3

    def __post_init__(self) -> None:
        for name, least in (("steps", 1), ("input_size", 16), ("batch_size", 2)):
            if (value := getattr(self, name)) is not None and value < least:
                raise OptionError(f"{name} must be at least {least}, not {value}.")

    def steps_for(self, tiles: int) -> int:
        least, most = _STEP_RANGE
        return self.steps or min(max(least, _PASSES * tiles // self.batch_size), most)
