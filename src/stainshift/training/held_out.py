"""How well a model does on examples that it was not fitted on."""

from pathlib import Path
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from stainshift.evaluation.by_patient import MIN_PATIENTS, Interval, Patients
from stainshift.evaluation.metrics import Scores, confusion_lines
from stainshift.models.config import ModelConfig
from stainshift.training.patch_counts import count_lines
from stainshift.training.run_files import MISTAKES, run_path

Group = Literal["patients", "slides", "strokes", "tiles"]
_MORE_PATIENTS = "To test it, give each class on two slides or more, or name the tiles’ patients."


class HeldOut(BaseModel):
    """A test that held out `groups` whole `unit`, with `count` examples in all. `recall` lacks
    the classes that could not be held out. `confusion` has a row for each true class."""

    unit: Group
    groups: int
    count: int
    balanced_accuracy: float
    auc: float | None
    recall: dict[str, float]
    untested: list[str]
    classes: list[str] = []
    confusion: list[list[int]] = []
    interval: Interval | None = None  # of the balanced accuracy, by patient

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
        patients = Patients(groups[is_held] if unit == "patients" else np.full(1, -1))
        return cls(
            unit=unit,
            groups=len(np.unique(groups[is_held])),
            count=len(scores.truth),
            balanced_accuracy=scores.balanced_accuracy,
            auc=float(np.mean(areas)) if areas else None,
            recall=scores.recall,
            untested=[name for name in names if name not in scores.recall],
            classes=names,
            confusion=scores.confusion.tolist(),
            interval=patients.interval(
                lambda rows: scores.subset(rows).balanced_accuracy, classes=scores.truth
            ),
        )

    def sentence(self) -> str:
        area = "" if self.auc is None else f", AUC {self.auc:.3f}"
        shares_slides = self.unit in ("strokes", "tiles")
        tested = self.unit if shares_slides else f"held-out {self.unit}"
        text = (
            f"Cross-validated on {self.groups} {tested}: balanced accuracy "
            f"{self.balanced_accuracy:.3f}{area}."
        )
        if shares_slides:
            text += " They can share a slide with the rest, so expect less on new patients."
        if self.untested:
            text += f" Too few {self.unit} to test: {', '.join(self.untested)}."
        return text

    def plain_lines(self) -> list[str]:
        """Only a test on other patients' patches is called held out."""
        ends = self.interval and "{:.0%} to {:.0%}".format(*self.interval)
        figure = f"{self.balanced_accuracy:.0%}" + f" (95% interval {ends})" * bool(ends)
        figure = f"{figure.replace('%', ' %')} right, averaged over the classes"
        groups = f"{self.groups} held-out {self.unit[:-1] if self.groups == 1 else self.unit}"
        lines = {
            "patients": [f"On {groups}: {figure}."],
            "slides": [f"On {groups}: {figure}. Expect less if slides share a patient."],
        }.get(self.unit) or [
            f"Not tested on new patients. On {self.count} patches that were set aside, but can "
            f"share a patient with the rest: {figure}. Expect less on new patients.",
            _MORE_PATIENTS,
        ]
        if self.unit in ("patients", "slides") and self.groups < MIN_PATIENTS:
            lines.append("With so few, other patients may give quite another figure.")
        untested = f"Not tested: {', '.join(self.untested)}. Add it from more patients."
        return lines + [untested] * bool(self.untested)


def held_out_of(config: ModelConfig) -> HeldOut | None:
    facts = config.context.training
    found = facts.get("held_out") or facts.get("cross_validation")
    return HeldOut.model_validate(found) if found else None


def held_out_lines(config: ModelConfig) -> list[str]:
    """How well a model did in the test that its training made."""
    facts, found = config.context.training, held_out_of(config)
    if "cross_validation" in facts:
        missing = "Not cross-validated: each class needs examples from two patients or more."
        return [found.sentence() if found else missing]
    if not found:
        return [f"Not tested, so its accuracy is unknown. {_MORE_PATIENTS}"]
    if facts["settings"]["validation"]:
        return [*found.plain_lines(), "They also told it when to stop, so expect a little less."]
    return [*found.plain_lines(), "After that test, it learned from those patches too."]


def trained_lines(model: Path, config: ModelConfig) -> list[str]:
    """All that the command says after a training."""
    lines, found = held_out_lines(config), held_out_of(config)
    if config.context.encoder and (counts := config.context.training.get("tiles")):
        lines = [*count_lines(counts, config.patch_size_pixels * config.spacing_um_px), *lines]
    if found and found.confusion:
        lines += confusion_lines(found.classes, found.confusion)
    picture = run_path(model) / MISTAKES
    return lines + [f"For examples of its mistakes, see {picture}."] * picture.exists()
