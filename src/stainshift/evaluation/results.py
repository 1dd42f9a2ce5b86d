"""One or two models' scores on the same patches, and on the slides that those vote for."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stainshift.evaluation.metrics import METRICS, Scores, interval_by_patient, mcnemar


@dataclass(frozen=True, eq=False)
class Level:
    """Patches or slides. `scores` are the model's, and then those of the other model."""

    scores: Sequence[Scores]
    patients: NDArray[np.intp]

    def voted(self, slides: NDArray[np.intp]) -> "Level | None":
        """By majority, for the slides whose patches all have one label. A slide's probabilities
        are its shares of the votes."""
        first = self.scores[0]
        _, firsts, slide = np.unique(slides, return_index=True, return_inverse=True)
        is_mixed = np.bincount(slide, first.truth != first.truth[firsts][slide]) > 0
        if not (kept := ~is_mixed & (slides[firsts] >= 0)).any():
            return None
        scores = []
        for each in self.scores:
            votes = np.zeros((len(firsts), len(first.classes)))
            np.add.at(votes, (slide, each.calls), 1)
            shares = votes / votes.sum(axis=1, keepdims=True)
            scores.append(Scores(first.classes, first.truth[firsts], shares, first.positive))
        return Level([each.subset(kept) for each in scores], self.patients[firsts][kept])

    def to_dict(self) -> dict[str, Any]:
        patients = len(np.unique(self.patients)) if self.patients.min() >= 0 else None
        found = {"count": len(self.patients), "patients": patients} | self._of(self.scores[0])
        if len(self.scores) == 1:
            return found
        model, other = self.scores

        def gain(name: str, rows: Any) -> float:
            return float(getattr(model.subset(rows), name) - getattr(other.subset(rows), name))

        gains = {
            name: {
                "value": gain(name, slice(None)),
                "interval": interval_by_patient(partial(gain, name), self.patients, low=-1),
            }
            for name in ("balanced_accuracy", "accuracy")
        }
        test = mcnemar(model.is_right, other.is_right)
        return found | {"against": self._of(other), "difference": gains, "mcnemar": test}

    def _of(self, scores: Scores) -> dict[str, Any]:
        def value(name: str, rows: Any) -> float | None:
            return getattr(scores.subset(rows), name)

        return {name: getattr(scores, name) for name in METRICS} | {
            "intervals": {
                n: interval_by_patient(partial(value, n), self.patients) for n in METRICS
            },
            "recall": scores.recall,
            "class_f1": scores.class_f1,
            "class_pr_auc": scores.class_pr_auc,
            "confusion": scores.confusion.tolist(),
        }


@dataclass(frozen=True, eq=False)
class Evaluation:
    models: Sequence[dict[str, Any]]
    patches: Level
    slides: Level | None

    @property
    def scores(self) -> Scores:
        """The model's, by patch."""
        return self.patches.scores[0]

    @cached_property
    def summary(self) -> dict[str, Any]:
        """As `--json` prints it. The figures by patch stand at the top."""

        return {
            "format": "evaluation",
            "version": 1,
            "models": list(self.models),
            "classes": list(self.scores.classes),
            "positive": self.scores.positive,
            **self.patches.to_dict(),
            "slides": self.slides and self.slides.to_dict(),
        }

    def lines(self) -> list[str]:
        """The main figures in words."""
        lines = []
        for unit, level in (("patches", self.summary), ("slides", self.summary["slides"])):
            if level:
                lines.append(f"On {level['count']} {unit}:")
                for model, found in zip(
                    self.models, (level, level.get("against", {})), strict=False
                ):
                    figures = (
                        f"{title} {with_interval(found[name], found['intervals'][name])}"
                        for name, title in METRICS.items()
                    )
                    lines.append(f"  {model['name']}: {', '.join(figures)}")
                if "mcnemar" in level:
                    gain, p_value = (
                        level["difference"]["balanced_accuracy"],
                        level["mcnemar"]["p_value"],
                    )
                    lines.append(
                        f"  Difference in balanced accuracy {with_interval(**gain)}; "
                        f"McNemar p = {p_value:.2g}"
                    )
        return lines


def with_interval(value: float | None, interval: Sequence[float] | None = None) -> str:
    if value is None:
        return "–"
    return f"{value:.3f}" + (f" ({interval[0]:.3f} to {interval[1]:.3f})" if interval else "")
