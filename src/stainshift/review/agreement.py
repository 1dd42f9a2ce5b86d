"""How well two sets of answers agree."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from stainshift.evaluation.by_patient import Interval, Mask, Patients
from stainshift.review.answers import CANNOT_TELL, Answer, Answers
from stainshift.review.study import GRADES


@dataclass(frozen=True)
class Agreement:
    """Kappa is None where every answer is the same, since chance would then agree too."""

    count: int
    same: float | None
    kappa: float | None
    interval: Interval | None
    shortfall: str | None  # why there is no interval

    @classmethod
    def of(
        cls, pairs: Sequence[Sequence[Answer | None]], patients: Patients, weights: str | None
    ) -> "Agreement":
        """Cohen's kappa, of the pairs in which both answers are given. `weights` are for grades."""
        from sklearn.metrics import cohen_kappa_score

        given = [[a.choice for a in pair if a and a.is_given] for pair in pairs]
        kept = [n for n, pair in enumerate(given) if len(pair) == 2 and CANNOT_TELL not in pair]
        if not kept:
            return cls(0, None, None, None, None)
        both, patients = np.array([given[n] for n in kept]), patients.subset(kept)

        def kappa(rows: Mask | slice) -> float | None:
            if len(np.unique(both[rows])) < 2:
                return None
            labels = range(len(GRADES)) if weights else None
            return float(cohen_kappa_score(*both[rows].T, labels=labels, weights=weights))

        same, interval = float(np.equal(*both.T).mean()), patients.interval(kappa, -1)
        return cls(len(both), same, kappa(slice(None)), interval, patients.shortfall)


def between_raters(
    raters: Mapping[str, Answers], cases: list[int], patients: Patients, weights: str | None
) -> dict[str, Agreement]:
    """`patients` are those of all the study's cases."""
    return {
        f"{a} and {b}": Agreement.of(
            [(first.get(case), second.get(case)) for case in cases], patients.subset(cases), weights
        )
        for (a, first), (b, second) in itertools.combinations(raters.items(), 2)
    }
