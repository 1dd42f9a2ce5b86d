"""A head turns an encoder's features into probabilities."""

import copy
from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import expit, softmax
from torch import nn

from stainshift.models.engine import Features

Probabilities = NDArray[np.float32]  # (patches, classes)


@dataclass(frozen=True, eq=False)
class Head:
    """A linear layer. Without a `weight` it does nothing: the features already are logits."""

    weight: NDArray[np.float32] | None = None  # (classes, features)
    bias: NDArray[np.float32] | float = 0.0

    def logits(self, features: Features) -> NDArray[np.float32]:
        if self.weight is None:
            return features
        # Not `@`, whose BLAS would start threads beside the encoder's.
        return np.asarray(np.einsum("nd,cd->nc", features, self.weight) + self.bias, np.float32)

    def __call__(self, features: Features) -> Probabilities:
        logits = self.logits(features)
        return np.asarray(expit(logits) if logits.shape[1] == 1 else softmax(logits, axis=1))


def split_head(network: nn.Module, input_size: tuple[int, int]) -> tuple[nn.Module, Head] | None:
    """The network without its last layer, and that layer. None if the two would not give the
    network's own answers, or if it hides its layers. The weights are shared, not copied."""
    last = getattr(network, "get_classifier", lambda: None)()
    if not isinstance(last, nn.Linear | nn.Conv2d):
        return None
    weight, bias = last.weight.detach().flatten(1), last.bias
    head = Head(_as_array(weight), 0.0 if bias is None else _as_array(bias))
    backbone = _sharing_weights(network, {id(last): nn.Identity()})
    probe = torch.randn(1, 3, *input_size, generator=torch.Generator().manual_seed(0))
    with torch.inference_mode():
        features, logits = (
            _as_array(each(probe.to(weight.device)))
            for each in (backbone, _sharing_weights(network, {}))
        )
    fits = features.shape == (1, weight.shape[1])
    is_same = fits and np.allclose(head.logits(features), logits, 1e-2, 1e-2, equal_nan=True)
    return (backbone, head) if is_same else None


def _sharing_weights(network: nn.Module, replaced: dict[int, object]) -> nn.Module:
    shared = {id(each): each for each in chain(network.parameters(), network.buffers())}
    return copy.deepcopy(network, shared | replaced).eval()


def _as_array(values: torch.Tensor) -> NDArray[np.float32]:
    return np.array(values.detach().float().cpu().numpy())
