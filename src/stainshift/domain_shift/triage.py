"""Ranking a cohort's slides by their distance from a model's training data, or from each other."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from stainshift.core.errors import DataError, ModelError, SlideError, option
from stainshift.core.progress import Progress
from stainshift.core.spacing import evenly
from stainshift.data.items import Item
from stainshift.data.patches import tissue_patches
from stainshift.data.sampling import find_patches, usable_patches
from stainshift.heatmaps.heatmap import shift_columns
from stainshift.inference.domain_distance import (
    PATCHES,
    Distances,
    Traits,
    appearance_of,
    colour_of,
    counted,
)
from stainshift.models.appearance import Appearance
from stainshift.parallel.workers import Cluster, open_workers
from stainshift.reports.pages import embedded
from stainshift.slides.damage import is_incomplete
from stainshift.slides.patches import PatchShape
from stainshift.slides.pixels import RGB, fitted_into
from stainshift.slides.quality import Status
from stainshift.slides.slide import Slide

if TYPE_CHECKING:
    from stainshift.models.classifier import Classifier

_OWN_SIDE, _OWN_MPP, _THUMBNAIL = 96, 0.5, 96


@dataclass(frozen=True)
class Triaged:
    """A slide, or the tiles of one. `pictures` are a thumbnail and some patches, for a page."""

    name: str
    items: list[Item]
    traits: Traits | None = None
    pictures: tuple[str, ...] = ()
    error: str | None = None
    distances: Distances | None = None

    @property
    def shift(self) -> float:
        return max(counted(self.distances or {}).values(), default=-1)

    @property
    def row(self) -> dict[str, object]:
        row: dict[str, object] = {
            "slide": self.name,
            "path": str(self.items[0].path),
            "images": len(self.items),
        }
        row |= {"status": "failed" if self.error else "done", "error": self.error}
        if self.traits and self.traits.colour:
            row |= zip(("L", "a", "b"), np.round(self.traits.colour, 1).tolist(), strict=True)
        return row | shift_columns(self.distances or {})


@dataclass(frozen=True)
class Triage:
    """The farthest slides come first, and files that cannot be read last."""

    slides: list[Triaged]
    baseline: Appearance | None
    model: str | None


def iter_triage(
    items: Sequence[Item],
    model: "Classifier | None",
    cluster: Cluster | None,
    device: str = "auto",
    quality: bool = True,
) -> Generator[Progress[None], None, Triage]:
    if model and not model.config.context.appearance:
        raise ModelError(
            f"{model.name} does not record what its training data looks like. Add the record "
            f"with `stainshift context`, or leave out {option('model')}."
        )
    slides, found = _slides(items), list[Triaged]()
    yield Progress("Measuring slides", 0, len(slides), None)
    with (
        open_workers(model, cluster, len(slides)) as workers,
        closing(
            workers.as_completed(partial(_measured, device=device, quality=quality), slides)
        ) as pulses,
    ):
        for ended in pulses:
            found += [r if isinstance(r, Triaged) else _failed(s, r) for s, r in ended]
            yield Progress("Measuring slides", len(found), len(slides), None)
    if not (traits := [slide.traits for slide in found if slide.traits]):
        raise DataError(f"No slide can be measured. {found[0].error}")
    baseline = (model and model.config.context.appearance) or _typical(traits)
    found = [replace(s, distances=s.traits.distances(baseline)) if s.traits else s for s in found]
    found.sort(key=lambda slide: (-slide.shift, slide.name, slide.items[0].path))
    return Triage(found, baseline, model.name if model else None)


def _failed(slide: Triaged, error: Exception) -> Triaged:
    return replace(
        slide, error=str(error) if slide.name in str(error) else f"{slide.name}: {error}"
    )


def _slides(items: Sequence[Item]) -> list[Triaged]:
    """Tiles are grouped by their slide or patient, or else by their folder.
    A file's name that repeats is given with its folder."""
    groups = defaultdict(list)
    for item in items:
        is_tile = item.is_tile()
        place = item.path.parent if is_tile else item.path
        name = item.origin if is_tile else None
        groups[name or place.name, name or place].append(item)
    uses = Counter(name for name, _ in groups)
    return [
        Triaged(
            f"{key.parent.name}/{name}" if isinstance(key, Path) and uses[name] > 1 else name,
            members,
        )
        for (name, key), members in groups.items()
    ]


def _measured(model: "Classifier | None", slide: Triaged, device: str, quality: bool) -> Triaged:
    """A slide that can be read but not measured is the most unusual, and keeps its thumbnail."""
    items, first = evenly(slide.items, PATCHES), slide.items[0].open()
    thumbnail = embedded(fitted_into(first.thumbnail(), _THUMBNAIL))
    try:
        first.require_brightfield("The shift measure")
    except SlideError as error:
        return replace(slide, traits=Traits(None), pictures=(thumbnail,), error=str(error))
    patches = _patches(model, items, quality)
    if len(items) == 1 and len(patches) < PATCHES:
        _require_readable(first)
    if not len(patches):  # Its blur or its ink is then what is unusual.
        patches = _patches(model, items, quality=False)
    if not len(patches):
        error_text = f"{first.path} has no readable patch with the colours of H&E."
        return replace(slide, traits=Traits(None), pictures=(thumbnail,), error=error_text)
    if model and not first.mpp:  # At an unknown scale, only the colour can be compared.
        traits = Traits(colour_of(patches))
    else:
        traits = Traits.of(
            patches, first.mpp, model, model.predictor(_own(device)) if model else None
        )
    strip = np.hstack([fitted_into(patch, _THUMBNAIL) for patch in evenly(patches, 3)])
    return replace(slide, traits=traits, pictures=(thumbnail, embedded(strip)))


def _require_readable(slide: Slide) -> None:
    shape = PatchShape(_OWN_SIDE * (slide.mpp or 1.0), _OWN_SIDE, (_OWN_SIDE, _OWN_SIDE))
    if len(some := usable_patches(slide, shape, quality=False).sample(PATCHES)) and some.grid:
        is_damaged = some.read(shape).status == Status.DAMAGED
        corners = some.grid.corners(some.cells[is_damaged])
        if is_incomplete(float(is_damaged.mean()), corners, some.grid.patch):
            raise SlideError(
                f"{slide.path} could not be read: much of it is damaged in the file. "
                "Copy or scan the slide again."
            )


def _own(device: str) -> str:
    from stainshift.parallel.devices import own_device  # It imports torch.

    return own_device(device)


def _patches(model: "Classifier | None", items: Sequence[Item], quality: bool) -> RGB:
    limit, mpp = -(-PATCHES // len(items)), items[0].open().mpp and _OWN_MPP
    if model and mpp:
        shape = model.patch_shape
        found = [find_patches(i, shape, None, limit, quality).read(shape).usable for i in items]
    else:
        found = [tissue_patches(i.open(), _OWN_SIDE, mpp, limit, quality=quality) for i in items]
    return np.concatenate(found)


def _typical(slides: Sequence[Traits]) -> Appearance | None:
    """The slide with the most central colour, since a median could lie between two families."""
    if not (slides := [slide for slide in slides if slide.colour]):
        return None
    colours = np.array([slide.colour for slide in slides])
    central = slides[np.abs(colours - np.median(colours, axis=0)).sum(axis=1).argmin()]
    sharpness = statistics.median(slide.sharpness or 0 for slide in slides)
    scales = [slide.mpp for slide in slides if slide.mpp]
    mpp = statistics.median_low(scales) if scales else None
    return appearance_of([replace(central, sharpness=sharpness)], mpp)
