"""What an audit's answers say."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
from numpy.typing import NDArray

from stainshift.evaluation.results import left_out_lines
from stainshift.reports.pages import embedded, percent
from stainshift.review.agreement import between_raters
from stainshift.review.answers import CANNOT_TELL, OTHER, SKIPPED, WORDS, Answers, majority
from stainshift.review.by_class import LabelledSample
from stainshift.review.estimates import Finding, finding
from stainshift.review.keys import Key
from stainshift.review.study import MAX_CASES, SURROUNDINGS, Study, read_pictures
from stainshift.slides.pixels import resized

TOGETHER = "All raters, by majority"
_SHOWN_CASES = 70  # of each outcome


@dataclass(frozen=True)
class AuditReport:
    copies: Sequence[Study]
    key: Key
    raters: dict[str, Answers]
    template = "audit.html"
    headline_count = 1  # of its lines

    @property
    def study(self) -> Study:
        return self.copies[0]

    @cached_property
    def findings(self) -> dict[str, Finding]:
        """The first is the headline."""
        assert self.key.population
        return {
            name: finding(
                self._calls[list(given)],
                np.array(list(given.values())),
                self.key.population,
                self.key.patients.subset(list(given)),
            )
            for name, given in self._labels.items()
        }

    @property
    def headline(self) -> Finding:
        return next(iter(self.findings.values()))

    @cached_property
    def sample(self) -> LabelledSample | None:
        assert self.key.population
        given, classes = next(iter(self._labels.values())), len(self.study.about.choices)
        labels = np.array(list(given.values()))
        return LabelledSample.of(classes, self._calls[list(given)], labels, self.key.population)

    def lines(self) -> list[str]:
        """The first answers the question."""
        found, (model, other), count = self.headline, self._names, self.study.about.count
        gain, reached = found.difference, found.labelled + found.unsure
        lines = [
            {
                "better": f"{model} is better than {other} on this cohort.",
                "worse": f"{model} is worse than {other} on this cohort.",
                "the same": f"{model} and {other} are equally accurate on this cohort.",
            }.get(found.verdict)
            or f"Whether {model} is better than {other} is not yet known: {_advice(found, count)}."
        ]
        if gain.value is not None:
            both = ""
            if found.model.value is not None:
                both = f"{percent(found.model.value)} % against {percent(found.other.value)} %, "
            lines.append(
                f"Accuracy, going by {found.labelled} labelled patches: {both}a difference of "
                f"{percent(gain.value)} points (95 % interval for this cohort "
                f"{percent(gain.interval)})."
            )
        if found.unsure:
            lines.append(
                f"Allowing for any label on the {found.unsure} that got none, the interval is "
                f"{percent(gain.widest)}. The verdict rests on that."
            )
        if reached < count:
            lines.append(f"The audit is unfinished: it stops at case {reached} of {count}.")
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
        values = {"findings": self.findings, "names": self._names, "agreement": agreement}
        return values | {
            "labels": [*self.study.about.choices, WORDS[OTHER]],
            "cases": self._cases(),
        }

    def _cases(self) -> dict[str, tuple[int, list[dict[str, object]]]]:
        """By who is right: how many there are, and the first of them."""
        model, other = self._names
        titles = {
            (True, False): f"Only {model} agrees with the rater",
            (False, True): f"Only {other} agrees with the rater",
            (False, False): "Neither agrees with the rater",
            None: "No label",
            (True, True): "Both agree with the rater",
        }
        groups: dict[str, list[tuple[int, int]]] = {title: [] for title in titles.values()}
        for case, label in next(iter(self._labels.values())).items():
            first, second = self.key.patches[case].calls
            outcome = None if label in (SKIPPED, CANNOT_TELL) else (first == label, second == label)
            groups[titles[outcome]].append((case, label))
        return {
            title: (len(cases), [self._shown(*each) for each in cases[:_SHOWN_CASES]])
            for title, cases in groups.items()
            if cases
        }

    def _shown(self, case: int, label: int) -> dict[str, object]:
        """The patch, with half its width of surroundings."""
        picture = None
        for rgb in read_pictures(self.copies, case)[:1]:
            margin = len(rgb) * (SURROUNDINGS - 2) // (2 * SURROUNDINGS)
            picture = embedded(resized(rgb[margin:-margin, margin:-margin], 320, 320))
        words = WORDS | dict(enumerate(self.study.about.choices))
        return self.facts(case) | {"number": case + 1, "picture": picture, "label": words[label]}

    @cached_property
    def _labels(self) -> dict[str, dict[int, int]]:
        labels = {name: given for name, each in self.raters.items() if (given := _labels(each))}
        return {TOGETHER: majority(list(labels.values()))} | labels if len(labels) > 1 else labels

    @cached_property
    def _calls(self) -> NDArray[np.intp]:
        return np.array([patch.calls for patch in self.key.patches])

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


def _advice(found: Finding, count: int) -> str:
    left, needed = count - found.labelled - found.unsure, found.needed
    if left and (needed is None or needed <= count):
        return f"{left} more labels are needed, so finish this audit"
    if needed is None:
        return (
            f"up to {found.unsure} more labels are needed, on the patches that got none, since "
            "those could outweigh the difference"
        )
    if needed > MAX_CASES:
        return f"the difference is so small that over {MAX_CASES} more labels would be needed"
    fresh = f"about {needed} more labels, in a fresh audit, would probably tell"
    return (
        f"finish the {left} patches that are left, and if it stays open, {fresh}" if left else fresh
    )


def _labels(answers: Answers) -> dict[int, int]:
    """Cases after the last answer are left out: the order is random, so the others are still a
    random sample. One that was passed over may have been hard, and so counts as skipped."""
    given = {case: each.choice for case, each in answers.items() if each.choice is not None}
    return {case: given.get(case, SKIPPED) for case in range(max(given, default=-1) + 1)}
