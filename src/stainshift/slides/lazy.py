"""A level as a dask array."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol
from uuid import uuid4

import dask.array as da
import numpy as np
from numpy.typing import DTypeLike, NDArray

from stainshift.slides.geometry import Box
from stainshift.slides.levels import Level

CHUNK_SIDE = 256


class HasPyramid(Protocol):
    @property
    def pyramid(self) -> Sequence[Level]: ...


@dataclass(frozen=True)
class _Window:
    """Part of one level. It holds the slide, not the level, because a slide can be pickled."""

    slide: HasPyramid
    level: int
    box: Box

    ndim = 3
    dtype = np.dtype(np.uint8)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.box.height, self.box.width, 3

    def part(self, rows: slice, columns: slice) -> "_Window":
        ys = range(self.box.y, self.box.bottom)[rows]
        xs = range(self.box.x, self.box.right)[columns]
        return _Window(self.slide, self.level, Box(xs.start, ys.start, len(xs), len(ys)))

    def read(self) -> NDArray[np.uint8]:
        return self.slide.pyramid[self.level].read(self.box).rgb

    def __getitem__(self, key: tuple[slice, ...]) -> NDArray[np.uint8]:
        return self.part(key[0], key[1]).read()[:, :, key[2]]


class LevelArray(da.Array):
    """An ordinary dask array, except that a plain crop of it is read in one piece.

    A viewer takes such a crop at every pan, and the scheduler would cost more than the decoding.
    """

    _window: _Window
    _window_name: str

    def _is_plain(self) -> bool:
        # Assigning to a dask array renames it.
        return bool(self.name == self._window_name)

    def __getitem__(self, key: object) -> da.Array:
        parts = key if isinstance(key, tuple) else (key,)
        rows, columns, channels, *rest = list(parts) + [slice(None)] * (3 - len(parts))
        is_crop = all(isinstance(part, slice) and part.step in (None, 1) for part in parts)
        if is_crop and not rest and channels == slice(None) and self._is_plain():
            return _as_array(self._window.part(rows, columns))
        return super().__getitem__(key)

    def __array__(self, dtype: DTypeLike | None = None, **_: object) -> NDArray[np.generic]:
        return np.asarray(self._window.read() if self._is_plain() else self.compute(), dtype)


def _as_array(window: _Window) -> LevelArray:
    meta = np.empty((0, 0, 0), np.uint8)
    plain = da.from_array(
        window,
        chunks=(CHUNK_SIDE, CHUNK_SIDE, 3),
        name=f"slide-{uuid4().hex}",
        getitem=_read_chunk,
        meta=meta,
    )
    array = LevelArray(plain.dask, plain.name, plain.chunks, meta=meta)
    array._window, array._window_name = window, plain.name
    return array


def _read_chunk(window: _Window, key: tuple[slice, ...]) -> NDArray[np.uint8]:
    # Unlike dask's own getter, this keeps strides and index lists from being fused into `key`.
    return window[key]


def level_array(slide: HasPyramid, level: int) -> da.Array:
    return _as_array(_Window(slide, level, slide.pyramid[level].extent))
