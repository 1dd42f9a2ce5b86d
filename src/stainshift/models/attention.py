"""Gated attention (Ilse et al. 2018): how much each patch counts in its slide's call."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save
from scipy.special import expit, softmax

from stainshift.core.errors import ModelError, one_line

Values = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Attention:
    """The first half of the hidden units go through tanh, and the second half are their gates."""

    weight: Values  # (2 * units, features)
    bias: Values  # (2 * units,)
    output: Values  # (units,)

    def __call__(self, features: Values) -> Values:
        """A score for each patch. A softmax over the slide makes weights of them."""
        values, gates = np.split(np.einsum("nd,ud->nu", features, self.weight) + self.bias, 2, 1)
        return np.asarray((np.tanh(values) * expit(gates) * self.output).sum(axis=1), np.float32)

    def to_bytes(self) -> bytes:
        return save({name: np.ascontiguousarray(values) for name, values in vars(self).items()})

    @classmethod
    def read(cls, path: Path, width: int) -> "Attention":
        try:
            found = cls(**load_file(path))
            units = 2 * found.output.size
            shapes = found.weight.shape, found.bias.shape, found.output.ndim
            if shapes != ((units, width), (units,), 1):
                raise ValueError("it does not fit the model's encoder")
            if not all(np.isfinite(values).all() for values in vars(found).values()):
                raise ValueError("some of its values are not numbers")
        except (OSError, SafetensorError, TypeError, ValueError) as cause:
            raise ModelError(f"{path} cannot be read: {one_line(cause)}.") from cause
        return found


def pooled(scores: Values, probabilities: NDArray[np.floating]) -> Values:
    """A slide's probabilities from its patches'. The head is linear, so pooling its logits is the
    same as pooling the features."""
    logits = np.log(np.maximum(probabilities, np.finfo(np.float32).tiny), dtype=np.float64)
    return np.asarray(softmax(softmax(scores.astype(np.float64)) @ logits), np.float32)
