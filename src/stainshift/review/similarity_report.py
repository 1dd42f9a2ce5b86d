"""What the grades of a similarity study say."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from stainshift.core.errors import StudyError, one_line
from stainshift.methods import NORMALISERS
from stainshift.reports.pages import embedded
from stainshift.review.agreement import Agreement, between_raters
from stainshift.review.answers import Answers
from stainshift.review.keys import Key, Role
from stainshift.review.study import GRADES, Study

_WORST_PAIRS = 8
_ALL_TISSUES = "all"
_CONTROLS: tuple[Role, ...] = "identical", "damaged"


@dataclass(frozen=True)
class SimilarityReport:
    study: Study
    key: Key
    raters: dict[str, Answers]
    template = "similarity.html"

    def table(self) -> list[dict[str, object]]:
        """The paper's, by method and tissue. Controls and repeats are left out."""
        rows, pairs = list[dict[str, object]](), self.key.pairs
        for method in sorted({pairs[case].method for case in self._cases("test")}):
            cases = [case for case in self._cases("test") if pairs[case].method == method]
            tissues = sorted({pairs[case].tissue for case in cases})
            groups = [(t, [case for case in cases if pairs[case].tissue == t]) for t in tissues]
            for tissue, some in groups + [(_ALL_TISSUES, cases)] * (len(tissues) > 1):
                rows.append({"method": _title(method), "tissue": tissue, **self._shares(some)})
        return rows

    def lines(self) -> list[str]:
        lines = []
        for row in (table := self.table()):
            line = f"{row['method']}, tissue {row['tissue']}: "
            line += ", ".join(f"{row[grade.lower()]} {grade}" for grade in GRADES)
            if row["high_from"] is not None:
                ends = f"{row['high_from']:.0%} to {row['high_to']:.0%}".replace("%", " %")
                line += f" (High: {ends}, the 95 % interval over {row['patients']} patients)"
            lines.append(line)
        notes = dict.fromkeys(row["note"] for row in table if row["note"])
        lines += [f"No interval by patient: {note}." for note in notes]
        for name, found in self._controls().items():
            if missed := sum(found["identical"][1:]) + found["damaged"][0]:
                lines.append(f"{name} missed {missed} of the controls.")
        return lines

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
            "worst": [self._shown(case) for case in self._worst()],
        }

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
        return row | self._medians(cases) | {"patients": patients.count, "note": patients.shortfall}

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

    def _worst(self) -> list[int]:
        graded = filter(self._grades, self._cases("test"))
        ranked = sorted(graded, key=lambda c: (-np.mean(self._grades(c)), self.key.pairs[c].ssim))
        return ranked[:_WORST_PAIRS]

    def _shown(self, case: int) -> dict[str, object]:
        pair, paths = self.key.pairs[case], self.study.pictures(case)
        try:
            pictures = [embedded(np.asarray(Image.open(path))) for path in paths]
        except OSError as cause:
            raise StudyError(f"{self.study.folder} is not whole: {one_line(cause)}.") from cause
        return {
            "number": case + 1,
            "pair": pair,
            "method": _title(pair.method),
            "pictures": pictures[:: 1 - 2 * pair.original],
            "answers": {name: each[case] for name, each in self.raters.items() if case in each},
        }


def _title(method: str) -> str:
    return NORMALISERS.get(method, "HistAuGAN")
