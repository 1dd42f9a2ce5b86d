"""A model's guesses about unlabelled patches, and which of them to learn from."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from stainshift.adaptation.method import Problem
from stainshift.training.batches import Change

_NEIGHBOURS, _NEIGHBOURS_SAY, _SPREADS = 10, 0.6, 3


@dataclass(frozen=True)
class Prediction:
    """`wavering` is the share of the patches whose call changes when they are turned."""

    features: Tensor
    probabilities: Tensor
    wavering: float = 0.0

    @classmethod
    def quick(cls, network: nn.Module, problem: Problem) -> "Prediction":
        features, logits = problem.feeder.score(network, problem.target)
        return cls(features, logits.softmax(1))

    @classmethod
    def of(cls, network: nn.Module, problem: Problem, change: Change = lambda x: x) -> "Prediction":
        def turned(images: Tensor) -> Tensor:
            is_square = images.shape[2] == images.shape[3]
            return change(images).rot90(1 if is_square else 2, (2, 3))

        features, logits = problem.feeder.score(network, problem.target, change)
        other_features, other_logits = problem.feeder.score(network, problem.target, turned)
        wavering = (logits.argmax(1) != other_logits.argmax(1)).float().mean().item()
        return cls(features + other_features, ((logits + other_logits) / 2).softmax(1), wavering)

    @property
    def shares(self) -> Tensor:
        return call_shares(self.probabilities)

    @property
    def unevenness(self) -> float:
        """0 if all classes are called equally often, and 1 if only one is."""
        count = len(self.shares)
        return (count * self.shares.max().item() - 1) / (count - 1)

    @property
    def confidence(self) -> float:
        return self.probabilities.amax(1).mean().item()

    @property
    def fault(self) -> float:
        """Wavering, for comparing views: calling all one class does not count as steady."""
        return self.wavering / max(1e-3, 1 - self.unevenness)

    def smoothed(self) -> Tensor:
        """Each patch hears its nearest neighbours."""
        own = self.probabilities
        directions = normalize(self.features - self.features.mean(0))
        similarity = (directions @ directions.T).fill_diagonal_(-2)
        neighbours = similarity.topk(max(1, min(_NEIGHBOURS, len(own) // 20))).indices
        heard = own
        for _ in range(_SPREADS):
            heard = own.lerp(heard[neighbours].mean(1), _NEIGHBOURS_SAY)
        return heard


def call_shares(probabilities: Tensor) -> Tensor:
    counts = torch.bincount(probabilities.argmax(1), minlength=probabilities.shape[1])
    return counts / len(probabilities)


def most_confident(probabilities: Tensor, share: float) -> Tensor:
    """Chances of drawing the surest `share` of each class. Common classes are drawn equally often.
    A rare one is not made common: it may be absent, and its calls mistakes."""
    certainty, calls = probabilities.max(1)
    chances, usual = torch.zeros(len(calls)), len(calls) / probabilities.shape[1]
    for call in calls.unique():
        members = (calls == call).nonzero()[:, 0]
        order = certainty[members].argsort(descending=True, stable=True)
        kept = members[order[: max(1, int(share * len(members)))]]
        chances[kept] = min(1, len(members) / usual) / len(kept)
    return chances
