"""Fitting a network to labelled patches."""

import copy
import math
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from stainshift.core.errors import DataError, option
from stainshift.data.patch_sets import PatchSet
from stainshift.methods import augmentation
from stainshift.models.calls import call_indices, call_names
from stainshift.training.batches import Feeder, balanced, by_class, draw, optimiser_step
from stainshift.training.loop import Losses, Trainee, cosine
from stainshift.training.recipes import Recipe

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from stainshift.histaugan.model import GanLike

_PREVIEWED = 64


def targets_of(patches: PatchSet, feeder: Feeder) -> Tensor:
    return torch.from_numpy(call_indices(feeder.config.class_names, patches.labels, patches.name))


class Supervised(Trainee):
    """With `held_out` patches, it checks twice in each pass, stops once `patience` checks have
    brought no better PR-AUC, and ends with the best weights."""

    def __init__(
        self,
        network: nn.Module,
        feeder: Feeder,
        recipe: Recipe,
        patches: PatchSet,
        held_out: PatchSet | None = None,
        gan: "GanLike | None" = None,
    ) -> None:
        self.device, self._feeder, self._recipe = feeder.device, feeder, recipe
        self._patches, self._held_out = patches, held_out
        self.network = feeder.placed(network).train()
        self.networks = nn.ModuleDict({"network": self.network})
        if held_out:
            # On one class, a network that calls everything that class would be kept as the best.
            if len(np.unique(held_out.labels)) < 2:
                raise DataError(
                    f"The held-out patients have only '{held_out.labels[0]}', so they cannot tell "
                    f"when to stop. Raise {option('validation')}, or set it to 0."
                )
            self.networks["best"] = copy.deepcopy(self.network)
            self.networks.register_buffer("best_score", torch.tensor(-1.0))
            self.networks.register_buffer("failed_checks", torch.tensor(0))
        self._targets = targets_of(patches, feeder)
        self._chances = self._chances_of(torch.ones(len(patches), dtype=torch.bool))
        self._weights = None
        if recipe.balance == "weight":
            names = call_names(feeder.config.class_names)
            counts = torch.bincount(self._targets, minlength=len(names)).clamp_min(1)
            self._weights = (counts.max() / counts).to(self.device)
        self._augment = augmentation(recipe.augment, gan=gan, erasing=recipe.erasing)
        self.optimisers = {"network": _optimiser(self.network, recipe)}

    def rate_factor(self, share_done: float) -> float:
        if self._recipe.schedule == "steps":
            return 0.1 ** math.floor(3 * share_done)
        return cosine(share_done) if self._recipe.schedule == "cosine" else 1

    def step(self, index: int) -> Losses:
        chosen = draw(self._chances, self._recipe.batch_size)
        images = self._feeder.images(self._patches, chosen, self._augment)
        loss = nn.functional.cross_entropy(
            self._feeder.forward(self.network, images)[1],
            self._targets[chosen].to(self.device),
            self._weights,
            label_smoothing=self._recipe.smoothing,
        )
        losses = {"loss": optimiser_step(self.optimisers["network"], loss)}
        between_checks = -(-len(self._patches) // (2 * self._recipe.batch_size))
        if self._held_out and (index + 1) % between_checks == 0:
            losses["validation PR-AUC"] = self._check(self._held_out)
        return losses

    def is_finished(self) -> bool:
        failed = self._held_out and self.networks.get_buffer("failed_checks")
        return int(failed or 0) >= self._recipe.patience

    def result(self) -> nn.Module:
        if self._held_out:
            self._check(self._held_out)
        return (self.networks["best"] if self._held_out else self.network).eval()

    def samples(self) -> "Figure":
        chosen = draw(balanced(self._targets), _PREVIEWED)
        images = self._feeder.images(self._patches, chosen, self._augment)
        return by_class(images, self._targets[chosen], call_names(self._feeder.config.class_names))

    def _chances_of(self, is_used: Tensor) -> Tensor:
        chances = is_used.float()
        if self._recipe.balance == "sample":
            chances[is_used] = balanced(self._targets[is_used])
        return chances

    def _check(self, held_out: PatchSet) -> float:
        from stainshift.evaluation.metrics import Scores

        logits, state = self._feeder.score(self.network, held_out)[1], self.networks
        names = call_names(self._feeder.config.class_names)
        truth = targets_of(held_out, self._feeder).numpy()
        score = Scores(names, truth, logits.softmax(1).numpy()).pr_auc
        assert score is not None
        is_better = score > float(state.get_buffer("best_score")) + 1e-6
        if score >= float(state.get_buffer("best_score")) - 1e-6:
            state["best"].load_state_dict(self.network.state_dict())
            state.get_buffer("best_score").fill_(score)
        state.get_buffer("failed_checks").add_(1).mul_(not is_better)
        return score


def _optimiser(network: nn.Module, recipe: Recipe) -> torch.optim.Optimizer:
    for name, values in network.named_parameters():
        values.requires_grad = name.startswith(recipe.trained_layers or "")
    trained = [values for values in network.parameters() if values.requires_grad]
    rate, decay = recipe.learning_rate, recipe.weight_decay
    if recipe.optimiser == "sgd":
        return torch.optim.SGD(trained, rate, momentum=0.9, weight_decay=decay)
    kind = torch.optim.AdamW if recipe.optimiser == "adamw" else torch.optim.Adam
    return kind(trained, rate, weight_decay=decay, fused=True)
