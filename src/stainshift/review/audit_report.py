"""What an audit's answers say."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from stainshift.evaluation.reports import percent
from stainshift.review.agreement import between_raters
from stainshift.review.answers import CANNOT_TELL, SKIPPED, Answers
from stainshift.review.estimates import Finding, finding
from stainshift.review.keys import Key
from stainshift.review.study import MOST_CASES, Study

TOGETHER = "All raters, by majority"


@dataclass(frozen=True)
class AuditReport:
    study: Study
    key: Key
    raters: dict[str, Answers]
    template = "audit.html"

    @property
    def findings(self) -> dict[str, Finding]:
        """The first is the headline. A case that a rater never reached is left out: the order is
        random, so those that they did reach are still a random sample."""
        assert self.key.population
        labels = {
            name: {case: a.choice for case, a in answers.items() if a.choice is not None}
            for name, answers in self.raters.items()
        }
        if len(labels) > 1:
            labels = {TOGETHER: _majority(list(labels.values()))} | labels
        calls = np.array([patch.calls for patch in self.key.patches])
        return {
            name: finding(calls[list(given)], np.array(list(given.values())), self.key.population)
            for name, given in labels.items()
            if given
        }

    def lines(self) -> list[str]:
        found, (model, other) = next(iter(self.findings.values())), self._names
        gain = found.difference
        verdict = {
            "better": f"{model} is better than {other} on this cohort.",
            "worse": f"{model} is worse than {other} on this cohort.",
            "the same": f"{model} and {other} are equally accurate on this cohort.",
        }.get(found.verdict, f"Whether {model} is better than {other} is not yet known.")
        lines = [
            verdict,
            f"Its accuracy differs by {percent(gain.value)} points (95 % interval "
            f"{percent(gain.interval)}), going by {found.labelled} labelled patches.",
        ]
        if found.unsure:
            lines.append(
                f"If the {found.unsure} patches without a label all went one way, the interval "
                f"would reach from {percent(gain.widest)}. The verdict allows for that."
            )
        if found.verdict == "not yet known":
            lines.append(_advice(found))
        return [*lines, "This says nothing about other patients."]

    def table(self) -> list[dict[str, Any]]:
        rows = []
        for rater, found in self.findings.items():
            titles = *(f"Accuracy of {name}" for name in self._names), "Difference"
            for title, each in zip(
                titles, (found.model, found.other, found.difference), strict=True
            ):
                row = {"rater": rater, "figure": title, "value": each.value}
                for name in ("interval", "bounds", "widest"):
                    row[f"{name}_low"], row[f"{name}_high"] = getattr(each, name)
                rows.append(row | {"labelled": found.labelled, "verdict": found.verdict})
        return rows

    def facts(self, case: int) -> dict[str, Any]:
        patch, names = self.key.patches[case], self.study.about.choices
        model, other = (names[call] for call in patch.calls)
        return patch.model_dump(exclude={"calls"}) | {"model_call": model, "other_call": other}

    def page(self) -> dict[str, Any]:
        agreement = between_raters(self.raters, range(self.study.about.count), None)
        return {"findings": self.findings, "names": self._names, "agreement": agreement}

    @property
    def _names(self) -> list[str]:
        model, other = (each["name"] for each in self.key.provenance["models"])
        return [model, other + " (the other)" * (model == other)]


def _advice(found: Finding) -> str:
    if found.needed is None:
        return "Too few disagreements have a label for any audit of this kind to settle it."
    if found.needed > MOST_CASES:
        return (
            f"The difference seems so small that it would take over {MOST_CASES} patches to show."
        )
    return f"A fresh audit of about {found.needed} patches would probably settle it."


def _majority(raters: list[dict[int, int]]) -> dict[int, int]:
    """A tie cannot be told."""
    labels = {}
    for case in sorted({case for given in raters for case in given}):
        votes = Counter(given.get(case, SKIPPED) for given in raters)
        del votes[SKIPPED], votes[CANNOT_TELL]
        top = [label for label, count in votes.items() if count == max(votes.values())]
        labels[case] = top[0] if len(top) == 1 else CANNOT_TELL
    return labels
