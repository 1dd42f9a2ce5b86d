"""Commands around HistAuGAN."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from stainshift.cli import options
from stainshift.cli.jobs import as_job, leave_in_background
from stainshift.core.bundled import DEFAULT_GAN
from stainshift.training.run_files import run_path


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
    from stainshift.data.loading import load_data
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
    gan: options.Gan = DEFAULT_GAN,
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
