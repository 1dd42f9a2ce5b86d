"""How nearly two sets of answers about the same patches agree."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

_APART, _ALIKE = 0.5, 0.7
_FEW_PATCHES = 3


def even_weights(logits: Tensor) -> Tensor:
    """One for each patch, adding up to 1, under which the called classes are about as common."""
    calls = logits.argmax(1)
    return normalize(1 / (calls.bincount()[calls] + _FEW_PATCHES), 1, 0)


def concordance(logits: Tensor, aligned: Tensor) -> float:
    """1 if the probabilities are equal, and 0 if unrelated. Each called class counts the same."""
    first, second = logits.softmax(1), aligned.softmax(1)
    evened = _lins_coefficient(first, second, even_weights(aligned))
    if logits.shape[1] > 2:
        return evened
    # Of two classes, the rarer may be nothing but false calls that both share.
    return min(evened, _lins_coefficient(first, second, torch.ones(len(first)) / len(first)))


def _lins_coefficient(first: Tensor, second: Tensor, weights: Tensor) -> float:
    """Lin 1989. Agreeing on one class alone counts for nothing, which is as well: a model that has
    failed calls every patch the same."""
    mean = weights @ second
    by_chance = weights @ ((first - mean).square() + (second - mean).square()).sum(1)
    return 1 - (weights @ (first - second).square().sum(1) / by_chance.clamp_min(1e-12)).item()


def credibility(logits: Tensor, aligned: Tensor) -> float:
    """From 0 to 1: how far answers without alignment still deserve a say. Where they differ a
    little from the aligned ones, either may be right. Where they differ a lot, they have failed."""
    return float(np.interp(concordance(logits, aligned), (_APART, _ALIKE), (0, 1)))
