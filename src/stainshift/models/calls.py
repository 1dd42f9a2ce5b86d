"""From probabilities to one class per patch."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from stainshift.core.errors import DataError, option
from stainshift.data.label_rules import name_key

NO_CALL = -1


def call_names(classes: Sequence[str]) -> list[str]:
    """A model with one output makes two calls."""
    return [*classes, f"not {classes[0]}"] if len(classes) == 1 else list(classes)


def call_indices(
    classes: Sequence[str], labels: Sequence[str | None] | NDArray[np.str_], owner: object
) -> NDArray[np.intp]:
    """Each label's index into `call_names`. Beside a positive class, "not" it is the other."""
    names = call_names(classes)
    known = {name_key(name): index for index, name in enumerate(names)}
    if len(names) == 2:
        known = {name_key(f"not {name}"): 1 - index for index, name in enumerate(names)} | known
    found, indices = np.unique(np.asarray(labels, str), return_inverse=True)
    keys = [name_key(label) for label in found]
    if len(classes) == 1 and len(set(keys)) == 2 and name_key(classes[0]) in keys:
        known = dict.fromkeys(keys, 1) | known
    for label, key in zip(found, keys, strict=True):
        if key not in known:
            raise DataError(
                f"{owner} has the label '{label}', but the model knows only: {', '.join(names)}. "
                f"Join labels into a class with {option('group')}, or name one with "
                f"{option('positive')}."
            )
    return np.array([known[key] for key in keys], np.intp)[indices]


def call_probabilities(probabilities: NDArray[np.float32]) -> NDArray[np.float32]:
    """With a column for each of `call_names`."""
    is_single = probabilities.shape[-1] == 1
    return np.concatenate([probabilities, 1 - probabilities], -1) if is_single else probabilities


def uncertainty(probabilities: NDArray[np.float32]) -> NDArray[np.float32]:
    """1 less the margin between the two most probable calls: 0 if sure, and 1 for a tie."""
    ranked = np.sort(call_probabilities(probabilities), axis=-1)
    return np.asarray(1 - (ranked[..., -1] - ranked[..., -2]), np.float32)


def calls(probabilities: NDArray[np.float32]) -> NDArray[np.intp]:
    """Indices into `call_names`, over the last axis; NO_CALL where there is no value."""
    first = probabilities[..., 0]
    chosen = first < 0.5 if probabilities.shape[-1] == 1 else probabilities.argmax(axis=-1)
    return np.where(np.isnan(first), NO_CALL, chosen)
