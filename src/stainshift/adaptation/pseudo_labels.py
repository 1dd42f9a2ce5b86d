"""What to teach a model from its own answers, whatever the shares of the classes."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

_NEIGHBOURS, _NEIGHBOUR_WEIGHT, _PROPAGATIONS = 10, 0.6, 3
_EM_STEPS, _OFFSET_STEPS = 50, 200
_MIN_SHARE = 0.01
_ABSENT, _PRESENT = 0.03, 0.15  # as parts of an even share
_TEMPERATURE, _CALL_TEMPERATURE = 0.5, 0.25
_CONFIDENT_SHARE, _MIN_CONFIDENT = 0.5, 5


def propagated(features: Tensor, logits: Tensor) -> Tensor:
    """Probabilities, mixed with those of each patch's nearest neighbours (Zhou et al. 2004)."""
    own = mixed = logits.softmax(1)
    if not (count := min(_NEIGHBOURS, len(own) // 20)):
        return own
    directions = normalize(features - features.mean(0))
    neighbours = (directions @ directions.T).fill_diagonal_(-2).topk(count).indices
    for _ in range(_PROPAGATIONS):
        mixed = own.lerp(mixed[neighbours].mean(1), _NEIGHBOUR_WEIGHT)
    return mixed


def class_shares(probabilities: Tensor) -> Tensor:
    """The likeliest shares, for a model that takes all classes to be equally common (Saerens et
    al. 2002). Unlike the shares of its calls, they go to zero for a class that is absent."""
    shares = torch.ones(probabilities.shape[1])
    for _ in range(_EM_STEPS):
        shares = normalize(probabilities * shares, 1).mean(0)
    return shares


def offset_towards(logits: Tensor, wanted: Tensor) -> Tensor:
    """What to add to each class's logits, so that it is called about as often as by `wanted`."""

    def shares(given: Tensor) -> Tensor:
        return (given / _CALL_TEMPERATURE).softmax(1).mean(0) + 1 / len(given)

    offset, wanted_shares = torch.zeros(logits.shape[1]), shares(wanted)
    for _ in range(_OFFSET_STEPS):
        offset += _CALL_TEMPERATURE * (wanted_shares / shares(logits + offset)).log()
    return offset


def trust(probabilities: Tensor) -> float:
    """How far to learn from these answers: not at all if a class seems absent, since nothing
    would then stop the model from forgetting it."""
    rarest = class_shares(probabilities).min().item() * probabilities.shape[1]
    return min(1, max(0, (rarest - _ABSENT) / (_PRESENT - _ABSENT)))


def most_confident(probabilities: Tensor) -> tuple[Tensor, Tensor]:
    """Rows and their calls: the more confident half of the patches that each class is estimated to
    have. A class that seems absent has none, however many false calls it gets."""
    (confidence, calls), shares = probabilities.max(1), class_shares(probabilities)
    counts = (_CONFIDENT_SHARE * len(calls) * shares).clamp_min(_MIN_CONFIDENT).int()
    counts[shares * len(shares) <= _ABSENT] = 0
    order = confidence.argsort(descending=True)
    rows = torch.cat([order[calls[order] == each][:count] for each, count in enumerate(counts)])
    return rows, calls[rows]


@dataclass(frozen=True)
class PseudoLabels:
    """Sharpened soft `labels`, and the `chances` of drawing each patch. No class has a quota: the
    chances are importance weights, which undo the estimated shares. So the model stays one that
    takes all classes to be equally common."""

    labels: Tensor
    chances: Tensor

    @classmethod
    def of(cls, probabilities: Tensor) -> "PseudoLabels":
        shares = class_shares(probabilities).clamp_min(_MIN_SHARE)
        return cls(normalize(probabilities ** (1 / _TEMPERATURE), 1), 1 / (probabilities @ shares))
