"""What stored samples mean: how many of their bits are used, and which colour each one is."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from stainshift.core.errors import SlideError
from stainshift.slides.geometry import Box
from stainshift.slides.pixels import Samples

_PRIMARIES = ("FF0000", "00FF00", "0000FF")
_MAX_TILES = 4096


def spread_samples(
    read: Callable[[Box], Samples | None],
    size: tuple[int, int],
    tile_size: tuple[int, int],
    tiles: int = 32,
) -> Samples:
    """The colour samples of pixels from all over an image, one row for each."""
    across, down = (-(-side // tile) for side, tile in zip(size, tile_size, strict=True))
    order = np.random.default_rng(0).choice(across * down, min(across * down, _MAX_TILES), False)
    rows: list[Samples] = []
    for row, column in (divmod(int(index), across) for index in order):
        tile = Box(column * tile_size[0], row * tile_size[1], *tile_size).overlap(Box(0, 0, *size))
        with suppress(Exception):  # A damaged tile is reported when it is read for its pixels.
            if (samples := read(tile)) is not None:
                step = 1 + math.isqrt(tile_size[0] * tile_size[1]) // 200
                colours = 3 if samples.shape[-1] > 2 else 1
                picked = samples[: tile.height : step, : tile.width : step, :colours]
                rows.append(picked.reshape(-1, colours))
        if len(rows) >= tiles:
            break
    return np.concatenate(rows) if rows else np.zeros((0, 3), np.uint8)


def used_bits(samples: Samples, recorded: int = 0) -> int:
    """Cameras put 8, 10, 12 or 14 bits into 16. In bright field, the brightest pixels tell how
    many, once hot pixels and black or white padding are set aside."""
    brightness = samples.max(axis=-1)
    brightness = brightness[(brightness > 0) & (brightness < 65535)]
    if not brightness.size:
        return 16
    usual, bright = np.percentile(brightness, [50, 99], method="lower")
    if 8 <= recorded < 16 and usual < 2**recorded:  # Some programs scale to 16 bits all the same.
        return recorded
    bits = next(bits for bits in (8, 10, 12, 14, 16) if bright < 2**bits)
    # Many programs record 16 whatever the camera gave, so it counts only if it shows something.
    return 16 if recorded == 16 and bits == 14 else bits


def bits_of_maximum(maximum: object) -> int:
    """12 for 4095. Another kind of number is that of the brightest pixel, and gives 0."""
    return next((bits for bits in range(8, 17) if maximum == 2**bits - 1), 0)


def looks_like_ycbcr(samples: Samples) -> bool:
    """Blue chroma stays near the middle, whereas green varies at least about as much as red."""
    if not samples.size:
        return False
    (luma, blue, red), spread = np.median(samples, axis=0), samples.std(axis=0)
    if spread.max() < 6:  # bare glass
        return bool(luma > 160 and max(abs(blue - 128), abs(red - 128)) < 12)
    return bool(abs(blue - 128) < 40 and spread[1] < 0.55 * spread[0] and spread[2] < spread[0])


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
