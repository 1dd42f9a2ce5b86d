"""From probabilities to one class per patch."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

NO_CALL = -1


def call_names(classes: Sequence[str]) -> list[str]:
    """A model with one output makes two calls."""
    return [*classes, f"not {classes[0]}"] if len(classes) == 1 else list(classes)


def calls(probabilities: NDArray[np.float32]) -> NDArray[np.intp]:
    """Indices into `call_names`, over the last axis; NO_CALL where there is no value."""
    first = probabilities[..., 0]
    chosen = first < 0.5 if probabilities.shape[-1] == 1 else probabilities.argmax(axis=-1)
    return np.where(np.isnan(first), NO_CALL, chosen)
