"""Ranking a cohort's slides by their distance from a model's training data, or from each other."""

import statistics
from collections import defaultdict
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from stainshift.core.errors import DataError, ModelError, NoTissueError, SlideError
from stainshift.core.progress import Progress
from stainshift.core.spacing import evenly
from stainshift.data.items import Item, distinct
from stainshift.data.patches import tissue_patches
from stainshift.data.sampling import PatchShape, find_patches
from stainshift.heatmaps.heatmap import shift_columns
from stainshift.inference.domain_distance import (
    PATCHES,
    Distances,
    Traits,
    appearance_of,
    colour_of,
)
from stainshift.models.appearance import Appearance
from stainshift.parallel.workers import Cluster, open_workers
from stainshift.reports.pages import embedded
from stainshift.slides.pixels import fitted_into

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
    def row(self) -> dict[str, Any]:
        row = {"slide": self.name, "path": str(self.items[0].path), "images": len(self.items)}
        row |= {"status": "failed" if self.error else "done", "error": self.error}
        if self.traits:
            row |= zip(("L", "a", "b"), np.round(self.traits.colour, 1).tolist(), strict=True)
        return row | shift_columns(self.distances or {})


@dataclass(frozen=True)
class Triage:
    """The farthest slides come first, and those that failed last."""

    slides: list[Triaged]
    baseline: Appearance
    model: str | None


def iter_triage(
    items: Sequence[Item], model: "Classifier | None", cluster: Cluster | None
) -> Generator[Progress[Any], None, Triage]:
    if model and not model.config.context.appearance:
        raise ModelError(
            f"{model.name} does not record what its training data looks like. Add the record "
            "with `stainshift context`, or leave out --model."
        )
    slides, found = _slides(items), list[Triaged]()
    yield Progress("Measuring slides", 0, len(slides), None)
    with (
        open_workers(model, cluster, len(slides)) as workers,
        closing(workers.each(lambda slide: workers.call(_measured, slide), slides)) as pulses,
    ):
        for ended in pulses:
            found += [r if isinstance(r, Triaged) else replace(s, error=str(r)) for s, r in ended]
            yield Progress("Measuring slides", len(found), len(slides), None)
    if not (traits := [slide.traits for slide in found if slide.traits]):
        raise DataError(f"No slide can be measured. {found[0].error}")
    baseline = (model and model.config.context.appearance) or _typical(traits)
    found = [replace(s, distances=s.traits.distances(baseline)) if s.traits else s for s in found]
    found.sort(key=lambda slide: (-slide.row.get("shift", -1), slide.name, slide.items[0].path))
    return Triage(found, baseline, model.name if model else None)


def _slides(items: Sequence[Item]) -> list[Triaged]:
    """Tiles are grouped by their slide or patient, or else by their folder."""
    groups = defaultdict(list)
    for item in distinct(items):
        try:
            is_tile = item.is_tile()
        except SlideError:
            is_tile = False
        place = item.path.parent if is_tile else item.path
        name = item.origin if is_tile else None
        groups[name or place.name, name or place].append(item)
    return [Triaged(name, members) for (name, _), members in groups.items()]


def _measured(model: "Classifier | None", slide: Triaged) -> Triaged:
    items, first = evenly(slide.items, PATCHES), slide.items[0].open()
    most = -(-PATCHES // len(items))
    if model and first.mpp:
        shape = PatchShape.of(model.config)
        read = (p.read(shape) for item in items for p in find_patches(item, shape, None, most))
        patches = [patch for patch in read if patch is not None]
    else:
        mpp = first.mpp and _OWN_MPP
        patches = [p for item in items for p in tissue_patches(item.open(), _OWN_SIDE, mpp, most)]
    if not patches:
        raise NoTissueError(f"{first.path} has no tissue patch.")
    some = np.stack(patches)
    # At an unknown scale, only the colour can be held against a model's data.
    is_blind = model and not first.mpp
    traits = Traits(colour_of(some)) if is_blind else Traits.of(some, first.mpp, model)
    strip = np.hstack([fitted_into(patch, _THUMBNAIL) for patch in evenly(patches, 3)])
    pictures = embedded(fitted_into(first.thumbnail(), _THUMBNAIL)), embedded(strip)
    return replace(slide, traits=traits, pictures=pictures)


def _typical(slides: Sequence[Traits]) -> Appearance:
    """The slide with the most central colour, since a median could lie between two families."""
    colours = np.array([slide.colour for slide in slides])
    central = slides[np.abs(colours - np.median(colours, axis=0)).sum(axis=1).argmin()]
    sharpness = statistics.median(slide.sharpness or 0 for slide in slides)
    scales = [slide.mpp for slide in slides if slide.mpp]
    mpp = statistics.median_low(scales) if scales else None
    return appearance_of([replace(central, sharpness=sharpness)], mpp)
