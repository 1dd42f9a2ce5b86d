"""Restaining a slide, an image, or a cohort of either, to files."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from stainshift.cohorts.data import Data, input_paths, load_data
from stainshift.cohorts.items import Item, path_hash
from stainshift.core.errors import (
    NoTissueError,
    OptionError,
    SlideError,
    StainError,
    require_choice,
)
from stainshift.core.output import require_free, require_not_input
from stainshift.core.progress import Progress, finish
from stainshift.core.threads import map_ahead
from stainshift.methods import fitter
from stainshift.slides.formats import PICTURE_SUFFIXES, SUFFIXES
from stainshift.slides.slide import Slide, slide_stem
from stainshift.slides.write import PYRAMID_SUFFIXES, write_image
from stainshift.stains.references import reference_paths
from stainshift.stains.restainer import RestainedSlide, Restainer

FORMATS = ("tiff", "ome.tiff", "ome.zarr")
GROUPINGS = ("slide", "folder", "image")
_LARGEST_TILE = 1024


@dataclass(frozen=True)
class RestainOutput:
    """`format` is for the slides of a cohort; `quality` is JPEG's, and None is lossless."""

    path: Path
    format: str = "tiff"
    quality: int | None = 95
    overwrite: bool = False
    reference: Any = None  # only so that it is never replaced


@dataclass
class Outcome:
    written: list[Path]
    errors: list[str]
    fits: int = 0


def iter_restain(
    items: Sequence[Item],
    fit: Callable[[list[Item]], Restainer],
    output: RestainOutput,
    fit_per: str = "slide",
) -> Iterator[Progress[Outcome]]:
    """A file that cannot be read or fitted does not stop the others."""
    require_choice("grouping", fit_per, GROUPINGS)
    items = list({item.path: item for item in items}.values())
    targets = dict(zip(items, _targets(items, output), strict=True))
    require_not_input(
        targets.values(), [*input_paths(items, items), *reference_paths(output.reference)]
    )
    for target in targets.values():
        require_free(target, output.overwrite)
    outcome = Outcome([], [])

    def write(item: Item, restainer: Restainer) -> Iterator[Progress[Path]]:
        try:
            level = RestainedSlide(slide := item.open(), restainer).levels[0]
            yield from write_image(
                level, targets[item], slide.mpp, output.quality, output.overwrite
            )
            outcome.written.append(targets[item])
        except SlideError as error:
            outcome.errors.append(str(error))

    for group in _groups(items, fit_per, outcome.errors).values():
        try:
            restainer = fit(group)
        except (SlideError, NoTissueError, StainError) as error:
            outcome.errors.append(str(error))
            continue
        outcome.fits += 1
        if len(group) == 1 or not _is_tile(group[0].open()):
            for item in group:
                for step in write(item, restainer):
                    yield Progress(item.path.name, step.done, step.total, outcome)
            continue
        with closing(map_ahead(list, (write(item, restainer) for item in group))) as tiles:
            for _ in tiles:
                yield Progress("Restaining tiles", len(outcome.written), len(items), outcome)
    yield Progress("Done", len(items), len(items), outcome)


def restain(
    data: Data,
    out: str | PathLike[str],
    method: str = "macenko",
    *,
    mpp: float | None = None,
    fit_per: str = "slide",
    format: str = "tiff",
    quality: int | None = 95,
    overwrite: bool = False,
    **options: Any,
) -> list[Path]:
    """Write `data` restained, and return the files. `options` are those of `fit_stain` or,
    for histaugan, `gan` and those of its `fit`.

    If some files fail, the others are written before the error is raised.
    """
    output = RestainOutput(Path(out), format, quality, overwrite, options.get("reference"))
    outcome = finish(iter_restain(load_data(data, mpp), fitter(method, **options), output, fit_per))
    if outcome.errors:
        raise StainError(" ".join(outcome.errors[:10]))
    return outcome.written


def _targets(items: Sequence[Item], output: RestainOutput) -> list[Path]:
    """One file, or a folder that mirrors the inputs' own. PNG and JPEG files keep their format."""
    if output.quality is None and output.path.suffix.lower() in (".jpg", ".jpeg"):
        raise OptionError(f"{output.path}: JPEG cannot be lossless. Use .png or .tiff.")
    require_choice("format", output.format, FORMATS)
    if output.path.suffix.lower() in PICTURE_SUFFIXES + PYRAMID_SUFFIXES:
        if len(items) > 1:
            raise OptionError(f"{output.path} names one file, but there are {len(items)} to write.")
        return [output.path]
    if output.path.suffix.lower() in SUFFIXES:
        raise OptionError(f"{output.path}: slides are written as .tiff, .ome.tiff or .ome.zarr.")
    sources = [Path(os.path.normpath(item.path)) for item in items]
    root = os.path.commonpath([path.parent for path in sources])
    names = [
        (
            path.parent.relative_to(root) / slide_stem(path),
            path.suffix if path.suffix.lower() in PICTURE_SUFFIXES else f".{output.format}",
        )
        for path in sources
    ]
    uses = Counter(f"{stem}{end}".casefold() for stem, end in names)
    return [
        output.path / f"{stem}{f'-{path_hash(path)}' * (uses[f'{stem}{end}'.casefold()] > 1)}{end}"
        for (stem, end), path in zip(names, sources, strict=True)
    ]


def _is_tile(image: Slide) -> bool:
    return max(image.width, image.height) <= _LARGEST_TILE


def _groups(items: Sequence[Item], fit_per: str, errors: list[str]) -> dict[str, list[Item]]:
    """What is fitted together. Tiles that name no slide are taken as one slide, whatever their
    sub-folder: those are often classes, and a fit per class would put the label in the colour."""
    groups = defaultdict(list)
    for item in items:
        try:
            image = item.open()
        except SlideError as error:
            errors.append(str(error))
            continue
        if fit_per == "folder":
            name = str(item.path.parent)
        elif fit_per == "image" or not (_is_tile(image) or item.slide):
            name = str(item.path)
        else:
            name = f"tiles of {item.origin or item.site}"
        groups[name].append(item)
    return groups
