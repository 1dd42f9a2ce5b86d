"""Scores from true classes and probabilities."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

METRICS = {
    "balanced_accuracy": "Balanced accuracy",
    "accuracy": "Accuracy",
    "f1": "F1",
    "pr_auc": "PR-AUC",
}


@dataclass(frozen=True, eq=False)
class Scores:
    """`probabilities` has a column for each class. Means are over the classes that occur; with a
    `positive` class, F1 and PR-AUC are its own. A row with a tie for the top counts as wrong."""

    classes: Sequence[str]
    truth: NDArray[np.intp]
    probabilities: NDArray[np.floating]
    positive: str | None = None

    def subset(self, chosen: NDArray[np.bool_] | NDArray[np.intp]) -> "Scores":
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
        count = len(self.classes)
        return np.bincount(self.truth * count + self.calls, minlength=count**2).reshape(count, -1)

    def _by_class(self, score: Callable[[int], float]) -> dict[str, float]:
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


def confusion_lines(classes: Sequence[str], confusion: Sequence[Sequence[int]]) -> list[str]:
    """The table as text. Its columns are numbered as its rows are."""
    names = ["True class, and taken for", *(f"{n} {name}" for n, name in enumerate(classes, 1))]
    rows, width = [range(1, len(classes) + 1), *confusion], max(map(len, names))
    return [
        name.ljust(width) + "".join(f"{count:7}" for count in row)
        for name, row in zip(names, rows, strict=True)
    ]
