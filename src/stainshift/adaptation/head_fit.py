"""Moving a head towards a few labels, and no further than they justify."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from stainshift.data.patch_sets import Indices
from stainshift.models.components import Components, Matrix
from stainshift.models.engine import Features
from stainshift.models.head import Head

# The prior's standard deviations, in logits.
_WEIGHT_SPREAD, _BIAS_SPREAD = 2.0, 0.5
_MIN_SHARE, _SHARE_ROUNDS = 0.005, 8


class _Correction(NamedTuple):
    """The new logits are the old ones times `scale`, plus a linear function of the components."""

    scale: float
    weight: Matrix  # (components and 1, calls)

    def __call__(self, logits: Matrix, points: Matrix) -> Matrix:
        return self.scale * logits + points @ self.weight


def refit_head(
    head: Head, target: Features, features: Features, calls: Indices, are_chosen: bool
) -> Head:
    """Logistic regression whose prior is centred on `head`, in the components of the `target`.

    Class shares enter the fit as an offset that the result does not keep (Menon et al. 2021), so
    a class with few labels or none is not unlearned. Patches that `are_chosen` from the target
    without regard to their labels have the target's shares, which are estimated on the way
    (Saerens et al. 2002). Others have their own.
    """
    assert head.weight is not None
    weight = np.column_stack([head.weight, np.broadcast_to(head.bias, len(head.weight))])
    if is_single := len(weight) == 1:
        weight = np.concatenate([weight, np.zeros_like(weight)])
    components = Components.of(np.concatenate([target, features]))

    def inputs(rows: Features) -> tuple[Matrix, Matrix]:
        ones = np.ones(len(rows))
        points = np.column_stack([_WEIGHT_SPREAD * components(rows), _BIAS_SPREAD * ones])
        return np.column_stack([rows, ones]) @ weight.T, points

    labelled, unlabelled = inputs(features), inputs(target)
    shares = np.ones(len(weight)) + (not are_chosen) * np.bincount(calls, minlength=len(weight))
    correction = _fit(*labelled, calls, np.log(shares))
    for _ in range(_SHARE_ROUNDS * are_chosen):
        logits = correction(*unlabelled)
        for _ in range(3):
            shares = softmax(logits + np.log(shares), 1).mean(0) + _MIN_SHARE
        correction = _fit(*labelled, calls, np.log(shares))
    added = _WEIGHT_SPREAD * components.axes @ correction.weight[:-1]
    bias = _BIAS_SPREAD * correction.weight[-1] - components.mean @ added
    new = correction.scale * weight + np.column_stack([added.T, bias])
    new = (new[:1] - new[1:] if is_single else new).astype(np.float32)
    return Head(new[:, :-1].copy(), new[:, -1].copy())


def _fit(logits: Matrix, points: Matrix, calls: Indices, offset: Matrix) -> _Correction:
    """The most probable one, if its weights and its scale's logarithm are standard normal."""
    truth = np.eye(logits.shape[1])[calls]

    def correction(values: Matrix) -> _Correction:
        return _Correction(float(np.exp(min(values[0], 10))), values[1:].reshape(-1, len(offset)))

    def loss(values: Matrix) -> tuple[float, Matrix]:
        now = correction(values)
        logs = log_softmax(now(logits, points) + offset, 1)
        errors = np.exp(logs) - truth
        slope = np.append(now.scale * (errors * logits).sum(), points.T @ errors)
        return values @ values / 2 - (truth * logs).sum(), values + slope

    start = np.zeros(1 + points.shape[1] * len(offset))
    return correction(minimize(loss, start, jac=True, method="L-BFGS-B").x)
