"""Commands for blinded studies."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer, echo

from stainshift.cli import options
from stainshift.cli.progress import with_bar
from stainshift.cli.windows import require_window
from stainshift.core.bundled import DEFAULT_GAN
from stainshift.methods import RESTAINERS

Out = Annotated[Path, Option(metavar="STUDY", help="A new folder, for the rater.")]
KeyFile = Annotated[Path, Option(metavar="FILE", help="The key, which the rater must not get.")]
Seed = Annotated[int | None, Option(help="Repeats a draw. Default: a fresh one.")]

app = Typer(help="Blinded review by an expert.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def new(
    data: options.Data,
    method: Annotated[list[str], Option(help=f"{', '.join(RESTAINERS)}. Repeat it for more.")],
    out: Out,
    key: KeyFile,
    reference: options.Reference = "centre-0",
    gan: options.Gan = DEFAULT_GAN,
    domain: options.Domains = None,
    tiles: Annotated[int, Option(help="Each is shown under every method.")] = 20,
    side: Annotated[int, Option(help="Of a tile, in pixels.")] = 512,
    region: options.Region = None,
    outlined: Annotated[
        bool, Option("--outlined", help="Only inside each slide's annotations.")
    ] = False,
    mpp: options.Mpp = None,
    seed: Seed = None,
    encoding: options.Encoding = None,
) -> None:
    """Make a study of whether restaining keeps the structure."""
    from stainshift.data.loading import load_data
    from stainshift.review.similarity import ReviewSettings, iter_new_review
    from stainshift.slides.geometry import Box

    area, weights = Box(*region).polygon() if region else None, options.domain_weights(domain)
    settings = ReviewSettings(method, reference, gan, weights, tiles, side, area, outlined, seed)
    _announce(with_bar(iter_new_review(load_data(data, mpp, encoding), out, key, settings)), key)


@app.command()
def audit(
    data: options.Data,
    model: options.ModelOption,
    against: Annotated[str, Option(metavar="MODEL", help="Usually the model before adapting.")],
    out: Out,
    key: KeyFile,
    patches: Annotated[int, Option(help="How many the rater labels.")] = 100,
    mpp: options.Mpp = None,
    seed: Seed = None,
    device: options.Device = "auto",
    encoding: options.Encoding = None,
    trust: options.Trust = False,
) -> None:
    """Make a study of which of two models is better on this cohort."""
    from stainshift.data.loading import load_data

    items = load_data(data, mpp, encoding)
    from stainshift.models.classifier import load_classifier
    from stainshift.review.audit import iter_new_audit

    models = [load_classifier(each, trust) for each in (model, against)]
    _announce(with_bar(iter_new_audit(items, models, out, key, patches, seed, device)), key)


@app.command("open")
def rate(
    study: Annotated[Path, Argument(metavar="STUDY")],
    rater: Annotated[str | None, Option(help="Your name. Default: it is asked for.")] = None,
) -> None:
    """Rate a study, in a window of its own."""
    from stainshift.review.study import Study

    opened = Study.open(study)
    require_window()
    from stainshift.gui.review.window import run_alone

    run_alone(opened, rater)


@app.command()
def report(
    studies: Annotated[list[Path], Argument(metavar="STUDY...", help="Each rater's copy.")],
    key: KeyFile,
    out: options.Report,
    overwrite: options.Overwrite = False,
) -> None:
    """Merge the raters' answers, and write a page and two CSV tables."""
    from stainshift.review.report import report_paths, review_report

    echo("\n".join(review_report(studies, key, out, overwrite).lines()))
    echo(f"Wrote {', '.join(map(str, report_paths(out)))}.")


def _announce(study: Any, key: Path) -> None:
    echo(f"Wrote {study.about.count} cases to {study.folder}. Send that folder, and keep {key}.")
