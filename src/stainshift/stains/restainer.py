"""What viewing, export and inference need from anything that restains."""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from stainshift.slides.geometry import Box
from stainshift.slides.levels import Level
from stainshift.slides.pixels import RGB, Pixels
from stainshift.slides.slide import Slide


class Restainer(ABC):
    """`margin` is the context, in pixels, that it needs around a pixel, at its own `mpp`."""

    margin: int = 0
    mpp: float | None = None

    @abstractmethod
    def __call__(self, rgb: ArrayLike) -> RGB:
        """A new uint8 image of the same size."""

    @property
    def is_pointwise(self) -> bool:
        return not self.margin and self.mpp is None

    def read(self, level: Level, box: Box) -> Pixels:
        """Part of one of a slide's levels, restained. Gaps stay as they are."""
        pixels = level.read(box)
        return with_gaps_of(pixels, self(pixels.rgb))


def with_gaps_of(original: Pixels, rgb: RGB) -> Pixels:
    if original.gaps is not None:
        np.copyto(rgb, original.rgb, where=original.gaps[..., None] > 0)
    return Pixels(rgb, original.gaps)


class RestainedSlide(Slide):
    """A slide seen through a restainer, which may be swapped at any time.

    Its coarse levels are previews: they are shrunk first, and restained afterwards.
    """

    def __init__(self, source: Slide, restainer: Restainer) -> None:
        self.source, self.restainer = source, restainer
        levels = [_RestainedLevel(self, level) for level in source.levels]
        super().__init__(source.path, replace(source.scan, levels=levels, mpp=source.mpp))
        self.pyramid = [_RestainedLevel(self, level) for level in source.pyramid]

    def __reduce__(self) -> tuple[type[Slide], tuple[Slide, Restainer]]:
        return RestainedSlide, (self.source, self.restainer)

    def at_mpp(self, mpp: float | None) -> Slide:
        return RestainedSlide(self.source.at_mpp(mpp), self.restainer)


class _RestainedLevel(Level):
    def __init__(self, slide: RestainedSlide, source: Level) -> None:
        super().__init__(source.width, source.height, source.downsample)
        self._slide, self._source = slide, source

    def _read_inside(self, box: Box) -> Pixels:
        return self._slide.restainer.read(self._source, box)
