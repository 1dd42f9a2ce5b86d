"""How a model's answers move with the stain."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from stainshift.compare.panes import ORIGINAL, Comparison, PaneSettings
from stainshift.core.errors import SlideError
from stainshift.core.progress import Progress
from stainshift.data.sampling import PatchLocations, usable_cells
from stainshift.heatmaps.heatmap import Heatmap
from stainshift.heatmaps.overlays import Overlay
from stainshift.heatmaps.schedule import Focus
from stainshift.models.calls import NO_CALL, calls
from stainshift.slides.quality import QualityControl
from stainshift.slides.slide import Slide
from stainshift.stains.maps import Unchanged
from stainshift.stains.restainer import Restainer

if TYPE_CHECKING:
    from shapely import Geometry

    from stainshift.models.classifier import Classifier

UNTOUCHED = "untouched"
_FLIP_COLOUR = "#00e050"
SWEEP_PATCHES = 32
_SWEEP_STEPS = 7
_SWEEP_RANGES = {
    "strength": (0, 1),
    "position": (0, 1),
    "haematoxylin": (0.5, 2),
    "eosin": (0.5, 2),
}


def iter_pane_heatmaps(
    slide: Slide,
    model: "Classifier",
    restainers: Mapping[str, Restainer],
    focus: Focus | None = None,
) -> Iterator[Progress[dict[str, Heatmap]]]:
    """All panes fill together, in float32, so that only the stain can flip a call.

    The untouched slide is always scored, under the key `UNTOUCHED`.
    """
    from stainshift.heatmaps.scan import iter_heatmaps

    # Unchanged also keeps an ensemble model from restaining what the panes show.
    changed = {pane: each for pane, each in restainers.items() if not isinstance(each, Unchanged)}
    stains: dict[str, Restainer] = {UNTOUCHED: Unchanged(), **changed}
    for step in iter_heatmaps(slide, {pane: (model, each) for pane, each in stains.items()}, focus):
        heatmaps = {p: step.result.get(p, step.result[UNTOUCHED]) for p in (UNTOUCHED, *restainers)}
        yield Progress("Scoring the panes", step.done, step.total, heatmaps)


def flips(heatmap: Heatmap, untouched: Heatmap) -> NDArray[np.float32]:
    """1 where the most likely class differs, 0 where it is the same, NaN where either has none."""
    now, before = calls(heatmap.probabilities), calls(untouched.probabilities)
    return np.where((now == NO_CALL) | (before == NO_CALL), np.nan, now != before).astype(
        np.float32
    )


def flip_overlay(heatmap: Heatmap, untouched: Heatmap) -> Overlay:
    values = np.where(flips(heatmap, untouched) == 1, np.float32(0), np.float32("nan"))
    names = ["differs from that on the original"]
    return Overlay(heatmap.grid, values, [_FLIP_COLOUR], "The model’s answer", names)


def flipped_share(heatmap: Heatmap, untouched: Heatmap) -> float:
    flipped = flips(heatmap, untouched)
    return float(np.nansum(flipped)) / max(1, int(np.isfinite(flipped).sum()))


@dataclass(frozen=True)
class Sweep:
    """`probabilities[pane]` is (values, patches, classes), and `untouched` (patches, classes)."""

    slider: str
    values: NDArray[np.float64]
    classes: list[str]
    untouched: NDArray[np.float32]
    probabilities: dict[str, NDArray[np.float32]]

    def flipped(self, pane: str) -> NDArray[np.float64]:
        return (calls(self.probabilities[pane]) != calls(self.untouched)).mean(axis=1)


def iter_sweep(
    comparison: Comparison,
    model: "Classifier",
    panes: Sequence[str],
    settings: PaneSettings,
    slider: str,
    area: "Geometry | None" = None,
) -> Iterator[Progress[Sweep]]:
    """Score the same few patches at evenly spaced values of one slider."""
    from stainshift.inference.pipeline import InMemory, Pipeline

    slide = comparison.slide
    cells = usable_cells(slide, model.patch_shape.microns, 1, QualityControl(), model.name, area)
    some = PatchLocations(slide, cells.grid, cells.usable).sample(SWEEP_PATCHES)
    if not len(patches := some.read(model.patch_shape).usable):
        raise SlideError(f"{slide.path} has no usable patch in the chosen area.")
    values, predict = np.linspace(*_SWEEP_RANGES[slider], _SWEEP_STEPS), model.predictor()
    untouched = predict(patches)
    filling = {pane: np.stack([untouched] * len(values)) for pane in panes if pane != ORIGINAL}
    sweep = Sweep(slider, values, model.classes, untouched, filling)
    jobs = list(itertools.product(filling, range(len(values))))

    def score(job: tuple[str, int]) -> None:
        pane, index = job
        restainer = comparison.restainer(pane, settings.with_slider(slider, values[index]))
        pipeline = Pipeline([replace(predict, restainers=(restainer,))])
        filling[pane][index] = pipeline.score(InMemory(patches)).probabilities[0]

    yield Progress("Trying the slider", 0, len(jobs), sweep)
    with closing(Pipeline([predict]).map(score, jobs)) as scored:
        for done, _ in enumerate(scored, 1):
            yield Progress("Trying the slider", done, len(jobs), sweep)
