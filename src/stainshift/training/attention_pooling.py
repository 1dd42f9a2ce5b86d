"""Fitting gated attention pooling (Ilse et al. 2018) and its linear head to labelled bags."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from sklearn.utils.extmath import randomized_svd
from torch import Tensor, nn

from stainshift.models.attention import Attention
from stainshift.models.engine import Features
from stainshift.models.head import Head, Probabilities
from stainshift.parallel.threads import check_stop
from stainshift.training.linear_head import Indices, standardisation
from stainshift.training.loop import seeded

COMPONENTS, _UNITS = 128, 16
_BAGS_PER_STEP, _MIN_STEPS, _PASSES = 8, 300, 8
_LEARNING_RATE, _WEIGHT_DECAY, _NOISE = 0.01, 0.3, 0.5


class Bags(Protocol):
    """Each is (patches, features). They are read one at a time."""

    def __getitem__(self, index: int, /) -> Features: ...


@dataclass(frozen=True, eq=False)
class Projection:
    """Onto the principal components. Few slides cannot fit more, and it saves most of the work."""

    centre: Features
    axes: Features  # (components, features)

    @classmethod
    def of(cls, sample: Features) -> "Projection":
        centre, scale = standardisation(sample)
        count = min(COMPONENTS, *sample.shape)
        _, spreads, axes = randomized_svd((sample - centre) / scale, count, random_state=0)
        typical = np.sqrt(np.mean(spreads**2) / len(sample)) + 1e-6
        return cls(centre, (axes / scale / typical).astype(np.float32))

    def __call__(self, features: Features) -> Features:
        return features @ self.axes.T - self.axes @ self.centre

    def before(self, layer: nn.Linear) -> tuple[Features, Features]:
        """The weight and the bias of the two in one."""
        weight = layer.weight.detach().numpy() @ self.axes
        return weight, layer.bias.detach().numpy() - weight @ self.centre


class AttentionPooling(nn.Module):
    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.hidden, self.output = nn.Linear(width, 2 * _UNITS), nn.Linear(_UNITS, 1, bias=False)
        self.head = nn.Linear(width, classes)
        nn.init.zeros_(self.output.weight)  # It starts as the mean of the patches.
        nn.init.zeros_(self.head.weight)

    def forward(self, bag: Tensor) -> Tensor:
        values, gates = self.hidden(bag).chunk(2, dim=1)
        scores = self.output(values.tanh() * gates.sigmoid())[:, 0]
        return self.head(scores.softmax(0) @ bag)

    @torch.no_grad()
    def probabilities(self, bag: Features) -> Probabilities:
        return np.asarray(self(torch.from_numpy(bag)).softmax(0))

    def on_features(self, projection: Projection) -> tuple[Head, Attention]:
        """For features that are not projected."""
        attention = Attention(
            *projection.before(self.hidden), self.output.weight.detach().numpy()[0]
        )
        return Head(*projection.before(self.head)), attention


def fit_pooling(bags: Bags, classes: Indices, chosen: Sequence[int], seed: int) -> AttentionPooling:
    """On the `chosen` ones of the projected bags, in which every class must occur."""
    steps = max(_MIN_STEPS, _PASSES * len(chosen) // _BAGS_PER_STEP)
    chances = 1 / np.bincount(classes[chosen])[classes[chosen]]
    draws = np.random.default_rng(abs(seed)).choice(
        chosen, (steps, _BAGS_PER_STEP), p=chances / chances.sum()
    )
    with seeded(seed):
        network = AttentionPooling(bags[chosen[0]].shape[1], int(classes.max()) + 1)
        optimiser = torch.optim.AdamW(
            network.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY
        )
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
        for indices in draws.tolist():
            check_stop()
            optimiser.zero_grad()
            for index in indices:
                bag = torch.from_numpy(bags[index])
                logits = network(bag + _NOISE * torch.randn_like(bag))
                (-logits.log_softmax(0)[classes[index]]).backward()
            optimiser.step()
            schedule.step()
    return network
