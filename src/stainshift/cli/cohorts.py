"""Commands that work through a cohort, where a bad slide does not stop the others."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from typer import Exit, echo

from stainshift.cli.running import run, worker_for
from stainshift.core.errors import option
from stainshift.domain_shift.spec import ShiftSpec
from stainshift.heatmaps.spec import RegionsSpec
from stainshift.inference.spec import SimilarSpec
from stainshift.jobs.background import Job
from stainshift.jobs.spec import FeaturesSpec, HeatmapSpec, PatchesSpec, RestainSpec
from stainshift.jobs.summary import summary_path

_PRINTED_SLIDES = 5


def heatmap(spec: HeatmapSpec) -> None:
    with worker_for(spec.data, spec.scheduler, "stainshift.jobs.heatmap_tasks"):
        from stainshift.jobs.heatmaps import iter_cohort_heatmaps
        from stainshift.models.classifier import load_classifier

        classifier = load_classifier(spec.model, spec.trust)
        rows = run(iter_cohort_heatmaps(spec.model_copy(update={"model": classifier})), spec)
    if unlike := sum(bool(row.get("unlike_in")) for row in rows):
        table = summary_path(spec.out).name
        echo(f"Unlike the model's training data: {unlike} slide(s). See shift in {table}.")
    _end(rows, f"heatmaps to {spec.out}. {classifier.config.notice}", spec.out)


def regions(spec: RegionsSpec) -> None:
    from stainshift.heatmaps.regions import save_regions

    paths = save_regions(spec)
    echo(f"Wrote {len(paths)} files in {paths[0].parent}.")


def features(spec: FeaturesSpec) -> None:
    with worker_for(spec.data, spec.scheduler, "stainshift.jobs.features"):
        from stainshift.jobs.features import iter_cohort_features

        rows = run(iter_cohort_features(spec), spec)
    for licence in {row["licence"] for row in rows if row.get("licence")}:
        echo(f"The encoder's licence: {licence}.")
    _end(rows, f"slides' features to {spec.out}.", spec.out)


def patches(spec: PatchesSpec) -> None:
    from stainshift.jobs.patches import TABLE, iter_export_patches

    _end(run(iter_export_patches(spec), spec), f"slides' tiles: see {spec.out / TABLE}.", spec.out)


def restain(spec: RestainSpec) -> None:
    from stainshift.jobs.restain import iter_restain

    rows = run(iter_restain(spec), spec)
    if spec.fit_per == "slide" and any(row.get("fitted_with", 1) != 1 for row in rows):
        echo(f"Tiles of one (or an unknown) slide were fitted together. See {option('fit_per')}.")
    _end(rows, f"images to {spec.out}.", spec.out)


def shift(spec: ShiftSpec) -> None:
    needed = "models.classifier" if spec.model else "domain_shift.triage"
    with worker_for(spec.data, spec.scheduler, f"stainshift.{needed}"):
        from stainshift.domain_shift.shift import iter_shift, table_beside
        from stainshift.domain_shift.verdict import verdict

        result = run(iter_shift(spec), spec)
    assert result and spec.out
    rows = [slide.row for slide in result.triage.slides]
    measured = [row for row in rows if not row["error"]]
    unlike = sum(bool(row["unlike_in"]) for row in measured)
    usual = "the model's training data" if spec.model else "the cohort's typical slide"
    echo(f"{unlike} of {len(measured)} slides are unlike {usual}. The highest shifts:")
    for row in measured[:_PRINTED_SLIDES]:
        echo(f"{row['shift']:5.2f}  {row['slide']}  {row['unlike_in']}".rstrip())
    for name, variant in result.labs.variants.items() if result.labs else ():
        found, best = variant.mixing.diversity, variant.mixing.ceiling
        echo(f"{name:<16} mixing {found:.3f} (0 if the labs look apart, {best:.3f} if alike)")
    if result.encoders:
        echo(" ".join(verdict(result.encoders)))
    _end(rows, f"slides to {spec.out} and {table_beside(spec.out)}.", spec.out)


def _end(rows: Sequence[Mapping[str, object]], where: str, out: Path) -> None:
    """Name each failed or incomplete slide, and let the exit status and the job say so."""
    for error in (errors := [row["error"] for row in rows if row["error"]]):
        echo(f"Error: {error}", err=True)
    if done := len(rows) - len(errors):
        echo(f"Wrote {done} of {len(rows)} {where}")
    if errors:
        Job.writing(out).fail(f"{len(errors)} of {len(rows)} failed. {errors[0]}", "done")
        raise Exit(1)


def similar(spec: SimilarSpec) -> None:
    from stainshift.core.output import table_bytes
    from stainshift.inference.similar import iter_similar

    rows = [
        {"path": each.path, **each.box._asdict(), "similarity": round(each.similarity, 4)}
        for each in run(iter_similar(spec), spec)
    ]
    echo("\n".join(table_bytes(rows).decode("utf-8-sig").splitlines()))
