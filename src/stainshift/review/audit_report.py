"""What an audit's answers say."""

from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np

from stainshift.evaluation.results import left_out_lines
from stainshift.reports.pages import percent
from stainshift.review.agreement import between_raters
from stainshift.review.answers import SKIPPED, Answers, majority
from stainshift.review.estimates import Finding, finding
from stainshift.review.keys import Key
from stainshift.review.study import MAX_CASES, Study

TOGETHER = "All raters, by majority"


@dataclass(frozen=True)
class AuditReport:
    study: Study
    key: Key
    raters: dict[str, Answers]
    template = "audit.html"

    @cached_property
    def findings(self) -> dict[str, Finding]:
        """The first is the headline."""
        assert self.key.population
        labels = {name: given for name, each in self.raters.items() if (given := _labels(each))}
        if len(labels) > 1:
            labels = {TOGETHER: majority(list(labels.values()))} | labels
        calls = np.array([patch.calls for patch in self.key.patches])
        return {
            name: finding(
                calls[list(given)],
                np.array(list(given.values())),
                self.key.population,
                self.key.patients.subset(list(given)),
            )
            for name, given in labels.items()
        }

    def lines(self) -> list[str]:
        found, (model, other) = next(iter(self.findings.values())), self._names
        gain = found.difference
        verdict = {
            "better": f"{model} is better than {other} on this cohort.",
            "worse": f"{model} is worse than {other} on this cohort.",
            "the same": f"{model} and {other} are equally accurate on this cohort.",
        }.get(found.verdict, f"Whether {model} is better than {other} is not yet known.")
        lines, count = [verdict], self.study.about.count
        if gain.value is not None:
            lines.append(
                f"The accuracy of {model} minus that of {other} is {percent(gain.value)} "
                f"percentage points (95 % interval for this cohort {percent(gain.interval)}), "
                f"going by {found.labelled} labelled patches."
            )
        if found.unsure:
            lines.append(
                f"Allowing for any label on the {found.unsure} that got none, the interval is "
                f"{percent(gain.widest)}. The verdict rests on that."
            )
        if (reached := found.labelled + found.unsure) < count:
            lines.append(f"The audit is unfinished: it stops at case {reached} of {count}.")
        if found.verdict == "not yet known":
            lines.append(_advice(found))
        assert self.key.population
        return [*lines, _other_patients(found), *left_out_lines(self.key.population.left_out)]

    def table(self) -> list[dict[str, object]]:
        rows = []
        for rater, found in self.findings.items():
            titles = *(f"Accuracy of {name}" for name in self._names), "Difference"
            for title, each in zip(
                titles, (found.model, found.other, found.difference), strict=True
            ):
                row: dict[str, object] = {"rater": rater, "figure": title, "value": each.value}
                for name in ("interval", "bounds", "widest"):
                    row[f"{name}_low"], row[f"{name}_high"] = getattr(each, name)
                row |= {"labelled": found.labelled, "verdict": found.verdict}
                row["by_patient_low"], row["by_patient_high"] = each.by_patient or (None, None)
                patients = found.patients
                rows.append(row | {"patients": patients.count, "note": patients.shortfall})
        return rows

    def facts(self, case: int) -> dict[str, object]:
        patch, names = self.key.patches[case], self.study.about.choices
        model, other = (names[call] for call in patch.calls)
        facts = patch.model_dump(exclude={"box", "calls", "image"})
        return facts | {"model_call": model, "other_call": other}

    def page(self) -> dict[str, object]:
        cases = list(range(self.study.about.count))
        agreement = between_raters(self.raters, cases, self.key.patients, None)
        return {"findings": self.findings, "names": self._names, "agreement": agreement}

    @property
    def _names(self) -> list[str]:
        models = cast(list[dict[str, str]], self.key.provenance["models"])
        model, other = (each["name"] for each in models)
        return [model, other + " (the other)" * (model == other)]


def _other_patients(found: Finding) -> str:
    if not (interval := found.difference.by_patient):
        reason = found.patients.shortfall or "too few of them have enough labelled patches"
        return f"This says nothing about other patients: {reason}."
    is_open = interval[0] <= 0 <= interval[1]
    return (
        f"For other patients like these {found.patients.count}, the 95 % interval by patient is "
        f"{percent(interval)}" + ", so either model may be the better one" * is_open + "."
    )


def _advice(found: Finding) -> str:
    if found.needed is None:
        return (
            "The patches without a label could outweigh the difference, so a larger audit is "
            "unlikely to settle it unless more of its patches get one."
        )
    if found.needed > MAX_CASES:
        return f"The difference seems so small that it would take over {MAX_CASES} patches to show."
    return f"A fresh audit of about {found.needed} patches would probably settle it."


def _labels(answers: Answers) -> dict[int, int]:
    """Cases after the last answer are left out: the order is random, so the others are still a
    random sample. One that was passed over may have been hard, and so counts as skipped."""
    given = {case: each.choice for case, each in answers.items() if each.choice is not None}
    return {case: given.get(case, SKIPPED) for case in range(max(given, default=-1) + 1)}
