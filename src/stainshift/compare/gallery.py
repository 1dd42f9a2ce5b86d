"""A slide's HistAuGAN gallery, as a file."""

from os import PathLike
from pathlib import Path

import numpy as np

from stainshift.compare.targets import tissue_centre
from stainshift.core.bundled import DEFAULT_GAN
from stainshift.core.output import require_not_input
from stainshift.core.progress import finish
from stainshift.histaugan.gallery import iter_gallery
from stainshift.histaugan.model import GanLike, load_histaugan
from stainshift.reports.figures import write_figure
from stainshift.slides.formats import SlideLike, as_slide
from stainshift.slides.pixels import RGB
from stainshift.slides.slide import Slide

_FIELD_SIDE = 256


def field_of(slide: Slide, centre: tuple[float, float] | None) -> RGB:
    """Level-0 pixels about `centre` or, by default, about the point deepest inside the tissue."""
    centre = centre or tissue_centre(slide)
    side = min(_FIELD_SIDE, slide.width, slide.height)
    x, y = (
        int(np.clip(at - side / 2, 0, size - side))
        for at, size in zip(centre, (slide.width, slide.height), strict=True)
    )
    return slide.read(x, y, side, side)


def gallery(
    slide: SlideLike,
    out: str | PathLike[str],
    *,
    gan: GanLike = DEFAULT_GAN,
    between: tuple[str, str] | None = None,
    centre: tuple[float, float] | None = None,
    mpp: float | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> None:
    """Save samples within a domain, all domains, and an interpolation strip, for one field."""
    slide, model = as_slide(slide, mpp), load_histaugan(gan)
    require_not_input([Path(out)], [slide.path])
    first, second = between or model.config.usual_pair
    figure = finish(
        iter_gallery(model.fitted_to(slide), field_of(slide, centre), first, second, seed)
    )
    write_figure(figure, Path(out), overwrite)
