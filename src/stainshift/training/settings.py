"""What a user can choose about training."""

from dataclasses import dataclass

from stainshift.core.errors import OptionError, require_choice
from stainshift.data.label_rules import LabelRules
from stainshift.methods import ADAPTATIONS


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


def _require_at_least(settings: object, **least: float) -> None:
    for name, limit in least.items():
        if (value := getattr(settings, name)) is not None and not value >= limit:
            raise OptionError(f"{name} must be at least {limit}, not {value}.")
