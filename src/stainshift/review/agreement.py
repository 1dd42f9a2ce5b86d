"""How well two sets of answers agree."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stainshift.evaluation.metrics import Interval, interval_by_patient
from stainshift.review.answers import CANNOT_TELL, Answer, Answers
from stainshift.review.study import GRADES


@dataclass(frozen=True)
class Agreement:
    """Kappa is None where every answer is the same, since chance would then agree too."""

    count: int
    same: float | None
    kappa: float | None
    interval: Interval | None

    @classmethod
    def of(cls, pairs: Iterable[Sequence[Answer | None]], weights: str | None) -> "Agreement":
        """Cohen's kappa, of the pairs in which both answers are given. `weights` are for grades."""
        from sklearn.metrics import cohen_kappa_score

        given = [[a.choice for a in pair if a and a.is_given] for pair in pairs]
        both = np.array([pair for pair in given if len(pair) == 2 and CANNOT_TELL not in pair])
        if not len(both):
            return cls(0, None, None, None)

        def kappa(rows: Any) -> float | None:
            if len(np.unique(both[rows])) < 2:
                return None
            labels = range(len(GRADES)) if weights else None
            return float(cohen_kappa_score(*both[rows].T, labels=labels, weights=weights))

        interval = interval_by_patient(kappa, np.arange(len(both)), low=-1)
        return cls(len(both), float(np.equal(*both.T).mean()), kappa(slice(None)), interval)


def between_raters(
    raters: Mapping[str, Answers], cases: Sequence[int], weights: str | None
) -> dict[str, Agreement]:
    return {
        f"{a} and {b}": Agreement.of(((first.get(c), second.get(c)) for c in cases), weights)
        for (a, first), (b, second) in itertools.combinations(raters.items(), 2)
    }
