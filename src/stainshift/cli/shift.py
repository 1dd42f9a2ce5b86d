"""The command that ranks a cohort's slides."""

from typing import Annotated

from typer import Option, echo

from stainshift.cli import options
from stainshift.cli.jobs import end_cohort
from stainshift.cli.progress import with_bar
from stainshift.core.bundled import DEFAULT_GAN
from stainshift.methods import SHIFT_AUGMENTATIONS

_PRINTED_SLIDES = 5


def shift(
    data: options.Data,
    out: options.Report,
    model: Annotated[
        str | None, Option(metavar="MODEL", help="Rank by distance from its training data.")
    ] = None,
    augment: Annotated[
        list[str] | None,
        Option(help=f"Compare labs after it. Without a model: {', '.join(SHIFT_AUGMENTATIONS)}."),
    ] = None,
    gan: options.Gan = DEFAULT_GAN,
    mpp: options.Mpp = None,
    seed: options.Seed = 0,
    scheduler: options.Scheduler = None,
    workers: options.Workers = None,
    encoding: options.Encoding = None,
    trust: options.Trust = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Rank slides by how unusual they look, and report how far apart the labs are in colour."""
    from stainshift.domain_shift.shift import iter_shift, table_beside
    from stainshift.parallel.workers import Cluster

    classifier = None
    if model:
        from stainshift.models.classifier import load_classifier

        classifier = load_classifier(model, trust)
    work = iter_shift(
        *(data, out),
        model=classifier,
        augmentations=augment or None,
        gan=gan,
        mpp=mpp,
        encoding=encoding,
        seed=seed,
        cluster=Cluster(scheduler, workers),
        overwrite=overwrite,
    )
    result = with_bar(work)
    assert result
    rows = [slide.row for slide in result.triage.slides]
    for row in [row for row in rows if not row["error"]][:_PRINTED_SLIDES]:
        echo(f"{row['shift']:5.2f}  {row['slide']}  {row['unlike_in']}".rstrip())
    for name, variant in result.labs.variants.items() if result.labs else ():
        echo(f"{name:<16} mixing {variant.mixing.diversity:.3f} of {variant.mixing.ceiling:.3f}")
    end_cohort(rows, f"slides to {out} and {table_beside(out)}.")
