"""The compiled loops that restain pixels. Both take flat runs of RGB bytes."""

import numba
import numpy as np
from numpy.typing import NDArray

from stainshift.stains.vectors import Floats

Bytes = NDArray[np.uint8]

STEPS_PER_DENSITY = 512
DENSITY_STEPS = 7 * STEPS_PER_DENSITY
TABLE_SIDE = 33
_RUN = 512

_kernel = numba.njit(cache=True, nogil=True, fastmath=True)
_ZERO, _LAST_STEP = np.float32(0), np.float32(DENSITY_STEPS - 1)


@_kernel
def two_stains(
    source: Bytes, target: Bytes, density: Floats, numbers: tuple[np.float32, ...], light: Bytes
) -> None:
    """`numbers` is the 2 x 4 unmixing, the 2 x 3 remixing, the stains' overlap and the kept share.

    Look-ups and arithmetic are separate loops over a short run, so that the arithmetic vectorises.
    """
    h_r, h_g, h_b, h_0, e_r, e_g, e_b, e_0, r_h, g_h, b_h, r_e, g_e, b_e, overlap, kept = numbers
    red, green, blue = (
        np.empty(_RUN, np.float32),
        np.empty(_RUN, np.float32),
        np.empty(_RUN, np.float32),
    )
    r_step, g_step, b_step = (
        np.empty(_RUN, np.int32),
        np.empty(_RUN, np.int32),
        np.empty(_RUN, np.int32),
    )
    for start in range(0, len(source), 3 * _RUN):
        pixels, out = source[start : start + 3 * _RUN], target[start : start + 3 * _RUN]
        count = len(pixels) // 3
        for i in range(count):
            red[i] = density[0, pixels[np.uintp(3 * i)]]
            green[i] = density[1, pixels[np.uintp(3 * i + 1)]]
            blue[i] = density[2, pixels[np.uintp(3 * i + 2)]]
        for i in range(count):
            r, g, b = red[i], green[i], blue[i]
            free_h, free_e = h_r * r + h_g * g + h_b * b + h_0, e_r * r + e_g * g + e_b * b + e_0
            h = max(free_h + overlap * min(free_e, _ZERO), _ZERO)
            e = max(free_e + overlap * min(free_h, _ZERO), _ZERO)
            r_step[i] = np.int32(max(min(r_h * h + r_e * e + kept * r, _LAST_STEP), _ZERO))
            g_step[i] = np.int32(max(min(g_h * h + g_e * e + kept * g, _LAST_STEP), _ZERO))
            b_step[i] = np.int32(max(min(b_h * h + b_e * e + kept * b, _LAST_STEP), _ZERO))
        # What is brighter than the glass stays so, by the same amount.
        r_white, g_white, b_white = light[0, 0], light[1, 0], light[2, 0]
        for i in range(count):
            j, k, m = np.uintp(3 * i), np.uintp(3 * i + 1), np.uintp(3 * i + 2)
            out[j] = light[0, np.uint32(r_step[i])] + max(pixels[j], r_white) - r_white
            out[k] = light[1, np.uint32(g_step[i])] + max(pixels[k], g_white) - g_white
            out[m] = light[2, np.uint32(b_step[i])] + max(pixels[m], b_white) - b_white


def _tetrahedra() -> NDArray[np.uint16]:
    """For each position in an 8 x 8 x 8 cell: the offsets of two corners, and all four weights."""
    positions = np.indices((8, 8, 8)).reshape(3, -1).T
    order = np.argsort(-positions, axis=1, kind="stable")
    offsets = np.array([TABLE_SIDE**2, TABLE_SIDE, 1])[order].cumsum(axis=1)
    weights = -np.diff(np.take_along_axis(positions, order, 1), axis=1, prepend=8, append=0)
    return np.ascontiguousarray(np.hstack([offsets[:, :2], weights]), np.uint16)


TETRAHEDRA = _tetrahedra()
_FAR_CORNER = TABLE_SIDE**2 + TABLE_SIDE + 1


def packed(colours: Floats) -> NDArray[np.int64]:
    """(33, 33, 33, 3) colours, each in one integer as sixteenths: one product weighs all three."""
    fixed = np.rint(colours.reshape(-1, 3).clip(0, 256) * 16).astype(np.int64)
    return fixed[:, 0] | fixed[:, 1] << 20 | fixed[:, 2] << 40


@_kernel
def colour_table(
    source: Bytes, target: Bytes, table: NDArray[np.int64], tetrahedra: NDArray[np.uint16]
) -> None:
    half = 64 | 64 << 20 | 64 << 40
    for i in range(len(source) // 3):
        j, k, m = np.uintp(3 * i), np.uintp(3 * i + 1), np.uintp(3 * i + 2)
        r, g, b = np.int64(source[j]), np.int64(source[k]), np.int64(source[m])
        cell = ((r >> 3) * TABLE_SIDE + (g >> 3)) * TABLE_SIDE + (b >> 3)
        position = np.uintp((r & 7) << 6 | (g & 7) << 3 | b & 7)
        mixed = (
            half
            + table[np.uintp(cell)] * tetrahedra[position, 2]
            + table[np.uintp(cell + tetrahedra[position, 0])] * tetrahedra[position, 3]
            + table[np.uintp(cell + tetrahedra[position, 1])] * tetrahedra[position, 4]
            + table[np.uintp(cell + _FAR_CORNER)] * tetrahedra[position, 5]
        )
        target[j] = min(mixed >> 7 & 511, 255)
        target[k] = min(mixed >> 27 & 511, 255)
        target[m] = min(mixed >> 47 & 511, 255)
