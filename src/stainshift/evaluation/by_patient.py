"""Intervals and tests with the patient as the unit, since a patient's patches err together."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from stainshift.data.label_rules import name_key

MIN_PATIENTS = 6  # With fewer, even a win on every patient has p > 0.05.
_MAX_JACKKNIFE_GROUPS = 50

Interval = tuple[float, float]
Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Patients:
    """Each row's patient as a number, which is negative where none is named."""

    numbers: NDArray[np.intp]

    @classmethod
    def named(cls, names: Iterable[str | None]) -> Self:
        seen = {"": -1}
        numbers = [seen.setdefault(name_key(name or ""), len(seen) - 1) for name in names]
        return cls(np.array(numbers, np.intp))

    def subset(self, rows: Mask | NDArray[np.intp] | list[int]) -> "Patients":
        return Patients(self.numbers[rows])

    @property
    def count(self) -> int | None:
        return None if (self.numbers < 0).any() else len(np.unique(self.numbers))

    @property
    def shortfall(self) -> str | None:
        """Why these rows allow no interval and no test."""
        if (count := self.count) is None:
            return "the patients are unknown; give a table with a 'patient' in every row"
        if count < MIN_PATIENTS:
            return f"too few patients, {count} where {MIN_PATIENTS} are needed"
        return None

    def interval(
        self,
        statistic: Callable[[Mask], float | None],
        minimum: float = 0,
        classes: NDArray[np.intp] | None = None,
    ) -> Interval | None:
        """95 %, of a statistic from `minimum` to 1, which is given the rows to use. If it is a mean
        over `classes`, the class with the fewest patients limits what is known.

        The variance is a jackknife's. It sets the effective sample size of a Clopper-Pearson
        interval (Korn and Graubard 1998). None also if some patient cannot be left out.
        """
        from scipy import special

        if self.shortfall:
            return None
        groups = np.unique(self.numbers, return_inverse=True)[1] % _MAX_JACKKNIFE_GROUPS
        freedom = _degrees_of_freedom(groups, classes)
        values = [statistic(groups != group) for group in range(-1, groups.max() + 1)]
        if None in values:
            return None
        share, *parts = ((np.array(values) - minimum) / (1 - minimum)).clip(0, 1)
        variance = np.sum((np.array(parts) - share) ** 2)
        if variance < 1e-18 or share in (0, 1):
            # All scored alike, yet up to this share of other patients could score anything.
            unlike = 1 - 0.025 ** (1 / (freedom + 1))
            ends = share * (1 - unlike), share + unlike * (1 - share)
        else:
            widening = special.stdtrit(freedom, 0.975) / special.ndtri(0.975)
            size = share * (1 - share) / variance
            # Patients may agree by luck. A share is never better known than from independent rows.
            size = (size if minimum else min(size, len(groups))) / widening**2
            right, wrong = size * share, size * (1 - share)
            ends = special.betaincinv((right, right + 1), (wrong + 1, wrong), (0.025, 0.975))
        low, high = (minimum + (1 - minimum) * float(end) for end in ends)
        return low, high

    def mean_interval(self, shares: NDArray[np.float64]) -> Interval | None:
        return self.interval(lambda rows: shares[rows].mean())

    def p_value(self, gains: NDArray[np.int64]) -> float | None:
        """McNemar's test for clusters: `gains` are 1 where only the model is right, and -1 where
        only the other is."""
        if self.shortfall:
            return None
        return sign_flip_test(np.bincount(self.numbers, gains).astype(np.int64))


def sign_flip_test(gains: NDArray[np.int64]) -> float:
    """Exact and two-sided, over every way of swapping the two models within units. With gains of
    1, 0 and -1 it is McNemar's exact test."""
    chances = np.zeros(min(gains[gains > 0].sum(), -gains[gains < 0].sum()) + 1)
    chances[0] = 1
    for gain in np.abs(gains[gains != 0]):
        chances[gain:] += chances[:-gain]
        chances /= 2
    return min(1.0, 2 * float(chances.sum()))


def _degrees_of_freedom(groups: NDArray[np.intp], classes: NDArray[np.intp] | None) -> float:
    """Of unequal groups, by Kish's effective number; over classes, by Satterthwaite's rule."""

    def effective(members: NDArray[np.intp]) -> float:
        return float(len(members) ** 2 / np.sum(np.bincount(members) ** 2))

    if classes is None:
        return max(1, effective(groups) - 1)
    counts = np.array([effective(groups[classes == each]) for each in np.unique(classes)])
    joined = np.sum(1 / counts) ** 2 / np.sum(1 / counts**2 / np.maximum(1, counts - 1))
    return min(float(joined), float(groups.max()))
