"""Which patches' labels a model has learned from, so that they never judge it.

An image is known by its pixels, so that a copy or a new name changes nothing.
"""

import hashlib
from collections.abc import Iterable, Sequence
from itertools import product

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from stainshift.core.fingerprints import fingerprint
from stainshift.core.spacing import evenly
from stainshift.data.items import Item
from stainshift.slides.geometry import Box
from stainshift.slides.slide import Slide

_WINDOW, _WINDOWS_ACROSS = 64, 5
_MAX_BOXES = 256
_MAX_IMAGES, _DIGITS = 2000, 16


def file_fingerprint(item: Item) -> str:
    return fingerprint([item.path])[:_DIGITS]


def training_images(items: Sequence[Item]) -> list[str]:
    """What a model records of its training files. It tells nothing about them or their order."""
    return sorted({*map(file_fingerprint, evenly(items, _MAX_IMAGES))})


def image_digest(slide: Slide) -> str:
    """Of the size, and of a lattice of windows on level 0."""
    digest, area = hashlib.sha256(f"{slide.width} x {slide.height}".encode()), slide.bounds
    width, height = min(_WINDOW, area.width), min(_WINDOW, area.height)
    for y, x in product(_starts(area.y, area.height), _starts(area.x, area.width)):
        digest.update(slide.read(x, y, width, height).tobytes())
    return digest.hexdigest()


def _starts(start: int, side: int) -> list[int]:
    gaps = min(_WINDOWS_ACROSS - 1, (side - 1) // _WINDOW)
    return [start + (side - _WINDOW) * step // max(1, gaps) for step in range(gaps + 1)]


class LabelledPatches(BaseModel, frozen=True):
    """`images` maps an image's digest to level-0 boxes on it. `studies` are ids."""

    images: dict[str, list[Box]] = {}
    studies: list[str] = []

    @classmethod
    def on(cls, slide: Slide, boxes: Sequence[Box | None]) -> "LabelledPatches":
        """None is a whole tile. Very many boxes are kept as the one box around them all."""
        kept = [box or slide.levels[0].extent for box in boxes]
        if len(kept) > _MAX_BOXES:
            starts, ends = _corners(kept)
            start, end = starts.min(0), ends.max(0)
            kept = [Box(*start.tolist(), *(end - start).tolist())]
        return cls(images={image_digest(slide): kept} if kept else {})

    @classmethod
    def joined(cls, parts: Iterable["LabelledPatches"]) -> "LabelledPatches":
        images, studies = dict[str, set[Box]](), set[str]()
        for part in parts:
            studies.update(part.studies)
            for digest, boxes in part.images.items():
                images.setdefault(digest, set()).update(boxes)
        return cls(images={d: sorted(images[d]) for d in sorted(images)}, studies=sorted(studies))

    def overlap(self, slide: Slide, boxes: Sequence[Box | None]) -> NDArray[np.bool_]:
        """Whether each box shares a pixel with a labelled patch."""
        found = np.zeros(len(boxes), bool)
        if boxes and self.images and (known := self.images.get(image_digest(slide))):
            starts, ends = _corners([box or slide.levels[0].extent for box in boxes])
            for start, end in zip(*_corners(known), strict=True):
                found |= ((starts < end) & (start < ends)).all(axis=1)
        return found


def _corners(boxes: Sequence[Box]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    values = np.array(boxes, np.intp)
    return values[:, :2], values[:, :2] + values[:, 2:]
