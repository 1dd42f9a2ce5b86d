"""Running a classifier over a slide."""

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stainshift.core.errors import SlideError, option
from stainshift.core.fingerprints import fingerprint
from stainshift.core.progress import Progress, finish
from stainshift.core.provenance import provenance
from stainshift.data.masks import read_mask
from stainshift.data.sampling import PatchLocations, usable_cells
from stainshift.heatmaps.heatmap import Heatmap
from stainshift.heatmaps.layers import ATTENTION, UNCERTAINTY, UNFAMILIARITY, Layers
from stainshift.heatmaps.schedule import Focus, in_reading_order, preview_first
from stainshift.heatmaps.spec import ScanSpec
from stainshift.inference.domain_distance import Distances, Traits, sample_size
from stainshift.inference.pipeline import Pipeline
from stainshift.inference.slide_features import Encoding, SlideFeatures
from stainshift.inference.store import Chunk
from stainshift.inference.unfamiliarity import unfamiliarity
from stainshift.models.calls import uncertainty
from stainshift.models.classifier import Classifier, ClassifierLike, Predictor, load_classifier
from stainshift.models.engine import Features
from stainshift.models.head import Probabilities
from stainshift.models.normalisation import (
    Normalise,
    describe,
    fit_plan,
    needing_context,
    resolved,
)
from stainshift.parallel.devices import choose_device
from stainshift.parallel.threads import core_count
from stainshift.slides.formats import SlideLike, as_slide
from stainshift.slides.grid import Cells, PatchGrid
from stainshift.slides.pixels import RGB
from stainshift.slides.quality import ARTEFACTS, CellQuality, QualityControl, Status
from stainshift.slides.slide import Slide
from stainshift.stains.maps import Unchanged
from stainshift.stains.restainer import RestainedSlide, Restainer

if TYPE_CHECKING:
    from shapely import Geometry

_PRECISION_SAMPLE = 64
# One thread takes a part, and decodes each of its tiles once. Small parts end together.
_MAX_PART, _PARTS_PER_CORE = 256, 8


class Part(NamedTuple):
    cells: Cells
    status: NDArray[np.uint8]
    probabilities: Probabilities
    layers: Layers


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
    quality: QualityControl = field(default_factory=QualityControl)

    @classmethod
    def of(cls, spec: ScanSpec) -> "ScanSettings":
        quality = QualityControl(spec.quality, spec.mask)
        return spec.fill(cls, area=spec.chosen_area, normalise=spec.normalisation, quality=quality)

    def for_slide(self, slide: Slide) -> "ScanSettings":
        """With the slide's own mask, if a file or a folder of masks is named."""
        if not isinstance(named := self.quality.mask, Path):
            return self
        return replace(self, quality=replace(self.quality, mask=read_mask(named, slide)))


@dataclass(frozen=True)
class Scan:
    """All that scoring a slide's patches needs, apart from the model. `through` is a restainer
    that needs context, and so must act before patches are cut."""

    slide: Slide
    settings: ScanSettings  # with the precision decided
    restainers: Sequence[Restainer]
    through: Restainer | None
    features: SlideFeatures | None = None

    def predictor(self, model: Classifier) -> Predictor:
        return model.predictor(self.settings.device, self.settings.precision, self.restainers)

    def patches(self, model: Classifier, cells: Cells) -> PatchLocations:
        grid = PatchGrid.on(self.slide, model.patch_shape.microns, self.settings.stride)
        restained = RestainedSlide(self.slide, self.through) if self.through else None
        checks = self.settings.quality.finds_artefacts
        return PatchLocations(self.slide, grid, cells, checks_quality=checks, restained=restained)

    def parts(
        self, model: Classifier, result: Heatmap, focus: Focus | None = None
    ) -> Iterator[Cells]:
        """The pending cells. With a `focus`, in the order that suits someone who is watching."""
        if self.features:
            return map(self.features.store.cells_of, self.features.store.chunks)
        batch = self.predictor(model).engine.batch_size
        cells = in_reading_order(np.argwhere(result.status == Status.PENDING), self.slide)
        if focus:
            return preview_first(cells, result.grid, batch, focus)
        share = min(_MAX_PART, len(cells) // (_PARTS_PER_CORE * core_count()))
        size = batch * max(1, share // batch)
        return (cells[start : start + size] for start in range(0, len(cells), size))

    def score(self, model: Classifier, cells: Cells) -> Part:
        if self.features:
            return _part(model, self.features.chunk(self.features.store.index_of(cells)))
        scores = Pipeline([self.predictor(model)], True).score(self.patches(model, cells))
        return _part(model, Chunk(cells, scores.status, scores.features[0]))


def _usable_cells(slide: Slide, model: Classifier, settings: ScanSettings) -> CellQuality:
    microns = model.patch_shape.microns
    return usable_cells(
        slide, microns, settings.stride, settings.quality, model.name, settings.area
    )


def stored_features(
    slide: Slide, model: Classifier, settings: ScanSettings, creates: bool = False
) -> SlideFeatures | None:
    """Any model uses what is stored for its encoder. A head on a frozen one adds to the store."""
    normalise, quality = resolved(settings.normalise, model), settings.quality
    if settings.area is not None or quality.mask is not None or isinstance(normalise, Restainer):
        return None
    precision = "float32" if settings.precision == "auto" else settings.precision
    encoding = Encoding(settings.stride, normalise, quality.enabled, precision, settings.device)
    get = SlideFeatures.open if creates or model.config.context.encoder else SlideFeatures.find
    return get(slide, model.encoder, encoding)


def _part(model: Classifier, chunk: Chunk) -> Part:
    probabilities = model.head(chunk.features)
    layers = _layers(model, chunk.features, probabilities)
    return Part(chunk.cells, chunk.status, probabilities, layers)


def _layers(model: Classifier, features: Features, probabilities: Probabilities) -> Layers:
    """Each has its scale in `LAYERS`. It is also called with no patches, for the names."""
    layers = {ATTENTION: model.attention(features)} if model.attention else {}
    layers[UNCERTAINTY] = uncertainty(probabilities)
    if (known := model.config.context.appearance) and known.features:
        layers[UNFAMILIARITY] = unfamiliarity(features, known.features)
    return layers


def begin_scan(slide: Slide, model: Classifier, settings: ScanSettings) -> tuple[Scan, Heatmap]:
    """Find the usable tissue and fit the stains. The heatmap's usable patches are all pending."""
    settings = replace(settings, normalise=resolved(settings.normalise, model))
    known = model.config.context.appearance
    if features := stored_features(slide, model, settings):
        about, device = features.store.about, choose_device(settings.device)
        traits = Traits(about.colour, about.sharpness, slide.mpp)
        shift = traits.with_features(features.store.sample, known).distances(known)
        scan = Scan(slide, replace(settings, precision=about.precision), [], None, features)
        return scan, _pending(scan, model, features.store.quality, device.type, shift)
    normalise, cells = resolved(settings.normalise, model), _usable_cells(slide, model, settings)
    through = needing_context(normalise)
    restainers = [] if through else fit_plan(normalise, slide)
    scan = Scan(slide, settings, restainers, through)
    patches = scan.patches(model, cells.usable)

    def sample(count: int = _PRECISION_SAMPLE) -> RGB:
        return patches.sample(count).read(model.patch_shape).usable

    predictor, shift = model.predictor(settings.device, settings.precision, restainers, sample), {}
    if settings.measures_shift:
        seen = sample(sample_size(len(patches) if known else 0))
        seen = restainers[0](seen) if restainers else seen
        shift = Traits.of(seen, slide.mpp, model, replace(predictor, restainers=())).distances(
            known
        )
    scan = replace(scan, settings=replace(settings, precision=predictor.engine.precision))
    return scan, _pending(scan, model, cells, predictor.engine.device.type, shift)


def _pending(
    scan: Scan, model: Classifier, cells: CellQuality, device: str, shift: Distances
) -> Heatmap:
    slide, settings = scan.slide, scan.settings
    facts = provenance(
        slide=slide.path.name,
        fingerprint=fingerprint([slide.path]),
        model=model.description(),
        precision=settings.precision,
        device=device,
        stride=settings.stride,
        normalise=describe(resolved(settings.normalise, model)),
        area="whole slide" if settings.area is None else settings.area.wkt,
        quality="own mask" if settings.quality.mask is not None else settings.quality.enabled,
        shift=shift if settings.measures_shift else None,
    )
    votes = model.config.context.label_level == "slide" and settings.area is None
    nothing = np.empty((0, model.encoder.width), np.float32)
    layers = _layers(model, nothing, model.head(nothing))
    return Heatmap.pending(cells.grid, model.classes, cells, slide.bounds, votes, facts, layers)


def filling(slide: Path, result: Heatmap, parts: Iterable[Part]) -> Iterator[Progress[Heatmap]]:
    done, total = 0, result.count(Status.PENDING)
    yield Progress("Scoring", done, total, result)
    for part in parts:
        result.fill(*part)
        yield Progress("Scoring", done := done + len(part.cells), total, result)
    _require_scored(slide, result)


def _require_scored(slide: Path, result: Heatmap) -> None:
    """A damaged slide is not refused here: it is reported as incomplete."""
    if not result.count(Status.SCORED) and not result.is_incomplete:
        kinds = (f"{name.lower()}: {n}" for k, name in ARTEFACTS.items() if (n := result.count(k)))
        raise SlideError(
            f"{slide} has no usable patch ({', '.join(kinds)}). Scan it again, or score it as it "
            f"is with {option('no_quality')}."
        )


def iter_heatmap(
    slide: Slide,
    model: Classifier,
    settings: ScanSettings | None = None,
    focus: Focus | None = None,
) -> Generator[Progress[Heatmap], None, None]:
    """Yield the one heatmap as it fills. `focus` returns the level-0 box to score first."""
    scan, result = begin_scan(slide, model, settings or ScanSettings())
    if scan.features:
        with closing(scan.features.chunks(focus)) as chunks:
            yield from filling(slide.path, result, (_part(model, chunk) for chunk in chunks))
        return
    pipeline, jobs = Pipeline([scan.predictor(model)]), scan.parts(model, result, focus)
    with closing(pipeline.map(lambda cells: scan.score(model, cells), jobs)) as parts:
        yield from filling(slide.path, result, parts)


def iter_heatmaps(
    slide: Slide, versions: Mapping[str, tuple[Classifier, Normalise]], focus: Focus | None = None
) -> Iterator[Progress[dict[str, Heatmap]]]:
    """Several models or stains on the same patches, which are those of the first. They are scored
    in float32, so that only the model or the stain can change a call."""
    settings = ScanSettings(precision="float32", measures_shift=False)
    first = next(iter(versions.values()))[0]
    scan, like = begin_scan(slide, first, replace(settings, normalise=Unchanged()))
    pipeline = Pipeline([model.for_slide(slide, stain) for model, stain in versions.values()])
    cells, results = _usable_cells(slide, first, settings), {}
    for name, (model, stain) in versions.items():
        facts = {"model": model.description(), "normalise": describe(resolved(stain, model))}
        votes = like.votes and not model.attention  # Its patches do not vote.
        results[name] = Heatmap.pending(
            like.grid, model.classes, cells, like.bounds, votes, like.provenance | facts
        )

    def score(cells: Cells) -> int:
        scores = pipeline.score(scan.patches(first, cells))
        for result, probabilities in zip(results.values(), scores.probabilities, strict=True):
            result.fill(cells, scores.status, probabilities)
        return len(cells)

    done, total = 0, like.count(Status.PENDING)
    yield Progress("Scoring", done, total, results)
    with closing(pipeline.map(score, scan.parts(first, like, focus))) as counts:
        for count in counts:
            yield Progress("Scoring", done := done + count, total, results)
    _require_scored(slide.path, next(iter(results.values())))


def heatmap(slide: SlideLike, model: ClassifierLike, **options: object) -> Heatmap:
    """Score every usable patch of a slide. The options are the fields of `ScanSpec`."""
    spec = ScanSpec.of(**options)
    slide, model = as_slide(slide, spec.mpp), load_classifier(model, spec.trust)
    return finish(iter_heatmap(slide, model, ScanSettings.of(spec).for_slide(slide)))
