"""One or two models' scores on the same patches, and on the slides that those vote for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NotRequired, TypedDict, cast

import numpy as np
from numpy.typing import NDArray

from stainshift.evaluation.by_patient import Interval, Mask, Patients, sign_flip_test
from stainshift.evaluation.metrics import METRICS, Scores
from stainshift.models.attention import pooled

_MAX_MIXED_SHARE = 0.25


class ModelSummary(TypedDict):
    balanced_accuracy: float
    accuracy: float
    f1: float | None
    pr_auc: float | None
    intervals: dict[str, Interval | None]
    recall: dict[str, float]
    class_f1: dict[str, float]
    class_pr_auc: dict[str, float]
    confusion: list[list[int]]


class Difference(TypedDict):
    value: float
    interval: Interval | None


class McNemar(TypedDict):
    """For patches, `p_value` is by patient. For slides it is by slide, as in Ren et al."""

    only_model_right: int
    only_other_right: int
    p_value: float | None
    p_value_by_patient: float | None


class LevelSummary(ModelSummary):
    """`note` says why an interval or a test is missing."""

    count: int
    patients: int | None
    note: str | None
    against: NotRequired[ModelSummary]
    difference: NotRequired[dict[str, Difference]]
    mcnemar: NotRequired[McNemar]


class Summary(LevelSummary):
    format: str
    version: int
    models: list[Mapping[str, object]]
    classes: list[str]
    positive: str | None
    left_out: int
    warnings: list[str]
    slides: LevelSummary | None


@dataclass(frozen=True, eq=False)
class Level:
    """Patches or slides. `scores` are the model's, and then those of the other model."""

    scores: Sequence[Scores]
    patients: NDArray[np.intp]
    is_slides: bool = False
    mixed_slides: int = 0

    def voted(
        self, slides: NDArray[np.intp], attention: Mapping[int, NDArray[np.float32]] | None = None
    ) -> "Level | None":
        """By majority, for the slides whose patches all have one label. A slide's probabilities
        are its shares of the votes, or are pooled if its patches have that model's `attention`."""
        first = self.scores[0]
        _, firsts, slide = np.unique(slides, return_index=True, return_inverse=True)
        is_mixed = np.bincount(slide, first.truth != first.truth[firsts][slide]) > 0
        if not (kept := ~is_mixed & (slides[firsts] >= 0)).any():
            return None
        scores = []
        for index, each in enumerate(self.scores):
            votes = np.zeros((len(firsts), len(first.classes)))
            np.add.at(votes, (slide, each.calls), 1)
            shares = votes / votes.sum(axis=1, keepdims=True)
            if attention and index in attention:
                members = (slide == number for number in range(len(firsts)))
                shares = np.array(
                    [pooled(attention[index][rows], each.probabilities[rows]) for rows in members]
                )
            scores.append(Scores(first.classes, first.truth[firsts], shares, first.positive))
        mixed = int((is_mixed & (slides[firsts] >= 0)).sum())
        scores = [each.subset(kept) for each in scores]
        return Level(scores, self.patients[firsts][kept], True, mixed)

    @property
    def is_biased(self) -> bool:
        """Slides with tumour nearly always have normal tissue too, so few of them are left."""
        return self.mixed_slides > _MAX_MIXED_SHARE * (self.mixed_slides + len(self.patients))

    def to_dict(self) -> LevelSummary:
        patients, own = Patients(self.patients), self._summary(self.scores[0])
        note = None
        if patients.shortfall:
            note = f"No interval or test by patient: {patients.shortfall}."
        elif any(own.get(name) is not None and not own["intervals"][name] for name in METRICS):
            note = "Some intervals are missing, since a class comes from one patient alone."
        if mixed := self.mixed_slides:
            total = mixed + len(self.patients)
            reason = f"Not voted on, for having several labels: {mixed} of the {total} slides."
            reason += " The rest are no fair sample, so go by the patches." * self.is_biased
            note = f"{reason} {note}" if note else reason
        counts = {"count": len(self.patients), "patients": patients.count, "note": note}
        found = cast(LevelSummary, counts | own)
        if len(self.scores) > 1:
            found["against"] = self._summary(self.scores[1])
            found["difference"] = {n: self.difference(n) for n in ("balanced_accuracy", "accuracy")}
            found["mcnemar"] = self.mcnemar()
        return found

    def interval(self, scores: Scores, metric: str) -> Interval | None:
        return Patients(self.patients).interval(
            lambda rows: getattr(scores.subset(rows), metric), classes=self._averaged_over(metric)
        )

    def difference(self, metric: str) -> Difference:
        def gain(rows: Mask) -> float:
            model, other = (getattr(each.subset(rows), metric) for each in self.scores)
            return float(model - other)

        interval = Patients(self.patients).interval(gain, -1, self._averaged_over(metric))
        return {"value": gain(np.ones(len(self.patients), bool)), "interval": interval}

    def mcnemar(self) -> McNemar:
        gains = self.scores[0].is_right.astype(np.int64) - self.scores[1].is_right
        by_patient = Patients(self.patients).p_value(gains)
        return {
            "only_model_right": int((gains > 0).sum()),
            "only_other_right": int((gains < 0).sum()),
            "p_value": sign_flip_test(gains) if self.is_slides else by_patient,
            "p_value_by_patient": by_patient,
        }

    def _averaged_over(self, metric: str) -> NDArray[np.intp] | None:
        return None if metric == "accuracy" else self.scores[0].truth

    def _summary(self, scores: Scores) -> ModelSummary:
        return {
            "balanced_accuracy": scores.balanced_accuracy,
            "accuracy": scores.accuracy,
            "f1": scores.f1,
            "pr_auc": scores.pr_auc,
            "intervals": {name: self.interval(scores, name) for name in METRICS},
            "recall": scores.recall,
            "class_f1": scores.class_f1,
            "class_pr_auc": scores.class_pr_auc,
            "confusion": scores.confusion.tolist(),
        }


@dataclass(frozen=True, eq=False)
class Evaluation:
    models: Sequence[Mapping[str, object]]
    patches: Level
    slides: Level | None
    left_out: int = 0
    mistakes: bytes | None = None  # a picture of the model's, made for a report
    warnings: Sequence[str] = ()  # that a model was trained on this data

    @property
    def scores(self) -> Scores:
        """The model's, by patch."""
        return self.patches.scores[0]

    @cached_property
    def summary(self) -> Summary:
        """As `--json` prints it. The figures by patch stand at the top."""
        return {
            "format": "evaluation",
            "version": 2,
            "models": list(self.models),
            "classes": list(self.scores.classes),
            "positive": self.scores.positive,
            "left_out": self.left_out,
            "warnings": list(self.warnings),
            **self.patches.to_dict(),
            "slides": self.slides.to_dict() if self.slides else None,
        }

    def plain_lines(self) -> list[str]:
        """For a pathologist. A model knows its training files, but not their patients."""
        found = self.summary
        line = f"On these {found['count']} patches, averaged over the classes: "
        line += f"{100 * found['balanced_accuracy']:.0f} % right"
        if "against" in found:
            other = found["against"]["balanced_accuracy"]
            line += f", against {100 * other:.0f} % for {self.models[1]['name']}"
            if ends := found["difference"]["balanced_accuracy"]["interval"]:
                line += f" (difference {100 * ends[0]:.0f} to {100 * ends[1]:.0f} points)"
        caveat = "It holds for new patients only if no model has learned from these ones’ labels."
        notes = [found["note"]] if found["note"] else []
        return [*self.warnings, f"{line}.", caveat, *notes, *left_out_lines(self.left_out)]

    def lines(self) -> list[str]:
        """The main figures in words."""
        lines = [f"Warning: {warning}" for warning in self.warnings]
        is_biased = self.slides is not None and self.slides.is_biased
        for unit, level in (("patches", self.summary), ("slides", self.summary["slides"])):
            if not level:
                continue
            if unit == "slides" and is_biased:
                lines.append(str(level["note"]))
                continue
            lines.append(f"On {level['count']} {unit}:")
            results = [level, level["against"]] if "against" in level else [level]
            for model, found in zip(self.models, results, strict=True):
                figures = (
                    f"{title} {with_interval(found[name], found['intervals'][name])}"  # type: ignore[literal-required]
                    for name, title in METRICS.items()
                )
                lines.append(f"  {model['name']}: {', '.join(figures)}")
            if "difference" in level:
                gains = (
                    f"in {METRICS[name].lower()} {with_interval(**gain)}"
                    for name, gain in level["difference"].items()
                )
                lines.append(f"  Difference {', '.join(gains)}")
            remarks = *mcnemar_lines(level, unit == "slides"), level["note"]
            lines += [f"  {remark}" for remark in remarks if remark]
        if any(self.summary["intervals"].values()):
            patients, voted = self.summary["patients"], self.summary["slides"]
            fewer = (
                f" ({voted['patients']} by slide)"
                if voted and voted["patients"] != patients and not is_biased
                else ""
            )
            lines.append(f"In brackets: 95 % intervals over {patients} patients{fewer}.")
        return lines + left_out_lines(self.left_out)


def left_out_lines(count: int) -> list[str]:
    reason = "a model has learned from their labels, or from those of patches that they overlap"
    return [f"{count} of the patches were left out, since {reason}."] * bool(count)


def mcnemar_lines(level: LevelSummary, is_slides: bool) -> list[str]:
    if "mcnemar" not in level:
        return []
    test, lines = level["mcnemar"], []
    if (p_value := test["p_value_by_patient"]) is not None:
        lines.append(f"McNemar's test of accuracy, by patient: p = {p_value:.2g}.")
    if is_slides and not (lines and level["patients"] == level["count"]):
        caveat = " This holds only if each slide is from another patient."
        lines.append(
            f"McNemar's test of accuracy, by slide: p = {test['p_value']:.2g}."
            + caveat * (level["patients"] != level["count"])
        )
    return lines


def with_interval(value: float | None, interval: Interval | None = None) -> str:
    if value is None:
        return "–"
    return f"{value:.3f}" + (f" ({interval[0]:.3f} to {interval[1]:.3f})" if interval else "")
