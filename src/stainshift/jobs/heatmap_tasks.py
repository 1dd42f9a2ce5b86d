"""The steps of one slide's heatmap, as a worker takes them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

from stainshift.data.items import Item
from stainshift.data.masks import read_mask
from stainshift.heatmaps.exports import write_exports
from stainshift.heatmaps.heatmap import Heatmap
from stainshift.heatmaps.scan import Part, Scan, ScanSettings, begin_scan, stored_features
from stainshift.inference.slide_features import SlideFeatures
from stainshift.models.classifier import Classifier
from stainshift.models.normalisation import needing_context
from stainshift.parallel.devices import own_device
from stainshift.parallel.threads import process_cores
from stainshift.slides.grid import Cells
from stainshift.slides.pixels import RGB
from stainshift.slides.quality import QualityControl
from stainshift.slides.slide import Slide
from stainshift.stains.restainer import Restainer


@dataclass(frozen=True)
class PreparedSlide:
    """What each part of a slide needs."""

    item: Item
    precision: str
    restainers: list[Restainer]
    finds_artefacts: bool
    is_stored: bool


Beginning = tuple[PreparedSlide, Heatmap, list[Cells], RGB]  # with its parts and its thumbnail


@dataclass(frozen=True)
class HeatmapTasks:
    model: Classifier
    settings: ScanSettings
    mask: Path | None
    shown_class: str | None

    def begin(self, item: Item, precision: str) -> Beginning:
        slide, quality = self._open(item), self.settings.quality
        if self.mask:
            quality = replace(quality, mask=read_mask(self.mask, slide))
        scan, heatmap = begin_scan(slide, self.model, self._settings(precision, quality))
        decided = scan.settings.precision, list(scan.restainers), quality.finds_artefacts
        parts = list(scan.parts(self.model, heatmap))
        return (
            PreparedSlide(item, *decided, scan.features is not None),
            heatmap,
            parts,
            slide.thumbnail(),
        )

    def score(self, job: tuple[PreparedSlide, Cells]) -> Part:
        prepared, cells = job
        slide, through = self._open(prepared.item), needing_context(self.settings.normalise)
        settings = self._settings(prepared.precision, QualityControl(prepared.finds_artefacts))
        features = self._stored(prepared.item, prepared.precision) if prepared.is_stored else None
        return Scan(slide, settings, prepared.restainers, through, features).score(
            self.model, cells
        )

    def export(self, heatmap: Heatmap, paths: list[Path], thumbnail: RGB) -> None:
        write_exports(heatmap, paths, thumbnail, self.shown_class)

    def _settings(self, precision: str, quality: QualityControl) -> ScanSettings:
        device = own_device(self.settings.device)
        return replace(self.settings, precision=precision, device=device, quality=quality)

    @cached_property
    def _stored(self) -> Callable[[Item, str], SlideFeatures | None]:
        def opened(item: Item, precision: str) -> SlideFeatures | None:
            settings = self._settings(precision, self.settings.quality)
            return stored_features(self._open(item), self.model, settings, creates=True)

        return lru_cache(process_cores() + 1)(opened)

    @cached_property
    def _open(self) -> Callable[[Item], Slide]:
        """The slides under way stay open, with their decoded tiles."""
        return lru_cache(process_cores() + 1)(Item.open)
