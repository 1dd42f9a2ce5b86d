"""From an audit's labels to each model's accuracy over all patches of the cohort.

The patches were drawn at random from that cohort, each patient in proportion, so the draw is the
only chance in what is said about it. A claim about other patients takes the patient as the unit.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from stainshift.evaluation.by_patient import Interval, Mask, Patients
from stainshift.review.answers import CANNOT_TELL, SKIPPED
from stainshift.review.keys import Population
from stainshift.review.sampling import DISAGREEING_SHARE

Z = 1.96
_POWER = 0.84  # the normal quantile of 80 %

Values = NDArray[np.float64]


@dataclass(frozen=True)
class Estimate:
    """`value` and `interval` take unlabelled patches to be like the others of their kind.
    `bounds` take them all to go one way or the other, and `widest` adds chance to that.
    All three are about this cohort. `by_patient` is the interval for other patients like these."""

    value: float | None
    interval: Interval
    bounds: Interval
    widest: Interval
    by_patient: Interval | None


@dataclass(frozen=True)
class Finding:
    """`verdict` is "better", "worse", "the same" or "not yet known". `needed` is the size of a
    fresh audit that would probably settle it, if one can."""

    model: Estimate
    other: Estimate
    difference: Estimate
    verdict: str
    needed: int | None
    labelled: int
    unsure: int
    patients: Patients  # of the labelled patches


def finding(
    calls: NDArray[np.intp], labels: NDArray[np.intp], population: Population, patients: Patients
) -> Finding:
    """`calls` is (patches, 2). A skipped patch counts as one that the rater cannot tell."""
    is_unsure, disagrees = np.isin(labels, (SKIPPED, CANNOT_TELL)), calls[:, 0] != calls[:, 1]
    is_right = np.where(is_unsure[:, None], np.nan, calls == labels[:, None])
    sizes = population.disagreeing, population.agreeing
    patients = patients.subset(~is_unsure)
    by_patient = partial(_by_patient, patients, disagrees[~is_unsure], sizes)
    model, other = (
        _estimate(
            partial(_accuracy, sizes),
            [each[disagrees], each[~disagrees]],
            by_patient(each[~is_unsure], minimum=0),
            minimum=0,
        )
        for each in is_right.T
    )
    all_gains = is_right[:, 0] - is_right[:, 1]
    gains, beyond = all_gains[disagrees], by_patient(all_gains[~is_unsure], minimum=-1)
    difference = _estimate(partial(_difference, population), [gains], beyond, minimum=-1)
    low, high = difference.widest
    verdict = "better" if low > 0 else "worse" if high < 0 else "not yet known"
    verdict = "the same" if low == high == 0 else verdict
    needed = _needed(gains, population) if verdict == "not yet known" else None
    labelled, unsure = int((~is_unsure).sum()), int(is_unsure.sum())
    return Finding(model, other, difference, verdict, needed, labelled, unsure, patients)


def _estimate(
    measure: Callable[..., tuple[float | None, Interval]],
    strata: list[Values],
    by_patient: Interval | None,
    minimum: int,
) -> Estimate:
    value, interval = measure(*(each[~np.isnan(each)] for each in strata))
    (low, worst), (high, best) = (
        measure(*(np.nan_to_num(each, nan=filler) for each in strata)) for filler in (minimum, 1)
    )
    bounds = (worst[0], best[1]) if low is None or high is None else (low, high)
    return Estimate(value, interval, bounds, (worst[0], best[1]), by_patient)


def _by_patient(
    patients: Patients, disagrees: Mask, sizes: tuple[int, int], values: Values, minimum: int
) -> Interval | None:
    """Each labelled patch stands for its share of the cohort's patches of its kind."""
    weights = np.zeros(len(values))
    for size, is_kind in zip(sizes, (disagrees, ~disagrees), strict=True):
        if size and not is_kind.any():
            return None
        weights[is_kind] = size / max(1, is_kind.sum())
    return patients.interval(lambda rows: np.average(values[rows], weights=weights[rows]), minimum)


def _wilson(share: float, count: float) -> Interval:
    spread = Z**2 / count
    centre, margin = share + spread / 2, math.sqrt(spread * (share * (1 - share) + spread / 4))
    return max(0, (centre - margin) / (1 + spread)), min(1, (centre + margin) / (1 + spread))


def _accuracy(sizes: tuple[int, int], *strata: Values) -> tuple[float | None, Interval]:
    """Wilson's interval in each stratum, joined by recovering their variances (MOVER)."""
    total, reach, unknown = 0.0, np.zeros(2), 0.0
    for size, values in zip(sizes, strata, strict=True):
        weight, count = size / sum(sizes), len(values)
        if not count:
            unknown += weight
            continue
        total += weight * (share := float(values.mean()))
        if count < size:
            ends = _wilson(share, count * (size - 1) / (size - count))
            reach += (weight * (np.array(ends) - share)) ** 2
    below, above = np.sqrt(reach).tolist()
    return None if unknown else total, (max(0, total - below), min(1, total + above + unknown))


def _difference(population: Population, gains: Values) -> tuple[float | None, Interval]:
    """Where the models agree it is exactly 0. Elsewhere, Bonett and Price's interval for paired
    shares, corrected for the part that has been labelled."""
    size, count = population.disagreeing, len(gains)
    weight = size / (size + population.agreeing)
    if not count:
        return None if size else 0.0, (0.0 - weight, weight)
    mean, unseen, (centre, variance) = float(gains.mean()), 1 - count / size, _adjusted(gains)
    centre, margin = mean + unseen * (centre - mean), Z * math.sqrt(unseen * variance / (count + 2))
    return weight * mean, (weight * max(-1, centre - margin), weight * min(1, centre + margin))


def _adjusted(gains: Values) -> tuple[float, float]:
    """The mean and variance with one more win for each model."""
    padded = np.append(gains, (1, -1))
    return float(padded.mean()), float(padded.var())


def _needed(gains: Values, population: Population) -> int | None:
    """If the difference is as measured, and as many patches stay unlabelled. None if even
    labelling every disagreement would then leave it open."""
    if not len(gains):
        return None
    direction = np.sign(np.nansum(gains)) or 1
    worst = np.nan_to_num(gains * direction, nan=-1)
    if worst.mean() <= 0 and np.isnan(gains).any():
        return None
    spread, size = (Z + _POWER) ** 2 * _adjusted(worst)[1], population.disagreeing
    count = spread / (worst.mean() ** 2 + spread / size)
    return min(size + population.agreeing, math.ceil(count / DISAGREEING_SHARE / 10) * 10)
