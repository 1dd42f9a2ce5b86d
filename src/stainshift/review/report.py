"""Unblinding: the copies of a study and its key become a page and two tables."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from stainshift.core.errors import StudyError
from stainshift.core.output import atomic_output, require_not_input, side_file, write_table
from stainshift.reports.pages import require_report_path, write_report
from stainshift.review.answers import WORDS, merged
from stainshift.review.audit_report import AuditReport
from stainshift.review.private_files import private_output
from stainshift.review.similarity_report import SimilarityReport
from stainshift.review.study import Study, read_key, require_outside

Report = AuditReport | SimilarityReport
PathName = str | PathLike[str]


def report_paths(out: Path) -> list[Path]:
    """The page, its main table, and every answer. None is named as a cohort's table would be."""
    starts = {"results": "method,tissue,|rater,figure,", "answers": "rater,case,"}
    tables = (side_file(out.with_name(f"{out.stem}-{n}.csv"), out, s) for n, s in starts.items())
    return [out, *tables]


def review_report(
    studies: PathName | Sequence[PathName],
    key: PathName,
    out: PathName,
    overwrite: bool = False,
) -> Report:
    """Merge the raters' copies of one study, and write its report. Only its main table, which
    names no case and no patient, is left readable by other users."""
    folders = [studies] if isinstance(studies, str | PathLike) else studies
    copies, out = [Study.open(each) for each in folders], Path(out)
    require_report_path(out, overwrite)
    require_not_input(report_paths(out), [Path(key)])
    truth = read_key(Path(key), copies)
    for copy in copies:
        require_outside(out, copy.folder)
    if truth.chosen:
        raise StudyError(
            f"{copies[0].folder} holds patches that were chosen to teach a model, so its answers "
            "cannot judge one. Adapt with them, and then make a new audit."
        )
    raters = merged(copies)
    if not any(answer.is_given for answers in raters.values() for answer in answers.values()):
        raise StudyError(f"{copies[0].folder} has no answer yet. Give the copy that was rated.")
    report = (AuditReport if truth.patches else SimilarityReport)(copies, truth, raters)
    table, answers = report.table(), _answers(report)
    page_path, table_path, answers_path = report_paths(out)
    with (
        private_output(page_path, overwrite) as page_draft,
        atomic_output(table_path, overwrite) as table_draft,
        private_output(answers_path, overwrite) as answers_draft,
    ):
        values = report.page() | {"report": report, "table": table, "answers": answers}
        write_report(report.template, page_draft, False, **values)
        write_table(table_draft, table)
        write_table(answers_draft, answers)
    return report


def _answers(report: Report) -> list[dict[str, object]]:
    words = WORDS | dict(enumerate(report.study.about.choices))
    cases, rows = report.key.cases, list[dict[str, object]]()
    for name, answers in report.raters.items():
        for case, answer in sorted(answers.items()):
            rows.append(
                {
                    "rater": name,
                    "case": case + 1,
                    "answer": None if answer.choice is None else words[answer.choice],
                    "comment": answer.comment,
                    "mark_x": answer.x,
                    "mark_y": answer.y,
                    "seconds": round(answer.seconds, 1),
                    **report.facts(case),
                    **dict(zip(("minx", "miny", "width", "height"), cases[case].box, strict=True)),
                }
                | ({"washed_out": answer.washed_out} if report.key.pairs else {})
            )
    return rows
