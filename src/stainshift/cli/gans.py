"""Commands around HistAuGAN."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from stainshift.cli import options
from stainshift.cli.jobs import as_job, leave_in_background
from stainshift.cli.progress import with_bar
from stainshift.core.run_files import run_path
from stainshift.methods import SHIFT_AUGMENTATIONS


def train_gan(
    data: options.Data,
    out: Annotated[Path, Option(help="Folder for the model. Progress goes to OUT.run.")],
    preset: Annotated[str, Option(help="fast, or paper, which needs a GPU.")] = "fast",
    mpp: options.Mpp = None,
    seed: options.Seed = 0,
    steps: Annotated[int | None, Option(help="Default: 2,000 (fast) or 500,000 (paper).")] = None,
    width: Annotated[int | None, Option(help="Channels. Default: 16 (fast) or 64 (paper).")] = None,
    crop: Annotated[int | None, Option(help="Side. Default: 96 (fast) or 216 (paper).")] = None,
    batch_size: Annotated[int | None, Option(help="Default: 32 (fast) or 2 (paper).")] = None,
    device: options.Device = "auto",
    encoding: options.Encoding = None,
    background: options.Background = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Train a HistAuGAN on a folder for each lab. Run it again to resume."""
    from stainshift.cohorts.data import load_data
    from stainshift.training.settings import GanSettings

    items = load_data(data, mpp, encoding)
    settings = GanSettings(preset, seed, steps, width, crop, batch_size, device=device)
    leave_in_background(background, out)

    from stainshift.training.gan import iter_train_gan

    as_job(iter_train_gan(items, out, settings, overwrite), out)
    echo(f"Wrote the model to {out}, and its samples and loss curves to {run_path(out)}.")


def gallery(
    slide: Annotated[Path, Argument(metavar="SLIDE")],
    out: Annotated[Path, Option(help="A .png, .pdf or .svg file.")],
    gan: options.Gan = "camelyon17",
    between: Annotated[tuple[str, str] | None, Option(metavar="A B", help="Two domains.")] = None,
    centre: Annotated[tuple[int, int] | None, Option(metavar="X Y", help="Level-0 pixels.")] = None,
    mpp: options.Mpp = None,
    seed: options.Seed = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Save one field in HistAuGAN's styles: within a domain, all domains, and between two."""
    from stainshift.compare import gallery

    gallery.gallery(
        slide, out, gan=gan, between=between, centre=centre, mpp=mpp, seed=seed, overwrite=overwrite
    )
    echo(f"Wrote {out}.")


def shift(
    data: options.Data,
    out: Annotated[Path, Option(help="An .html file.")],
    augment: Annotated[
        list[str] | None, Option(help=f"Default: {', '.join(SHIFT_AUGMENTATIONS)}.")
    ] = None,
    gan: options.Gan = "camelyon17",
    seed: options.Seed = 0,
    encoding: options.Encoding = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Report how far apart the labs are in colour, before and after each augmentation."""
    from stainshift.cohorts.data import load_data

    items = load_data(data, encoding=encoding)

    from stainshift.evaluation.shift import iter_shift

    result = with_bar(iter_shift(items, out, augment or SHIFT_AUGMENTATIONS, gan, seed, overwrite))
    assert result
    for name, variant in result.variants.items():
        echo(f"{name:<16} mixing {variant.mixing.diversity:.3f} of {variant.mixing.ceiling:.3f}")
    echo(f"Wrote {out}.")
