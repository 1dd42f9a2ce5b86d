"""The tile transforms of `winograd`. Channels are the innermost loop, so they vectorise."""

import numba
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Rows = tuple[Floats, ...]

_TWO, _FOUR, _FIVE, _EIGHT = (np.float32(value) for value in (2, 4, 5, 8))

_kernel = numba.njit(cache=True, nogil=True, fastmath=True)


@_kernel
def _spread(d: Rows, out: Rows) -> None:
    """Six rows in, six out."""
    for c in range(len(d[0])):
        even, odd = d[4][c] - _FOUR * d[2][c], d[3][c] - _FOUR * d[1][c]
        out[0][c] = _FOUR * d[0][c] - _FIVE * d[2][c] + d[4][c]
        out[1][c] = even + odd
        out[2][c] = even - odd
    for c in range(len(d[0])):
        even, odd = d[4][c] - d[2][c], _TWO * (d[3][c] - d[1][c])
        out[3][c] = even + odd
        out[4][c] = even - odd
        out[5][c] = _FOUR * d[1][c] - _FIVE * d[3][c] + d[5][c]


@_kernel
def _gather(m: Rows, out: Rows) -> None:
    """Six rows in, four out."""
    for c in range(len(m[0])):
        near, far = m[1][c] + m[2][c], m[3][c] + m[4][c]
        out[0][c] = m[0][c] + near + far
        out[2][c] = near + _FOUR * far
    for c in range(len(m[0])):
        near, far = m[1][c] - m[2][c], m[3][c] - m[4][c]
        out[1][c] = near + _TWO * far
        out[3][c] = near + _EIGHT * far + m[5][c]


@_kernel
def transform_inputs(images: Floats, tiles: Floats, first: int, reflect: bool) -> None:
    """(N, H, W, C) to (tiles, 36, C), for as many rows of tiles as fit, from row `first` on."""
    count, height, width, channels = images.shape
    down, across = (height + 3) // 4, (width + 3) // 4
    band = np.zeros((6, (4 * across + 2) * channels), np.float32)
    blank = np.zeros(width * channels, np.float32)
    rows = images.reshape(count, height, width * channels)
    start, end = channels, (width + 1) * channels
    for number in range(len(tiles) // across):
        n, row = divmod(first + number, down)
        y, image = 4 * row - 1, rows[n]
        above, below = (image[1], image[height - 2]) if reflect else (blank, blank)
        _spread(
            (
                image[y] if y >= 0 else above,
                image[y + 1],
                image[y + 2] if y + 2 < height else below,
                image[y + 3] if y + 3 < height else below,
                image[y + 4] if y + 4 < height else below,
                image[y + 5] if y + 5 < height else below,
            ),
            (
                band[0, start:end], band[1, start:end], band[2, start:end],
                band[3, start:end], band[4, start:end], band[5, start:end],
            ),
        )  # fmt: skip
        for i in range(6):
            b, j = band[i].reshape(-1, channels), 6 * i
            if reflect:
                for c in range(channels):
                    b[0, c], b[width + 1, c] = b[2, c], b[width - 1, c]
            for column in range(across):
                x, t = 4 * column, tiles[number * across + column]
                _spread(
                    (b[x], b[x + 1], b[x + 2], b[x + 3], b[x + 4], b[x + 5]),
                    (t[j], t[j + 1], t[j + 2], t[j + 3], t[j + 4], t[j + 5]),
                )


@_kernel
def transform_outputs(tiles: Floats, bias: Floats, images: Floats, first: int) -> None:
    """(tiles, 36, C) to (N, H, W, C)."""
    count, height, width, channels = images.shape
    down, across = (height + 3) // 4, (width + 3) // 4
    band = np.empty((6, 4 * across, channels), np.float32)
    flat, spare = band.reshape(6, -1), np.empty(width * channels, np.float32)
    rows, end = images.reshape(count, height, width * channels), width * channels
    for number in range(len(tiles) // across):
        n, row = divmod(first + number, down)
        for i in range(6):
            b, j = band[i], 6 * i
            for column in range(across):
                x, t = 4 * column, tiles[number * across + column]
                if i == 1:  # This one product enters all sixteen outputs with weight 1.
                    for c in range(channels):
                        t[7, c] += bias[c]
                _gather(
                    (t[j], t[j + 1], t[j + 2], t[j + 3], t[j + 4], t[j + 5]),
                    (b[x], b[x + 1], b[x + 2], b[x + 3]),
                )
        y = 4 * row
        _gather(
            (
                flat[0, :end],
                flat[1, :end],
                flat[2, :end],
                flat[3, :end],
                flat[4, :end],
                flat[5, :end],
            ),
            (
                rows[n, y],
                rows[n, y + 1] if y + 1 < height else spare,
                rows[n, y + 2] if y + 2 < height else spare,
                rows[n, y + 3] if y + 3 < height else spare,
            ),
        )
