"""Commands for blinded studies."""

from pathlib import Path
from typing import Annotated

from typer import echo

from stainshift.cli.running import run
from stainshift.cli.windows import require_window
from stainshift.core.errors import option
from stainshift.core.options import Option, Overwrite
from stainshift.review.spec import AuditSpec, KeyFile, LabellingSpec, ReviewSpec, StudySpec
from stainshift.review.study import Study


def new(spec: ReviewSpec) -> None:
    from stainshift.review.similarity import iter_new_review

    _announce(run(iter_new_review(spec), spec), spec)


def audit(spec: AuditSpec) -> None:
    from stainshift.review.audit import iter_new_audit

    _announce(run(iter_new_audit(spec), spec), spec)


def label(spec: LabellingSpec) -> None:
    from stainshift.review.labelling import iter_new_labelling

    _announce(run(iter_new_labelling(spec), spec), spec)
    echo(f"Once it is rated, adapt with them as {option('labels')} and {option('key')}.")


def rate(
    study: Annotated[
        Path, Option("Study", "The study's folder.", is_argument=True, metavar="STUDY")
    ],
    rater: Annotated[str | None, Option("Rater", "Your name. Default: it is asked for.")] = None,
) -> None:
    opened = Study.open(study)
    require_window()
    from stainshift.gui.review.window import run_alone

    run_alone(opened, rater)


def report(
    studies: Annotated[
        list[Path],
        Option("Studies", "Each rater's copy of the study.", is_argument=True, metavar="STUDY..."),
    ],
    key: KeyFile,
    out: Annotated[Path, Option("Save as", "An .html file.")],
    overwrite: Overwrite = False,
) -> None:
    from stainshift.review.report import report_paths, review_report

    echo("\n".join(review_report(studies, key, out, overwrite).lines()))
    echo(f"Wrote {', '.join(map(str, report_paths(out)))}.")


def _announce(study: Study | None, spec: StudySpec) -> None:
    assert study
    count = study.about.count
    echo(f"Wrote {count} cases to {study.folder}. Send that folder, and keep {spec.key}.")
