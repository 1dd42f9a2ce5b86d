"""Fitting a linear head to features, and judging it on groups that it has not seen."""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from stainshift.models.engine import Features
from stainshift.models.head import Head, Probabilities
from stainshift.parallel.threads import check_stop

Indices = NDArray[np.intp]

# On the squared weights, beside the sum of the losses, for features of total variance 1.
PENALTIES = (1.0, 0.2, 0.04, 0.008)
USUAL_PENALTY = 0.1
FOLDS = 5
_MAX_ITERATIONS, _TOLERANCE = 200, 1e-4


def standardisation(features: Features) -> tuple[Features, Features]:
    """The centre and the scale that give a total variance of 1. Scales are only half evened out,
    so that a feature that hardly varies here does not rule elsewhere."""
    centre = features.mean(axis=0)
    centred = features - centre
    variances = np.einsum("nd,nd->d", centred, centred) / len(features)
    evened = variances + variances.mean() + 1e-12
    return centre, np.sqrt(evened * max((variances / evened).sum(), 1e-6)).astype(np.float32)


def fit_heads(
    features: Features,
    classes: Indices,
    penalties: Sequence[float],
    iterations: int = _MAX_ITERATIONS,
) -> Iterator[Head]:
    """Logistic regression in which all classes weigh the same. Every class from 0 up must occur.
    Each fit starts from the last, so give the strongest penalty first."""
    centre, scale = standardisation(features)
    inputs = features - centre
    inputs /= scale
    model = LogisticRegression(
        class_weight="balanced", max_iter=iterations, tol=_TOLERANCE, warm_start=True
    )
    for penalty in penalties:
        check_stop()
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.set_params(C=1 / penalty).fit(inputs, classes)
        weight = model.coef_ / scale
        bias = model.intercept_ - weight @ centre
        if len(weight) == 1:
            weight, bias = np.vstack([-weight, weight]) / 2, np.hstack([-bias, bias]) / 2
        # By rows, which a head applies several times faster.
        yield Head(weight.astype(np.float32, order="C"), bias.astype(np.float32))


def fit_head(
    features: Features,
    classes: Indices,
    penalty: float = USUAL_PENALTY,
    iterations: int = _MAX_ITERATIONS,
) -> Head:
    return next(fit_heads(features, classes, [penalty], iterations))


def folds_by_group(classes: Indices, groups: Indices) -> list[NDArray[np.bool_]]:
    """The rows that each fold holds out: whole groups, with the classes spread evenly. A group
    without which some class could not be learned is never held out."""
    names, group_of = np.unique(groups, return_inverse=True)
    counts = np.zeros((len(names), classes.max() + 1))
    np.add.at(counts, (group_of, classes), 1)
    totals = counts.sum(axis=0)
    shares, held = counts / totals, np.zeros((FOLDS, len(totals)))
    fold_of = np.full(len(names), -1)
    shuffled = np.random.default_rng(0).permutation(len(names))
    for group in shuffled[np.argsort(-shares[shuffled].max(axis=1), kind="stable")]:
        is_possible = (held + counts[group] < totals).all(axis=1)
        if is_possible.any():
            crowding = (held / totals) @ (shares[group] + 1e-9)
            fold_of[group] = np.where(is_possible, crowding, np.inf).argmin()
            held[fold_of[group]] += counts[group]
    return [fold_of[group_of] == fold for fold in range(FOLDS) if fold in fold_of]


def held_out_probabilities(
    features: Features,
    classes: Indices,
    groups: Indices,
    penalties: Sequence[float],
    iterations: int = _MAX_ITERATIONS,
) -> Probabilities:
    """(penalties, rows, classes), from heads that have not seen the row's group. They are NaN for
    a group that cannot be held out."""
    found = np.full((len(penalties), len(classes), classes.max() + 1), np.nan, np.float32)
    for is_held in folds_by_group(classes, groups):
        heads, held = (
            fit_heads(features[~is_held], classes[~is_held], penalties, iterations),
            features[is_held],
        )
        found[:, is_held] = [head(held) for head in heads]
    return found


def balanced_log_loss(probabilities: Probabilities, classes: Indices) -> float:
    """Over the rows that have probabilities."""
    right = probabilities[np.arange(len(classes)), classes]
    right, classes = right[~np.isnan(right)], classes[~np.isnan(right)]
    return float(np.average(-np.log(right + 1e-3), weights=1 / np.bincount(classes)[classes]))
