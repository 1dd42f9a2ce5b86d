"""How nearly two sets of answers about the same patches agree."""

import numpy as np
from torch import Tensor

_APART, _ALIKE = 0.5, 0.7


def concordance(logits: Tensor, others: Tensor) -> float:
    """Lin's coefficient (1989) of the probabilities: 1 if equal, and 0 if unrelated. Agreeing on
    one class alone counts for nothing, since a model that has failed calls every patch the same."""
    first, second = logits.softmax(1), others.softmax(1)
    by_chance = (first - second.mean(0)).square().sum() + (second - second.mean(0)).square().sum()
    return 1 - ((first - second).square().sum() / by_chance.clamp_min(1e-12)).item()


def credibility(logits: Tensor, aligned: Tensor) -> float:
    """From 0 to 1: how far answers without alignment still deserve a say. Where they differ a
    little from the aligned ones, either may be right. Where they differ a lot, they have failed."""
    return float(np.interp(concordance(logits, aligned), (_APART, _ALIKE), (0, 1)))
