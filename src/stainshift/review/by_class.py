"""From an audit's labels to a model's figures for each class, over all patches of the cohort.

Patches on which the models disagree were drawn far more often than the rest, so plain counts would
make both models look bad. Each labelled patch stands for its share of the patches of its kind.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stainshift.evaluation.by_patient import Interval, Mask
from stainshift.review.answers import CANNOT_TELL, OTHER, SKIPPED
from stainshift.review.keys import Population

_DRAWS = 4000
_WIDEST_INFORMATIVE = 0.7


@dataclass(frozen=True)
class Share:
    """The interval is for this cohort."""

    value: float
    interval: Interval

    @property
    def is_informative(self) -> bool:
        """For a rare class, the value swings with the one or two patches that weigh most."""
        return self.interval[1] - self.interval[0] <= _WIDEST_INFORMATIVE


@dataclass(frozen=True, eq=False)
class LabelledSample:
    """`labels` and both columns of `calls` index the `classes`; so many stands for "none of these".
    `strata` has the rows of each kind of patch, and their number in the cohort."""

    classes: int
    calls: NDArray[np.intp]
    labels: NDArray[np.intp]
    strata: list[tuple[Mask, int]]

    @classmethod
    def of(
        cls, classes: int, calls: NDArray[np.intp], labels: NDArray[np.intp], cohort: Population
    ) -> "LabelledSample | None":
        """None while one kind of patch has no label at all."""
        is_given = ~np.isin(labels, (SKIPPED, CANNOT_TELL))
        calls, labels = calls[is_given], np.where(labels == OTHER, classes, labels)[is_given]
        disagrees = calls[:, 0] != calls[:, 1]
        kinds = (disagrees, cohort.disagreeing), (~disagrees, cohort.agreeing)
        strata = [(rows, size) for rows, size in kinds if size]
        return cls(classes, calls, labels, strata) if all(r.any() for r, _ in strata) else None

    @property
    def weights(self) -> NDArray[np.float64]:
        return np.asarray(sum(rows * size / rows.sum() for rows, size in self.strata))

    def confusion(self, model: int, is_weighted: bool = True) -> NDArray[np.float64]:
        """[i, j] is for the patches of label i that were called j."""
        table = np.zeros((self.classes + 1, self.classes))
        np.add.at(table, (self.labels, self.calls[:, model]), self.weights if is_weighted else 1)
        return table

    def sensitivity(self, model: int, index: int) -> Share | None:
        return self._share(self.calls[:, model] == index, self.labels == index)

    def specificity(self, model: int, index: int) -> Share | None:
        return self._share(self.calls[:, model] != index, self.labels != index)

    def _share(self, is_right: Mask, among: Mask) -> Share | None:
        """The interval fills in each stratum's unlabelled patches by the finite-population Bayesian
        bootstrap (Lo 1988). As in Clopper and Pearson's, each end allows for one more patch that
        goes against it, so a class that a stratum happened not to show still widens it."""
        if not among.any():
            return None
        outcomes, rng = np.where(among, ~is_right, 2), np.random.default_rng(0)
        ends = []
        for against, quantile in (((0, 1, 0), 0.025), ((1, 0, 0), 0.975)):
            totals = np.zeros((_DRAWS, 3))
            for rows, size in self.strata:
                seen = np.bincount(outcomes[rows], minlength=3)
                chances = rng.gamma(seen + against, size=(_DRAWS, 3))
                chances /= chances.sum(axis=1, keepdims=True)
                totals += seen + rng.multinomial(size - rows.sum(), chances)
            ends.append(float(np.quantile(totals[:, 0] / totals[:, :2].sum(axis=1), quantile)))
        value = float(np.average(is_right[among], weights=self.weights[among]))
        return Share(value, (min(value, ends[0]), max(value, ends[1])))
