"""Commands that measure and show stains."""

from pathlib import Path
from typing import Annotated

from typer import echo

from stainshift.compare.spec import CompareSpec, FigureFile
from stainshift.core.options import Encoding, Mpp, Option, Overwrite, Seed, SlideFile
from stainshift.data.loading import load_data
from stainshift.data.spec import DataArgument
from stainshift.histaugan.spec import DEFAULT_GAN_NAME, Gan


def compare(spec: CompareSpec) -> None:
    from stainshift.compare.figure import save_comparison

    save_comparison(spec)
    echo(f"Wrote {spec.out}.")


def gallery(
    slide: SlideFile,
    out: FigureFile,
    gan: Gan = DEFAULT_GAN_NAME,
    between: Annotated[
        tuple[str, str] | None, Option("Between", "Two domains to show a blend of.", metavar="A B")
    ] = None,
    centre: Annotated[
        tuple[int, int] | None,
        Option("Centre", "The field's centre, in level-0 pixels.", metavar="X Y"),
    ] = None,
    mpp: Mpp = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    from stainshift.compare import gallery

    assert gan
    gallery.gallery(
        slide, out, gan=gan, between=between, centre=centre, mpp=mpp, seed=seed, overwrite=overwrite
    )
    echo(f"Wrote {out}.")


def profile(
    data: DataArgument,
    out: Annotated[Path, Option("Save as", "A .json file.")],
    encoding: Encoding = None,
    overwrite: Overwrite = False,
) -> None:
    from stainshift.models.references import save_profile
    from stainshift.stains.sampling import sample_items

    items = load_data(data, encoding=encoding)
    save_profile(sample_items(str(data), items).profile(), out, overwrite)
    echo(f"Wrote {out}.")
