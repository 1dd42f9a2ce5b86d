"""Commands that work on slides."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from stainshift.cli import options
from stainshift.cli.jobs import as_job, end_cohort, leave_in_background


def info(
    slide: Annotated[Path, Argument(metavar="SLIDE")],
    as_json: options.Json = False,
    mpp: options.Mpp = None,
) -> None:
    """Print a slide's size, resolution, levels and vendor."""
    from stainshift.slides.formats import open_slide

    facts = open_slide(slide, mpp).info()
    if as_json:
        echo(json.dumps(facts))
        return
    facts["mpp"] = facts["mpp"] or "not recorded"
    facts["downsamples"] = ", ".join(f"{step:g}" for step in facts["downsamples"])
    facts["bounds"] = "{width} x {height} at x={x}, y={y}".format(**facts["bounds"])
    for name, value in facts.items():
        echo(f"{name:<12} {value}")


def heatmap(
    data: options.Data,
    model: options.ModelOption,
    out: Annotated[Path, Option(help="Folder for the results.")],
    mpp: options.Mpp = None,
    shown_class: Annotated[
        str | None, Option("--class", help="The class whose probability the picture shows.")
    ] = None,
    region: options.Region = None,
    stride: Annotated[float, Option(help="Step between patches, as a share of a patch.")] = 1.0,
    normalise: Annotated[
        str | None, Option(metavar="METHOD", help="Restain first: macenko, spcn or reinhard.")
    ] = None,
    reference: Annotated[
        list[str] | None,
        Option(metavar="REF", help="Default: the model's training data. Several are averaged."),
    ] = None,
    ensemble: Annotated[
        int | None, Option(metavar="N", help="Average over N slides drawn from the reference.")
    ] = None,
    seed: options.Seed = 0,
    precision: Annotated[str, Option(help="auto, float32, bfloat16 or float16.")] = "auto",
    device: options.Device = "auto",
    scheduler: options.Scheduler = None,
    workers: options.Workers = None,
    encoding: options.Encoding = None,
    trust: options.Trust = False,
    background: options.Background = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Score every tissue patch, and write CSV, GeoJSON, PNG and zarr for each slide.

    Run it again to go on: finished slides are skipped."""
    leave_in_background(background, out)
    from stainshift.heatmaps.scan import ScanSettings
    from stainshift.jobs.heatmaps import iter_cohort_heatmaps
    from stainshift.models.classifier import load_classifier
    from stainshift.models.normalisation import Normalisation
    from stainshift.parallel.workers import Cluster
    from stainshift.slides.geometry import Box

    stains = None
    if normalise or reference or ensemble is not None:
        stains = Normalisation(normalise or "macenko", reference or (), ensemble, seed)
    area = Box(*region).polygon() if region else None
    settings = ScanSettings(area, stride, precision, device, stains)
    classifier = load_classifier(model, trust)
    work = iter_cohort_heatmaps(
        *(data, classifier, out, settings),
        mpp=mpp,
        encoding=encoding,
        shown_class=shown_class,
        cluster=Cluster(scheduler, workers),
        overwrite=overwrite,
    )
    rows = as_job(work, out)
    if unlike := sum(bool(row.get("unlike_in")) for row in rows):
        echo(f"Unlike the model's training data: {unlike} slide(s). See shift in slides.csv.")
    end_cohort(rows, f"heatmaps to {out}. {classifier.config.notice}", out)
