"""How well a head does on examples that it was not fitted on."""

from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from stainshift.evaluation.metrics import Scores
from stainshift.models.config import ModelConfig

Group = Literal["patients", "slides", "strokes", "tiles"]


class HeldOut(BaseModel):
    """A cross-validation that held out `groups` whole `unit`, with `count` examples in all.
    `recall` lacks the classes that could not be held out."""

    unit: Group
    groups: int
    count: int
    balanced_accuracy: float
    auc: float | None
    recall: dict[str, float]
    untested: list[str]

    @classmethod
    def of(
        cls,
        unit: Group,
        groups: NDArray[np.intp],
        names: list[str],
        truth: NDArray[np.intp],
        found: NDArray[np.float32],
    ) -> Self | None:
        """Rows that are NaN were never held out."""
        from sklearn.metrics import roc_auc_score

        if not (is_held := ~np.isnan(found[:, 0])).any():
            return None
        scores = Scores(names, truth, found).subset(is_held)
        areas = [
            roc_auc_score(scores.truth == index, scores.probabilities[:, index])
            for index in np.unique(scores.truth)
            if len(scores.recall) > 1
        ]
        return cls(
            unit=unit,
            groups=len(np.unique(groups[is_held])),
            count=len(scores.truth),
            balanced_accuracy=scores.balanced_accuracy,
            auc=float(np.mean(areas)) if areas else None,
            recall=scores.recall,
            untested=[name for name in names if name not in scores.recall],
        )

    def sentence(self) -> str:
        area = "" if self.auc is None else f", AUC {self.auc:.3f}"
        text = (
            f"Cross-validated on {self.groups} held-out {self.unit}: balanced accuracy "
            f"{self.balanced_accuracy:.3f}{area}."
        )
        if self.unit in ("strokes", "tiles"):
            text += " They can share a slide with the rest, so expect less on new patients."
        if self.untested:
            text += f" Too few {self.unit} to test: {', '.join(self.untested)}."
        return text


def held_out_lines(config: ModelConfig) -> list[str]:
    """For a head on a frozen encoder, how well it did."""
    if "cross_validation" not in (facts := config.context.training):
        return []
    if found := facts["cross_validation"]:
        return [HeldOut.model_validate(found).sentence()]
    return ["Not cross-validated: each class needs examples from two patients or more."]
