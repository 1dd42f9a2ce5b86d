"""What the grades of a similarity study say."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from stainshift.evaluation.by_patient import Interval
from stainshift.methods import NORMALISERS
from stainshift.reports.pages import embedded
from stainshift.review.agreement import Agreement, between_raters
from stainshift.review.answers import Answer, Answers
from stainshift.review.keys import Key, Role
from stainshift.review.study import GRADES, Study, read_pictures

_LOW = list(GRADES).index("Low")
_ALL_TISSUES = "all"
_CONTROLS: tuple[Role, ...] = "identical", "damaged"


@dataclass(frozen=True)
class Usable:
    """Pairs graded High or Moderate. With `patients` the interval is by patient, and holds for
    others like them. Without, it is for other tiles of the same slides."""

    count: int
    graded: int
    by_patient: Interval | None = None
    patients: int | None = None
    washed_out: int | None = None

    @property
    def interval(self) -> Interval:
        if self.by_patient:
            return self.by_patient
        low, high = stats.binomtest(self.count, self.graded).proportion_ci()
        return float(low), float(high)

    def __str__(self) -> str:
        scope = f"over {self.patients} patients" if self.by_patient else "for these slides only"
        (low, high), share = self.interval, self.count / self.graded
        return (
            f"{self.count} of {self.graded} pairs usable, {100 * share:.0f} % "
            f"(95 % interval {100 * low:.0f} to {100 * high:.0f} %, {scope})"
        )


PAPER = Usable(35, 40)  # Wagner et al. 2021, figure 5


@dataclass(frozen=True)
class SimilarityReport:
    copies: Sequence[Study]
    key: Key
    raters: dict[str, Answers]
    template = "similarity.html"

    @property
    def study(self) -> Study:
        return self.copies[0]

    @property
    def headline_count(self) -> int:
        """Of its lines: one for each method, and the paper's."""
        return len(self._by_method()) + 1

    def usable(self) -> dict[str, Usable]:
        """By method, of those with a grade."""
        found = {title: self._usable(cases) for title, cases in self._by_method().items()}
        return {title: each for title, each in found.items() if each}

    def table(self) -> list[dict[str, object]]:
        """The paper's, by method and tissue. Controls and repeats are left out."""
        rows, pairs = list[dict[str, object]](), self.key.pairs
        for title, cases in self._by_method().items():
            tissues = sorted({pairs[case].tissue for case in cases})
            groups = [(t, [case for case in cases if pairs[case].tissue == t]) for t in tissues]
            for tissue, some in groups + [(_ALL_TISSUES, cases)] * (len(tissues) > 1):
                rows.append({"method": title, "tissue": tissue, **self._shares(some)})
        return rows

    def lines(self) -> list[str]:
        lines, table, usable = [], self.table(), self.usable()
        for title in self._by_method():
            found = usable.get(title)
            faded = (
                f"; nuclei washed out in {found.washed_out}" if found and found.washed_out else ""
            )
            lines.append(f"{title}: {found or 'no pair is graded yet'}{faded}.")
        lines.append(f"In the paper, HistAuGAN had {PAPER.count} of {PAPER.graded} pairs usable.")
        if missing := sum(not self._grades(case) for case in self._cases("test")):
            lines.append(f"{missing} pairs have no grade, and are left out. Have them graded.")
        for row in table:
            line = f"{row['method']}, tissue {row['tissue']}: "
            lines.append(line + ", ".join(f"{row[grade.lower()]} {grade}" for grade in GRADES))
        notes = dict.fromkeys(row["note"] for row in table if row["note"])
        lines += [f"No interval by patient: {note}." for note in notes]
        return lines + self._missed_controls()

    def facts(self, case: int) -> dict[str, object]:
        pair = self.key.pairs[case]
        first = None if pair.repeats is None else pair.repeats + 1
        facts = pair.model_dump(exclude={"box"})
        return facts | {"original": ("left", "right")[pair.original], "repeats": first}

    def page(self) -> dict[str, object]:
        repeats, patients = self._cases("repeat"), self.key.patients
        shown_twice = [(self.key.pairs[case].repeats or 0, case) for case in repeats]
        within = {
            f"{name}, on hidden repeats": Agreement.of(
                [[answers.get(case) for case in cases] for cases in shown_twice],
                patients.subset(repeats),
                "linear",
            )
            for name, answers in self.raters.items()
        }
        between = between_raters(self.raters, self._cases("test"), patients, "linear")
        return {
            "grades": GRADES,
            "agreement": within | between,
            "controls": self._controls(),
            "scores": self._scores_by_grade(),
            "missed": self._missed_controls(),
            "usable": self.usable(),
            "paper": PAPER,
            "failures": [self._shown(case) for case in self._failures()],
        }

    def _by_method(self) -> dict[str, list[int]]:
        pairs, tests = self.key.pairs, self._cases("test")
        methods = sorted({pairs[case].method for case in tests})
        return {_title(m): [case for case in tests if pairs[case].method == m] for m in methods}

    def _usable(self, cases: list[int]) -> Usable | None:
        """Raters vote, and a tie goes against the method."""
        if not (graded := [case for case in cases if self._grades(case)]):
            return None
        counts, patients = self._counts(graded), self.key.patients.subset(graded)
        is_usable = 2 * counts[:, _LOW] < counts.sum(axis=1)
        votes = [each for each in map(self._washed_out, graded) if each]
        washed_out = sum(2 * sum(each) >= len(each) for each in votes) if votes else None
        interval = patients.mean_interval(is_usable.astype(float))
        return Usable(int(is_usable.sum()), len(graded), interval, patients.count, washed_out)

    def _answers(self, case: int) -> dict[str, Answer]:
        return {name: each[case] for name, each in self.raters.items() if case in each}

    def _washed_out(self, case: int) -> list[bool]:
        """For each rater who was asked: in the copy, and not in the original as well."""
        copy, answers = "BA"[self.key.pairs[case].original], self._answers(case).values()
        return [each.washed_out == copy for each in answers if each.washed_out is not None]

    def _missed_controls(self) -> list[str]:
        return [
            f"{name} missed {missed} of the controls. Have a second rater grade the study."
            for name, found in self._controls().items()
            if (missed := sum(found["identical"][1:]) + found["damaged"][0])
        ]

    def _cases(self, role: Role) -> list[int]:
        return [case for case, pair in enumerate(self.key.pairs) if pair.role == role]

    def _grades(self, case: int, raters: Sequence[Answers] = ()) -> list[int]:
        answers = (each[case] for each in raters or self.raters.values() if case in each)
        return [answer.choice or 0 for answer in answers if answer.is_given]

    def _counts(self, cases: list[int], raters: Sequence[Answers] = ()) -> NDArray[np.int64]:
        counts = [np.bincount(self._grades(c, raters), minlength=len(GRADES)) for c in cases]
        return np.array(counts, int).reshape(-1, len(GRADES))

    def _shares(self, cases: list[int]) -> dict[str, object]:
        """A pair counts once, however many have graded it: they saw the same pictures."""
        graded = [case for case in cases if self._grades(case)]
        counts, patients = self._counts(graded), self.key.patients.subset(graded)
        row: dict[str, object] = {"pairs": len(cases), "graded": len(graded)}
        for name, column in zip(map(str.lower, GRADES), counts.T, strict=True):
            shares = column / counts.sum(axis=1)
            row[name] = int(column.sum())
            row[f"{name}_share"] = float(shares.mean()) if graded else None
            row[f"{name}_from"], row[f"{name}_to"] = patients.mean_interval(shares) or (None, None)
        row |= self._medians(cases) | {"patients": patients.count, "note": patients.shortfall}
        found = self._usable(cases)
        row["usable"], row["washed_out"] = (found.count, found.washed_out) if found else (0, None)
        row["usable_from"], row["usable_to"] = found.interval if found else (None, None)
        return row

    def _medians(self, cases: list[int]) -> dict[str, float]:
        pairs = [self.key.pairs[case] for case in cases]
        return {
            n: float(np.median([getattr(p, n) for p in pairs])) for n in ("ssim", "correlation")
        }

    def _controls(self) -> dict[str, dict[str, list[int]]]:
        return {
            name: {
                role: self._counts(self._cases(role), [answers]).sum(axis=0).tolist()
                for role in _CONTROLS
            }
            for name, answers in self.raters.items()
        }

    def _scores_by_grade(self) -> dict[str, dict[str, float]]:
        groups = {
            f"Graded {name}": [
                c for c in self._cases("test") for g in self._grades(c) if g == index
            ]
            for index, name in enumerate(GRADES)
        } | {"Damaged on purpose": self._cases("damaged")}
        return {
            n: self._medians(cases) | {"count": len(cases)} for n, cases in groups.items() if cases
        }

    def _failures(self) -> list[int]:
        """Every pair that some rater graded Low, or found washed out. The worst come first."""
        tests = self._cases("test")
        failed = [c for c in tests if _LOW in self._grades(c) or any(self._washed_out(c))]
        return sorted(failed, key=lambda case: -np.mean(self._grades(case) or 0))

    def _shown(self, case: int) -> dict[str, object]:
        pair, pictures = self.key.pairs[case], read_pictures(self.copies, case)
        return {
            "number": case + 1,
            "pair": pair,
            "method": _title(pair.method),
            "pictures": [embedded(rgb) for rgb in pictures[:: 1 - 2 * pair.original]],
            "answers": self._answers(case),
            "copy_letter": "BA"[pair.original],
        }


def _title(method: str) -> str:
    return NORMALISERS.get(method, "HistAuGAN")
