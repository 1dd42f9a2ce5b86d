"""What stored samples mean: how many of their bits are used, and which colour each one is."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from stainshift.core.errors import SlideError
from stainshift.slides.geometry import Box
from stainshift.slides.pixels import Samples

_PRIMARIES = ("FF0000", "00FF00", "0000FF")


def used_bits(
    read: Callable[[Box], Samples | None], size: tuple[int, int], tile_size: tuple[int, int]
) -> int:
    """Cameras put 10, 12 or 14 bits into 16, and few files say so. In bright field, the
    brightest sample of some tiles along the diagonal does."""
    extent, (width, height) = Box(0, 0, *size), tile_size
    corners = {(size[0] * at // 6 // width, size[1] * at // 6 // height) for at in range(6)}
    brightest = 0
    for column, row in corners:
        with suppress(Exception):  # A damaged tile is reported when it is read for its pixels.
            samples = read(Box(column * width, row * height, width, height).overlap(extent))
            brightest = max(brightest, 0 if samples is None else int(samples.max()))
    return next(bits for bits in (8, 10, 12, 14, 16) if brightest < 2**bits) if brightest else 16


def as_8_bit(samples: Samples, bits: int) -> NDArray[np.uint8]:
    if samples.dtype.itemsize == 1:
        return samples.view(np.uint8)
    return np.asarray(np.minimum(samples >> (bits - 8), 255), np.uint8)


def require_grey_or_rgb(
    name: object, dtype: np.dtype[np.generic] | None, channels: int, is_fluorescence: bool
) -> None:
    """For channels of which none is alpha."""
    if dtype is None or dtype.kind != "u" or dtype.itemsize > 2 or channels not in (1, 3):
        kind = ", as fluorescence images do" if is_fluorescence or channels not in (1, 3) else ""
        raise SlideError(
            f"{name} has {channels} channel{'s' * (channels != 1)} of {dtype}{kind}. "
            "Only brightfield images in grey or RGB, of 8 or 16 bits, can be read."
        )


def rgb_order(colours: Sequence[str]) -> list[int]:
    """Where red, green and blue are among three channels with these hexadecimal colours."""
    colours = [colour.upper().lstrip("#") for colour in colours]
    is_named = sorted(colours) == sorted(_PRIMARIES)
    return [colours.index(primary) for primary in _PRIMARIES] if is_named else [0, 1, 2]
