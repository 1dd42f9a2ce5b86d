"""Scores from true and predicted classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Scores:
    """`confusion[i, j]` counts the tiles of class i that were called class j."""

    classes: Sequence[str]
    confusion: NDArray[np.int64]

    @classmethod
    def of(cls, classes: Sequence[str], truth: NDArray[Any], calls: NDArray[Any]) -> "Scores":
        confusion = np.zeros((len(classes), len(classes)), np.int64)
        np.add.at(confusion, (truth, calls), 1)
        return cls(classes, confusion)

    @property
    def recall(self) -> dict[str, float]:
        """For each class that occurs."""
        rows = zip(self.classes, self.confusion.diagonal(), self.confusion.sum(axis=1), strict=True)
        return {name: float(right / total) for name, right, total in rows if total}

    @property
    def accuracy(self) -> float:
        return float(self.confusion.trace() / self.confusion.sum())

    @property
    def balanced_accuracy(self) -> float:
        return float(np.mean(list(self.recall.values())))

    def to_dict(self) -> dict[str, Any]:
        return {
            "tiles": int(self.confusion.sum()),
            "balanced_accuracy": self.balanced_accuracy,
            "accuracy": self.accuracy,
            "recall": self.recall,
            "classes": list(self.classes),
            "confusion": self.confusion.tolist(),
        }
