"""Scanner formats, DICOM included, through OpenSlide."""

import os
import re
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import openslide

from stainshift.core.errors import SlideError
from stainshift.slides.fluorescence import names_fluorescence
from stainshift.slides.formats import czi, dicom
from stainshift.slides.formats.resolution import plausible_mpp
from stainshift.slides.geometry import Box
from stainshift.slides.levels import TiledLevel, unpadded
from stainshift.slides.pixels import Pixels, from_samples
from stainshift.slides.slide import Scan

_ILLUMINATION = re.compile(
    r"illumination-?(type|source)|slide_type|contrastmethod|\.dye$", re.IGNORECASE
)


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


def scan(path: Path, scene: int | None = None) -> Scan:
    if path.is_dir():
        found = dicom.slides_in(path)
        if len(found) != 1:
            raise SlideError(f"{path} is a folder, not one slide. Choose a slide inside it.")
        path = found[0]
    try:
        handle = _Handle(path)
    except openslide.OpenSlideError as cause:
        if path.suffix.lower() == ".czi":
            return czi.scan(path, cause)
        if path.suffix.lower() == ".scn" and "main image" in str(cause):
            raise SlideError(f"{path} has no brightfield scan. It may be fluorescence.") from cause
        raise
    facts, sizes = dict(handle.slide.properties), handle.slide.level_dimensions
    series = facts.get("dicom.SeriesInstanceUID")
    recorded = dicom.downsamples(path.parent, series) if series and len(sizes) > 1 else {}
    levels = []
    for index, (size, step) in enumerate(zip(sizes, handle.slide.level_downsamples, strict=True)):
        read, stored = partial(handle.read, index, step), _stored_tile_size(facts, index)
        if size in recorded:
            size, step = unpadded(sizes[0], size, stored, recorded[size])
        tile_size = stored if 128 <= min(stored) <= max(stored) <= 1024 else (512, 512)
        levels.append(TiledLevel(path, size, step, tile_size, read))
    bounds = [
        int(facts.get(f"openslide.bounds-{name}") or default)
        for name, default in levels[0].extent._asdict().items()
    ]
    return Scan(
        levels,
        facts["openslide.vendor"],
        plausible_mpp(facts.get("openslide.mpp-x"), facts.get("openslide.mpp-y")),
        Box(*bounds),
        is_fluorescence=names_fluorescence(
            facts[key] for key in filter(_ILLUMINATION.search, facts)
        ),
        icc_profile=_icc_profile(handle.slide),
    )


def _stored_tile_size(facts: dict[str, str], level: int) -> tuple[int, int]:
    prefix = f"openslide.level[{level}].tile"
    return int(facts.get(f"{prefix}-width", 1)), int(facts.get(f"{prefix}-height", 1))


def _icc_profile(slide: openslide.OpenSlide) -> bytes | None:
    with suppress(OSError):  # A broken profile takes nothing from the pixels.
        return slide.color_profile.tobytes() if slide.color_profile else None
    return None
