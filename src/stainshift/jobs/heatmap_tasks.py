"""The steps of one slide's heatmap, as a worker takes them."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from stainshift.data.items import Item
from stainshift.heatmaps.exports import export_heatmap
from stainshift.heatmaps.heatmap import Heatmap
from stainshift.heatmaps.scan import Part, Scan, ScanSettings, begin_scan
from stainshift.models.classifier import Classifier
from stainshift.models.normalisation import needing_context
from stainshift.parallel.devices import own_device
from stainshift.parallel.threads import process_cores
from stainshift.slides.grid import Cells
from stainshift.slides.pixels import RGB
from stainshift.stains.restainer import Restainer

_BATCHES_PER_PART = 12


@dataclass(frozen=True)
class PreparedSlide:
    item: Item
    precision: str
    restainers: list[Restainer]
    part_size: int


@dataclass(frozen=True)
class HeatmapTasks:
    model: Classifier
    settings: ScanSettings
    out: Path
    shown_class: str | None

    def begin(self, item: Item, precision: str) -> tuple[PreparedSlide, Heatmap, RGB]:
        slide, settings = self._open(item), self._settings(precision)
        scan, heatmap = begin_scan(slide, self.model, settings)
        engine = self.model.predictor(settings.device, scan.settings.precision).engine
        size = _BATCHES_PER_PART * engine.batch_size
        prepared = PreparedSlide(item, engine.precision, list(scan.restainers), size)
        return prepared, heatmap, slide.thumbnail()

    def score(self, job: tuple[PreparedSlide, Cells]) -> Part:
        prepared, cells = job
        slide, through = self._open(prepared.item), needing_context(self.settings.normalise)
        scan = Scan(slide, self._settings(prepared.precision), prepared.restainers, through)
        return scan.score(self.model, cells)

    def export(self, heatmap: Heatmap, stem: str, thumbnail: RGB) -> None:
        """The run has checked what may be replaced, and a task may be repeated after a kill."""
        options: dict[str, Any] = {"shown_class": self.shown_class, "thumbnail": thumbnail}
        export_heatmap(heatmap, self.out, stem=stem, overwrite=True, **options)

    def _settings(self, precision: str) -> ScanSettings:
        return replace(self.settings, precision=precision, device=own_device(self.settings.device))

    @cached_property
    def _open(self) -> Any:
        """The slides under way stay open, with their decoded tiles."""
        return lru_cache(process_cores() + 1)(Item.open)
