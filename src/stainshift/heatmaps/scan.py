"""Running a classifier over a slide."""

import itertools
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from stainshift.core.errors import NoTissueError, SlideError
from stainshift.core.progress import Progress, finish
from stainshift.core.provenance import provenance
from stainshift.heatmaps.heatmap import DAMAGED, PENDING, SCORED, Heatmap
from stainshift.heatmaps.schedule import Focus, batches
from stainshift.inference import domain_distance
from stainshift.models.classifier import Classifier, ClassifierLike, load_classifier
from stainshift.models.normalisation import (
    Normalise,
    describe,
    fit_restainers,
    needing_context,
    resolved,
)
from stainshift.parallel.threads import check_stop
from stainshift.slides.formats import SlideLike, as_slide
from stainshift.slides.grid import Cells, PatchGrid
from stainshift.slides.patches import read_patch
from stainshift.slides.pixels import RGB
from stainshift.slides.slide import Slide
from stainshift.stains.maps import Unchanged
from stainshift.stains.restainer import RestainedSlide, Restainer

if TYPE_CHECKING:
    from shapely import Geometry

_PRECISION_SAMPLE = 64

Part = tuple[Cells, NDArray[np.float32]]  # probabilities, which are NaN for a damaged patch


@dataclass(frozen=True)
class ScanSettings:
    """`area` is a shapely geometry in level-0 pixels; `stride` is a share of a patch's side.
    `normalise` is a method's name, a `Normalisation`, or a restainer fitted to the slide."""

    area: "Geometry | None" = None
    stride: float = 1.0
    precision: str = "auto"
    device: str = "auto"
    normalise: Normalise = None
    measures_shift: bool = True


class PatchReader:
    """A slide's tissue patches as one model needs them."""

    def __init__(
        self, slide: Slide, model: Classifier, stride: float = 1.0, through: Restainer | None = None
    ) -> None:
        """`through` is a restainer that needs context, and so must act before patches are cut."""
        self.grid = PatchGrid.on(slide, model.patch_microns, stride)
        self._slide, self._config = slide, model.config
        self._seen = RestainedSlide(slide, through) if through else slide
        self._detail = self.grid.patch if through else model.config.patch_size_pixels

    def cells(self, area: "Geometry | None") -> Cells:
        path, cells = self._slide.path, self.grid.tissue_cells(self._slide.tissue)
        if not len(cells):
            raise NoTissueError(f"{path} has no tissue: nothing on it has the colours of H&E.")
        if area is not None and not len(cells := cells[self.grid.inside(cells, area)]):
            raise NoTissueError(
                f"{path} has no tissue in the chosen area, or the area is smaller than a patch."
            )
        return cells

    def read(self, cells: Cells) -> tuple[NDArray[np.bool_], RGB]:
        """Which of the patches are undamaged, and those."""
        size, detail = self._config.input_size, self._detail
        patches = [read_patch(self._seen, self.grid.box(*cell), detail, size) for cell in cells]
        whole = [patch for patch in patches if patch is not None]
        is_whole = np.array([patch is not None for patch in patches])
        return is_whole, np.array(whole, np.uint8).reshape(-1, *size, 3)

    def sample(self, cells: Cells, count: int) -> RGB:
        return self.read(np.random.default_rng(0).permutation(cells)[:count])[1]


@dataclass(frozen=True)
class Scan:
    """All that scoring a slide's patches needs, apart from the model."""

    slide: Slide
    settings: ScanSettings  # with the precision decided
    restainers: Sequence[Restainer]
    through: Restainer | None

    def score(self, model: Classifier, cells: Cells) -> Part:
        """In batches that do not depend on who scores them."""
        predict = model.predictor(self.settings.device, self.settings.precision, self.restainers)
        reader = PatchReader(self.slide, model, self.settings.stride, self.through)
        values = np.full((len(cells), len(model.classes)), np.nan, np.float32)
        for start in range(0, len(cells), size := predict.engine.batch_size):
            check_stop()
            is_whole, patches = reader.read(cells[start : start + size])
            values[start : start + size][is_whole] = found = predict(patches)
            if not np.isfinite(found).all():
                raise SlideError(
                    f"{self.slide.path} makes {model.name} give NaN in {predict.engine.precision}."
                )
        return cells, values


def begin_scan(slide: Slide, model: Classifier, settings: ScanSettings) -> tuple[Scan, Heatmap]:
    """Find the tissue and fit the stains. The heatmap's patches are all pending."""
    normalise = resolved(settings.normalise, model)
    through = needing_context(normalise)
    reader = PatchReader(slide, model, settings.stride, through)
    cells = reader.cells(settings.area)
    restainers = [] if through else fit_restainers(normalise, slide, model)
    sample = partial(reader.sample, cells)
    engine = model.predictor(
        settings.device, settings.precision, restainers, partial(sample, _PRECISION_SAMPLE)
    ).engine
    shift = None
    if settings.measures_shift and (known := model.config.context.appearance):
        with suppress(NoTissueError):  # An area can be all glass, or all damaged.
            seen = (restainers or [Unchanged()])[0](sample(domain_distance.sample_size(len(cells))))
            shift = (
                domain_distance.Traits.of(seen, slide.mpp, model).distances(known)
                if len(seen)
                else {}
            )
    facts = provenance(
        slide=slide.path.name,
        model=model.description(),
        precision=engine.precision,
        device=engine.device.type,
        stride=settings.stride,
        normalise=describe(normalise),
        area="whole slide" if settings.area is None else settings.area.wkt,
        shift=shift,
    )
    result = _empty_heatmap(slide, model, reader.grid, settings, facts)
    result.status[tuple(cells.T)] = PENDING
    return Scan(slide, replace(settings, precision=engine.precision), restainers, through), result


def filling(slide: Path, result: Heatmap, parts: Iterable[Part]) -> Iterator[Progress[Heatmap]]:
    done, total = 0, result.count(PENDING)
    yield Progress("Scoring", done, total, result)
    for cells, values in parts:
        result.probabilities[tuple(cells.T)] = values
        result.status[tuple(cells.T)] = np.where(np.isnan(values[:, 0]), DAMAGED, SCORED)
        yield Progress("Scoring", done := done + len(cells), total, result)
    if not result.count(SCORED):
        raise SlideError(f"{slide} is damaged wherever there may be tissue.")


def iter_heatmap(
    slide: Slide,
    model: Classifier,
    settings: ScanSettings | None = None,
    focus: Focus = lambda: None,
) -> Generator[Progress[Heatmap], None, None]:
    """Yield the one heatmap as it fills. `focus` returns the level-0 box to score first."""
    scan, result = begin_scan(slide, model, settings or ScanSettings())
    engine = model.predictor(scan.settings.device, scan.settings.precision).engine
    jobs = batches(np.argwhere(result.status == PENDING), result.grid, engine.batch_size, focus)
    with closing(engine.map(partial(scan.score, model), jobs)) as parts:
        yield from filling(slide.path, result, parts)


def side_by_side(
    runs: Mapping[str, Generator[Progress[Heatmap], None, None]],
) -> Iterator[Progress[dict[str, Heatmap]]]:
    """Several heatmaps that fill together."""
    with ExitStack() as stack:
        latest: dict[str, Progress[Heatmap]] = {}
        for steps in itertools.zip_longest(
            *(stack.enter_context(closing(r)) for r in runs.values())
        ):
            latest |= {name: step for name, step in zip(runs, steps, strict=True) if step}
            done, total = (sum(getattr(s, n) for s in latest.values()) for n in ("done", "total"))
            yield Progress("Scoring", done, total, {n: step.result for n, step in latest.items()})


def heatmap(
    slide: SlideLike, model: ClassifierLike, *, mpp: float | None = None, **settings: Any
) -> Heatmap:
    """Score every tissue patch of a slide. `settings` are `ScanSettings`' fields."""
    return finish(
        iter_heatmap(as_slide(slide, mpp), load_classifier(model), ScanSettings(**settings))
    )


def _empty_heatmap(
    slide: Slide, model: Classifier, grid: PatchGrid, settings: ScanSettings, facts: dict[str, Any]
) -> Heatmap:
    return Heatmap(
        grid,
        model.classes,
        probabilities=np.full((*grid.shape, len(model.classes)), np.nan, np.float32),
        status=np.zeros(grid.shape, np.uint8),
        bounds=slide.bounds,
        votes=model.config.context.label_level == "slide" and settings.area is None,
        provenance=facts,
    )
