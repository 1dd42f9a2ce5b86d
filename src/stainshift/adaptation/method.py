"""What every adaptation method is given, and what it gives back."""

import copy
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from torch import nn

from stainshift.adaptation.spec import AdaptSpec
from stainshift.data.patch_sets import PatchSet
from stainshift.models.calls import call_names
from stainshift.models.classifier import Classifier
from stainshift.models.config import Ensemble
from stainshift.training.batches import Feeder, by_class
from stainshift.training.loop import Losses, Trainee

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PREVIEWED = 64
_CAREFUL_RATE, _BOLDEST_RATE = 1e-4, 1e-3


@dataclass(frozen=True)
class Problem:
    """The target has no labels, and its order owes nothing to its names."""

    model: Classifier
    feeder: Feeder
    settings: AdaptSpec
    target: PatchSet
    source: PatchSet | None = None

    @property
    def names(self) -> list[str]:
        return call_names(self.model.classes)

    def network(self) -> nn.Module:
        """A copy of the original, on the device."""
        return self.feeder.placed(copy.deepcopy(self.model.network)).eval().requires_grad_()

    def required_source(self) -> PatchSet:
        assert self.source
        return self.source

    def tuning_rate(self) -> float:
        """As bold as the model's own training where that is known, and careful elsewhere."""
        own = self.model.config.context.training.get("settings", {})
        is_known = own.get("optimiser") == "adamw"
        usual = min(own["learning_rate"], _BOLDEST_RATE) if is_known else _CAREFUL_RATE
        return float(self.settings.learning_rate or usual)


@dataclass(frozen=True)
class Adapted:
    """Without a `network` or an `ensemble`, the original model is kept, and `remark` says why."""

    network: nn.Module | None = None
    ensemble: Ensemble | None = None
    remark: str = ""


class Method(Trainee):
    """One that trains nothing has no steps, and does its work in `result`."""

    steps = 0
    needs_source = False
    adapts_heads = False  # whether it can leave a frozen encoder as it is

    def __init__(self, problem: Problem, network: nn.Module | None = None) -> None:
        self.problem, self.feeder, self.device = problem, problem.feeder, problem.feeder.device
        self.network = problem.network() if network is None else network
        self.networks = nn.ModuleDict({"network": self.network})
        self.optimisers = {}

    def step(self, index: int) -> Losses:
        return {}

    def result(self) -> Adapted:
        return Adapted(self.network.eval())

    def samples(self) -> "Figure":
        """Patches of the new lab, by what the model now calls them."""
        some = self.problem.target.sample(_PREVIEWED)
        calls = self.feeder.score(self.network, some)[1].argmax(1)
        return by_class(self.feeder.images(some, np.arange(len(some))), calls, self.problem.names)
