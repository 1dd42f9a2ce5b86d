"""Scores from true classes and probabilities, their intervals, and McNemar's test."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

METRICS = {
    "balanced_accuracy": "Balanced accuracy",
    "accuracy": "Accuracy",
    "f1": "F1",
    "pr_auc": "PR-AUC",
}
Z = 1.96
_MAX_JACKKNIFE_GROUPS = 20

Interval = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Scores:
    """`probabilities` has a column for each class. Means are over the classes that occur; with a
    `positive` class, F1 and PR-AUC are its own. A row with a tie for the top counts as wrong."""

    classes: Sequence[str]
    truth: NDArray[np.intp]
    probabilities: NDArray[Any]
    positive: str | None = None

    def subset(self, chosen: Any) -> "Scores":
        return Scores(self.classes, self.truth[chosen], self.probabilities[chosen], self.positive)

    @cached_property
    def calls(self) -> NDArray[np.intp]:
        is_top = self.probabilities == self.probabilities.max(axis=1, keepdims=True)
        is_top[np.arange(len(is_top)), self.truth] &= is_top.sum(axis=1) == 1
        return np.asarray(is_top.argmax(axis=1))

    @property
    def is_right(self) -> NDArray[np.bool_]:
        return np.asarray(self.calls == self.truth)

    @cached_property
    def confusion(self) -> NDArray[np.int64]:
        """[i, j] counts those of class i that were called class j."""
        confusion = np.zeros((len(self.classes),) * 2, np.int64)
        np.add.at(confusion, (self.truth, self.calls), 1)
        return confusion

    def _by_class(self, score: Callable[[int], Any]) -> dict[str, float]:
        return {self.classes[index]: float(score(index)) for index in np.unique(self.truth)}

    @property
    def recall(self) -> dict[str, float]:
        return self._by_class(lambda i: self.confusion[i, i] / self.confusion[i].sum())

    @property
    def class_f1(self) -> dict[str, float]:
        both = self.confusion.sum(axis=0) + self.confusion.sum(axis=1)
        return self._by_class(lambda i: 2 * self.confusion[i, i] / both[i])

    @cached_property
    def class_pr_auc(self) -> dict[str, float]:
        """Average precision, of each class against the rest. It needs a rest."""
        from sklearn.metrics import average_precision_score as area

        if len(np.unique(self.truth)) < 2:
            return {}
        return self._by_class(lambda i: area(self.truth == i, self.probabilities[:, i]))

    @property
    def accuracy(self) -> float:
        return float(self.is_right.mean())

    @property
    def balanced_accuracy(self) -> float:
        return float(np.mean(list(self.recall.values())))

    @property
    def f1(self) -> float | None:
        return self._summary(self.class_f1)

    @property
    def pr_auc(self) -> float | None:
        return self._summary(self.class_pr_auc)

    def _summary(self, values: dict[str, float]) -> float | None:
        if self.positive or not values:
            return values.get(self.positive or "")
        return float(np.mean(list(values.values())))


def interval_by_patient(
    statistic: Callable[[NDArray[np.bool_]], float | None],
    patients: NDArray[np.intp],
    low: float = 0,
) -> Interval | None:
    """95 %, by a jackknife that leaves out each patient, or each of 20 groups of them, in turn.
    `statistic` is given which rows to use. None without two known patients, and if all score
    alike: three right slides do not make a model certain."""
    from scipy.stats import t

    groups = np.unique(patients, return_inverse=True)[1] % _MAX_JACKKNIFE_GROUPS
    if (count := groups.max() + 1) < 2 or patients.min() < 0:
        return None
    whole, *parts = [statistic(groups != group) for group in range(-1, count)]
    if whole is None or None in parts:
        return None
    margin = t.ppf(0.975, count - 1) * np.sqrt((count - 1) * np.var(np.array(parts)))
    if margin < 1e-9:
        return None
    return float(max(low, whole - margin)), float(min(1, whole + margin))


def wilson(share: float, count: float) -> Interval:
    """The 95 % interval of a share of `count` independent cases."""
    spread = Z**2 / count
    centre, margin = share + spread / 2, math.sqrt(spread * (share * (1 - share) + spread / 4))
    return max(0, (centre - margin) / (1 + spread)), min(1, (centre + margin) / (1 + spread))


def mcnemar(first: NDArray[np.bool_], second: NDArray[np.bool_]) -> dict[str, Any]:
    """The exact two-sided test, from which cases each of two models has right."""
    from scipy.stats import binom

    wins, losses = int((first & ~second).sum()), int((second & ~first).sum())
    p_value = min(1.0, 2 * float(binom.cdf(min(wins, losses), wins + losses, 0.5)))
    return {"only_model_right": wins, "only_other_right": losses, "p_value": p_value}
