"""Commands that measure and change stains."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from stainshift.cli import options
from stainshift.cli.jobs import as_job, end_cohort, leave_in_background
from stainshift.core.bundled import DEFAULT_GAN
from stainshift.core.errors import OptionError
from stainshift.methods import RESTAINERS

Strength = Annotated[float, Option(help="From 0, the original, to 1.")]
Amount = Annotated[float, Option(help="Multiplies the amount of this stain.")]
Only = Annotated[str | None, Option(help="Show haematoxylin or eosin alone.")]


def restain(
    data: options.Data,
    out: Annotated[
        Path, Option(help="A .tiff, .ome.tiff, .ome.zarr, .png or .jpg file, or a folder.")
    ],
    reference: Annotated[
        list[str] | None, Option(metavar="REF", help=options.REFERENCE_HELP)
    ] = None,
    method: Annotated[str, Option(help=", ".join(RESTAINERS) + ".")] = "macenko",
    gan: options.Gan = DEFAULT_GAN,
    domain: options.Domains = None,
    seed: Annotated[int | None, Option(help="Draw a random HistAuGAN style.")] = None,
    strength: Strength = 1.0,
    haematoxylin: Amount = 1.0,
    eosin: Amount = 1.0,
    only: Only = None,
    fit_per: Annotated[
        str, Option(help="What tiles share one fit: slide, folder or image.")
    ] = "slide",
    slide_format: Annotated[
        str, Option("--format", help="For slides written to a folder: tiff, ome.tiff or ome.zarr.")
    ] = "tiff",
    lossless: Annotated[bool, Option("--lossless", help="Write TIFF without JPEG.")] = False,
    mpp: options.Mpp = None,
    scheduler: options.Scheduler = None,
    workers: options.Workers = None,
    encoding: options.Encoding = None,
    background: options.Background = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Give slides, images or tiles the look of another lab."""
    from stainshift.data.loading import load_data
    from stainshift.jobs.restain import RestainOutput, iter_restain
    from stainshift.methods import fitter
    from stainshift.parallel.workers import Cluster

    items = load_data(data, mpp, encoding)
    dose = {"strength": strength, "haematoxylin": haematoxylin, "eosin": eosin, "only": only}
    if len(reference or []) > 1:
        raise OptionError(
            "An image is restained to one --reference. To pool several, give a folder."
        )
    look = reference[0] if reference else None
    style = {"gan": gan, "domain": options.domain_weights(domain), "seed": seed}
    if method != "histaugan" and (domain or seed is not None or gan != DEFAULT_GAN):
        raise OptionError("--gan, --domain and --seed need --method histaugan.")
    fit = fitter(method, reference=look, **dose, **(style if method == "histaugan" else {}))
    output = RestainOutput(out, slide_format, None if lossless else 95, overwrite, look)
    cluster = Cluster(scheduler, workers)
    leave_in_background(background, out)
    rows = as_job(iter_restain(data, items, fit, output, fit_per, cluster), out)
    if fit_per == "slide" and any(row.get("fitted_with", 1) > 1 for row in rows):
        echo("Tiles of one slide, or of no known slide, were fitted together. See --fit-per.")
    end_cohort(rows, f"to {out}.", out)


def compare(
    slide: Annotated[Path, Argument(metavar="SLIDE")],
    out: Annotated[Path, Option(help="A .png, .pdf or .svg file.")],
    reference: options.Reference = "centre-0",
    method: Annotated[
        list[str] | None, Option(help="A pane beside the original. Default: macenko and spcn.")
    ] = None,
    gan: options.Gan = DEFAULT_GAN,
    domain: options.Domains = None,
    region: options.Region = None,
    strength: Strength = 1.0,
    haematoxylin: Amount = 1.0,
    eosin: Amount = 1.0,
    only: Only = None,
    mpp: options.Mpp = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Save one field under several methods as a labelled figure."""
    from stainshift.compare.figure import compare_stains
    from stainshift.compare.panes import DEFAULT_PANES, ORIGINAL

    panes = [ORIGINAL, *method] if method else DEFAULT_PANES
    dose = {"strength": strength, "haematoxylin": haematoxylin, "eosin": eosin, "only": only}
    compare_stains(
        slide,
        reference,
        out,
        panes=panes,
        gan=gan,
        domain=options.domain_weights(domain),
        region=region,
        mpp=mpp,
        overwrite=overwrite,
        **dose,
    )
    echo(f"Wrote {out}.")


def profile(
    data: options.Data,
    out: Annotated[Path, Option(help="A .json file.")],
    encoding: options.Encoding = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Save the stain of a slide or cohort as a reference that holds no pixels."""
    from stainshift.data.loading import load_data
    from stainshift.models.references import save_profile
    from stainshift.stains.sampling import sample_items

    save_profile(
        sample_items(str(data), load_data(data, encoding=encoding)).profile(), out, overwrite
    )
    echo(f"Wrote {out}.")
