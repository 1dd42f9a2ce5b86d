"""Unblinding: the copies of a study and its key become a page and two tables."""

from collections.abc import Sequence
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import Any

from stainshift.core.documents import read_document
from stainshift.core.errors import StudyError
from stainshift.core.output import atomic_output, require_not_input, write_table
from stainshift.reports.pages import require_report_path, write_report
from stainshift.review.answers import WORDS, merged
from stainshift.review.audit_report import AuditReport
from stainshift.review.keys import Key
from stainshift.review.similarity_report import SimilarityReport
from stainshift.review.study import Study, require_outside

Report = AuditReport | SimilarityReport
PathName = str | PathLike[str]


def report_paths(out: Path) -> list[Path]:
    """The page, its main table, and every answer. None is named as a cohort's table would be."""
    return [out, *(out.with_name(f"{out.stem}-{table}.csv") for table in ("results", "answers"))]


def review_report(
    studies: PathName | Sequence[PathName],
    key: PathName,
    out: PathName,
    overwrite: bool = False,
) -> Report:
    """Merge the raters' copies of one study, and write its report."""
    places = [studies] if isinstance(studies, str | PathLike) else studies
    copies, out = [Study.open(each) for each in places], Path(out)
    require_report_path(out, overwrite)
    require_not_input(report_paths(out), [Path(key)])
    truth = read_document(Path(key), Key, StudyError)
    for copy in copies:
        require_outside(out, copy.folder)
        if (copy.about.id, copy.about.count) != (truth.study, len(truth.pairs or truth.patches)):
            raise StudyError(f"{key} is not the key of {copy.folder}.")
    raters = merged(copies)
    if not any(answer.is_given for answers in raters.values() for answer in answers.values()):
        raise StudyError(f"{copies[0].folder} has no answer yet. Give the copy that was rated.")
    report = (AuditReport if truth.patches else SimilarityReport)(copies[0], truth, raters)
    table, answers = report.table(), _answers(report)
    with ExitStack() as outputs:
        page, *tables = (
            outputs.enter_context(atomic_output(path, overwrite)) for path in report_paths(out)
        )
        values = {"report": report, "table": table, "answers": answers} | report.page()
        write_report(report.template, page, False, **values)
        for path, rows in zip(tables, (table, answers), strict=True):
            write_table(path, rows)
    return report


def _answers(report: Report) -> list[dict[str, Any]]:
    words: dict[Any, str] = WORDS | dict(enumerate(report.study.about.choices))
    rows = []
    for name, answers in report.raters.items():
        for case, answer in sorted(answers.items()):
            facts = report.facts(case)
            facts |= zip(("minx", "miny", "width", "height"), facts.pop("box"), strict=True)
            given = {"answer": words.get(answer.choice), "comment": answer.comment}
            marks = {"mark_x": answer.x, "mark_y": answer.y, "seconds": round(answer.seconds, 1)}
            rows.append({"rater": name, "case": case + 1} | given | marks | facts)
    return rows
