"""Scanner formats, DICOM included, through OpenSlide."""

import os
from functools import partial
from pathlib import Path

import numpy as np
import openslide

from stainshift.core.errors import SlideError
from stainshift.slides.formats.files import dicom_files
from stainshift.slides.formats.resolution import plausible_mpp
from stainshift.slides.geometry import Box
from stainshift.slides.levels import TiledLevel
from stainshift.slides.pixels import Pixels, from_samples
from stainshift.slides.slide import Scan


class _Handle:
    """OpenSlide's handle, renewed after a fork and after an error, which would stick to it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.slide = openslide.OpenSlide(path)
        self._process = os.getpid()

    def read(self, level: int, downsample: float, tile: Box) -> Pixels:
        if self._process != os.getpid():
            self.slide, self._process = self._reopen(), os.getpid()
        origin = round(tile.x * downsample), round(tile.y * downsample)
        try:
            image = self.slide.read_region(origin, level, (tile.width, tile.height))
        except openslide.OpenSlideError:
            # The error may be another tile's. Only a handle of our own can tell.
            own = self._reopen()
            image = own.read_region(origin, level, (tile.width, tile.height))
            self.slide = own
        return from_samples(np.asarray(image))

    def _reopen(self) -> openslide.OpenSlide:
        try:
            return openslide.OpenSlide(self._path)
        except openslide.OpenSlideError as cause:
            raise SlideError(f"{self._path} can no longer be opened: {cause}.") from cause


def dicom_slides(folder: Path) -> list[Path]:
    """One file for each series in the folder. OpenSlide finds the others from it."""
    series: dict[object, Path] = {}
    for file in dicom_files(folder):
        try:
            with openslide.OpenSlide(file) as slide:
                series.setdefault(slide.properties.get("dicom.SeriesInstanceUID"), file)
        except openslide.OpenSlideError:
            series.setdefault(file, file)
    return list(series.values())


def scan(path: Path, scene: int | None = None) -> Scan:
    if path.is_dir():
        found = dicom_slides(path)
        if len(found) != 1:
            raise SlideError(f"{path} is a folder, not one slide. Choose a slide inside it.")
        path = found[0]
    handle = _Handle(path)
    facts = dict(handle.slide.properties)
    sizes = zip(handle.slide.level_dimensions, handle.slide.level_downsamples, strict=True)
    levels = [
        TiledLevel(path, size, step, _tile_size(facts, index), partial(handle.read, index, step))
        for index, (size, step) in enumerate(sizes)
    ]
    bounds = [
        int(facts.get(f"openslide.bounds-{name}") or default)
        for name, default in levels[0].extent._asdict().items()
    ]
    mpp = plausible_mpp(facts.get("openslide.mpp-x"), facts.get("openslide.mpp-y"))
    return Scan(levels, facts["openslide.vendor"], mpp, Box(*bounds))


def _tile_size(facts: dict[str, str], level: int) -> tuple[int, int]:
    width = int(facts.get(f"openslide.level[{level}].tile-width", 0))
    height = int(facts.get(f"openslide.level[{level}].tile-height", 0))
    return (
        (width, height) if 128 <= min(width, height) <= max(width, height) <= 1024 else (512, 512)
    )
