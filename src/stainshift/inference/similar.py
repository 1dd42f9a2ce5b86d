"""Finding the patches that look like one, on its slide or in a cohort."""

import warnings
from collections.abc import Iterator
from os import PathLike

from stainshift.core.bundled import DEFAULT_ENCODER
from stainshift.core.output import require_free, require_not_input
from stainshift.core.progress import Progress, finish
from stainshift.data.items import Item
from stainshift.data.loading import input_paths
from stainshift.inference.features import encoder_of, encoding_of
from stainshift.inference.neighbours import Neighbour, PatchIndex
from stainshift.inference.slide_features import SlideFeatures
from stainshift.inference.spec import SimilarSpec
from stainshift.models.encoders import EncoderLike
from stainshift.reports.figures import picture_grid, write_figure
from stainshift.slides.formats import as_slide, open_slide
from stainshift.slides.patches import box_picture
from stainshift.slides.slide import Slide, slide_stem

_COLUMNS, _SIDE = 6, 192


def iter_similar(spec: SimilarSpec) -> Iterator[Progress[list[Neighbour]]]:
    """The slide is encoded if need be. The others count only if their features are stored."""
    slide, items = as_slide(spec.slide, spec.mpp), spec.load(spec.among) if spec.among else []
    if spec.out:
        require_not_input([spec.out], input_paths(items, [*items, Item(slide.path)]))
        require_free(spec.out, spec.overwrite)
    yield Progress("Loading the encoder", 0, 0, [])
    features = SlideFeatures.open(slide, encoder_of(spec.encoder, spec), encoding_of(spec))
    PatchIndex([], []).like(features, *spec.at, 1)  # A wrong point fails before the long work.
    yield from (Progress(s.stage, s.done, s.total, []) for s in features.encode())
    for step in PatchIndex.over(items, features.encoder, features.encoding):
        yield Progress(step.stage, step.done, step.total, [])
    index = step.result.including(features)
    if index.skipped:
        warnings.warn(
            f"{len(index.skipped)} slides were not searched, such as {index.skipped[0]}: they "
            "cannot be opened, or `stainshift features` has not encoded them in the same way.",
            stacklevel=2,
        )
    found = index.like(features, *spec.at, spec.count)
    if spec.out:
        cell = features.grid.cell_at(*spec.at)
        assert cell
        pictures = [("The chosen patch", box_picture(slide, features.grid.box(*cell), _SIDE))]
        for each in found:
            title = f"{slide_stem(each.path)[:16]}: {each.similarity:.2f}"
            pictures.append((title, box_picture(open_slide(each.path, each.mpp), each.box, _SIDE)))
        rows = {" " * n: pictures[n : n + _COLUMNS] for n in range(0, len(pictures), _COLUMNS)}
        write_figure(picture_grid(rows), spec.out, spec.overwrite)
    yield Progress("Searching", 1, 1, found)


def find_similar(
    slide: Slide | str | PathLike[str],
    at: tuple[float, float],
    encoder: EncoderLike = DEFAULT_ENCODER,
    **options: object,
) -> list[Neighbour]:
    """The patches most like that at x and y, in level-0 pixels, the closest first. The options are
    the fields of `SimilarSpec`."""
    return finish(iter_similar(SimilarSpec.of(slide=slide, at=at, encoder=encoder, **options)))
