"""Alignment, then learning the model's own answers on strongly restained target patches."""

import copy
import math
from collections import defaultdict

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from stainshift.adaptation.alignment import TEACHER_WEIGHT, Alignment
from stainshift.adaptation.head import distil_head
from stainshift.adaptation.method import Adapted, Method, Problem
from stainshift.adaptation.pseudo_labels import (
    PseudoLabels,
    class_shares,
    most_confident,
    offset_towards,
    propagated,
    trust,
)
from stainshift.data.patch_sets import PatchSet
from stainshift.methods import augmentation
from stainshift.training.batches import balanced, draw, last_layer, optimiser_step
from stainshift.training.loop import Losses, cosine
from stainshift.training.supervised import targets_of

_STEPS, _STEPS_WITH_SOURCE, _BATCH, _ROUNDS = 100, 180, 32, 4
_RATE, _RATE_WITH_SOURCE = 2.5e-4, 4e-4
_USUAL_WEIGHT, _SMALLEST_WEIGHT = 0.1, 0.005  # as root mean squares
_CONFIDENT, _MAX_OFFSET = 0.85, 0.6
_RESTAINED_SHARE = 0.7
_MEMORY, _SMOOTHING = 0.3, 0.05


class SelfTraining(Method):
    """Each round labels the target afresh. With source data, half of a batch rehearses that. The
    batch norms are frozen, since a batch's statistics would depend on the shares of the classes."""

    def __init__(self, problem: Problem, alignment: Alignment | None = None) -> None:
        if alignment is None:
            (alignment := Alignment(problem)).calibrate()
        super().__init__(problem, alignment.student())
        settings, source = problem.settings, problem.source
        self._count = (settings.batch_size or _BATCH) // (2 if source else 1)
        self._targets = targets_of(source, self.feeder) if source else None
        self._strong, self._plain = augmentation("stain-strong"), augmentation("geometric")
        features, logits = alignment.teacher_scores(problem.target)
        logits = self.feeder.score(self.network, problem.target)[1].lerp(logits, TEACHER_WEIGHT)
        first = propagated(features, logits)
        self._first_logits = logits
        self._offset_weight = 0.5 if alignment.knows_classes else 1
        self.networks.register_buffer("probabilities", first)
        self._trust, (self._anchors, self._anchor_calls) = trust(first), most_confident(first)
        steps = settings.steps or (_STEPS_WITH_SOURCE if source else _STEPS)
        self.steps = steps if source or self._trust else 0
        self.aligned = copy.deepcopy(self.network.state_dict())
        # What alignment changed belongs to one lab, so the source keeps the original's.
        self._of_source = {
            name: values
            for name, values in problem.network().state_dict().items()
            if not torch.equal(values, self.aligned[name])
        }
        # A fixed last layer keeps each class where the source put it (Liang et al. 2020).
        last_layer(self.network).requires_grad_(False)
        trained = [
            values
            for name, values in self.network.named_parameters()
            if values.requires_grad and name not in self._of_source
        ]
        # Adam undoes the weight of a loss that stands alone, so there the rate must fall instead.
        rate = settings.learning_rate or (_RATE_WITH_SOURCE if source else _RATE)
        self.optimisers = {"network": _optimiser(trained, rate * (1 if source else self._trust))}

    def rate_factor(self, share_done: float) -> float:
        return cosine(share_done)

    def step(self, index: int) -> Losses:
        target, probabilities = self.problem.target, self.networks.get_buffer("probabilities")
        if index and index % -(-self.steps // _ROUNDS) == 0:
            fresh = propagated(*self.feeder.score(self.network, target))
            probabilities.lerp_(fresh, 1 - _MEMORY)
        pseudo_labels = PseudoLabels.of(probabilities)
        chosen = draw(pseudo_labels.chances, self._count)
        logits = self.feeder.forward(self.network, self._images(target, chosen))[1]
        labels = pseudo_labels.labels[chosen]
        if self._targets is not None:  # True labels place the boundary better than doubtful calls.
            labels = labels * (probabilities[chosen].amax(1, keepdim=True) > _CONFIDENT)
        loss = self._trust * cross_entropy(logits, labels.to(self.device))
        if self._targets is not None:
            chosen = draw(balanced(self._targets), self._count)
            images = self._images(self.problem.required_source(), chosen)
            logits = self.feeder.forward(self.network, images, self._of_source)[1]
            classes = self._targets[chosen].to(self.device)
            loss = loss + cross_entropy(logits, classes, label_smoothing=_SMOOTHING)
        return {"loss": optimiser_step(self.optimisers["network"], loss)}

    @torch.no_grad()
    def result(self) -> Adapted:
        """Halfway back to where it began, which steadies it (Wortsman et al. 2022). Training drifts
        towards a rare class, whose pseudo-labels are often false, so the bias goes back too. The
        offset is small: it must not undo what a model has learned and is now confident of."""
        for name, values in self.network.named_parameters():
            values.lerp_(self.aligned[name], 0.5)
        if self.problem.model.head.weight is not None:
            features, logits = self.feeder.score(self.network, self.problem.target)
            offset = offset_towards(logits, self._first_logits)
            offset = (offset - offset.mean()).clamp(-_MAX_OFFSET, _MAX_OFFSET)
            distil_head(self.network, features, self._offset_weight * offset.expand_as(logits))
        return super().result()

    def rarest_class(self) -> str:
        shares = class_shares(self.networks.get_buffer("probabilities"))
        return self.problem.names[int(shares.argmin())]

    def agreement(self) -> float:
        """The network's balanced accuracy against the most confident first pseudo-labels. To
        overturn the others may be just what it had to learn."""
        anchors = self.problem.target.subset(self._anchors.numpy())
        calls = self.feeder.score(self.network, anchors)[1].argmax(1)
        weights = balanced(self._anchor_calls)
        return (weights[calls == self._anchor_calls].sum() / weights.sum()).item()

    def _images(self, patches: PatchSet, chosen: Tensor) -> Tensor:
        """Some keep their stain: within one lab, colour tells classes apart."""
        parts = chosen.tensor_split([int(_RESTAINED_SHARE * len(chosen))])
        pairs = zip(parts, (self._strong, self._plain), strict=True)
        return torch.cat([self.feeder.images(patches, *pair) for pair in pairs])


def _optimiser(trained: list[nn.Parameter], rate: float) -> torch.optim.Optimizer:
    """Each layer's rate follows the size of its weights (You et al. 2020), to a power of two.
    The sizes differ tenfold between networks: one rate would wreck some and not move others."""
    groups = defaultdict(list)
    for values in trained:
        size = values.detach().square().mean().sqrt().item() if values.ndim > 1 else _USUAL_WEIGHT
        groups[round(math.log2(max(size, _SMALLEST_WEIGHT) / _USUAL_WEIGHT))].append(values)
    rates = [{"params": group, "lr": rate * 2**power} for power, group in groups.items()]
    return torch.optim.AdamW(rates, weight_decay=0.02, fused=True)
