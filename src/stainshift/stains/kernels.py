"""The compiled loops that restain pixels. `Bytes` are flat runs of RGB."""

import numba
import numpy as np
from numpy.typing import NDArray

from stainshift.stains.glass import GLASS_DENSITY, TISSUE_DENSITY
from stainshift.stains.pigments import PigmentLimits, excess
from stainshift.stains.vectors import Floats

Bytes = NDArray[np.uint8]
Numbers = tuple[np.float32, ...]
Colour = tuple[np.float32, np.float32, np.float32]

STEPS_PER_DENSITY = 512
DENSITY_STEPS = 7 * STEPS_PER_DENSITY
TABLE_SIDE = 33
_RUN = 512

_kernel = numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
_inlined = numba.njit(inline="always")
_ZERO, _HALF, _ONE, _STEPS, _LAST_STEP = map(
    np.float32, (0, 0.5, 1, STEPS_PER_DENSITY, DENSITY_STEPS - 1)
)
_HUE_KEPT, _DEPTH_KEPT = np.float32(0.6), np.float32(1.8)  # by the `excess` over a limit
_GLASS, _TISSUE = np.float32(GLASS_DENSITY), np.float32(TISSUE_DENSITY)


@_inlined
def _ramp(value: np.float32, start: np.float32, stop: np.float32) -> np.float32:
    return min(max((value - start) / (stop - start), _ZERO), _ONE)


@_inlined
def _keeping_pigment(old: Colour, new: Colour, limits: PigmentLimits) -> Colour:
    """Densities. The hue is kept first, and the depth only by the most distinct colours: a sharp
    step in depth would mottle the edge of a pool of blood."""
    (r, g, b), (new_r, new_g, new_b) = old, new
    beyond = excess(r, g, b, limits)
    hue, depth = _ramp(beyond, _ZERO, _HUE_KEPT), _ramp(beyond, _ZERO, _DEPTH_KEPT)
    hue *= hue * (np.float32(3) - hue - hue)  # without corners, which a table would cut
    gain = depth + (_ONE - depth) * (new_r + new_g + new_b) / max(r + g + b, _GLASS)
    return (
        new_r + hue * (gain * r - new_r),
        new_g + hue * (gain * g - new_g),
        new_b + hue * (gain * b - new_b),
    )


@_kernel
def keep_pigment(old: Floats, new: Floats, limits: PigmentLimits) -> None:
    """Changes the (3, N) `new` densities where the `old` ones are blood or pigment."""
    for i in range(old.shape[1]):
        new[0, i], new[1, i], new[2, i] = _keeping_pigment(
            (old[0, i], old[1, i], old[2, i]), (new[0, i], new[1, i], new[2, i]), limits
        )


@_inlined
def _toned(old: Colour, new: Colour, curve: Numbers, limits: PigmentLimits) -> Colour:
    """`curve` is the tones' three depths, each channel's three gains, and the strength."""
    pale, middle, dark, r_0, r_1, r_2, g_0, g_1, g_2, b_0, b_1, b_2, strength = curve
    r, g, b = old
    low, high = _ramp(r + g + b, pale, middle), _ramp(r + g + b, middle, dark)
    new_r = new[0] * (r_0 + low * (r_1 - r_0) + high * (r_2 - r_1))
    new_g = new[1] * (g_0 + low * (g_1 - g_0) + high * (g_2 - g_1))
    new_b = new[2] * (b_0 + low * (b_1 - b_0) + high * (b_2 - b_1))
    # Neither stain is green, so what was grey must not turn so.
    new_g = max(new_g, min(new_r, new_b) + min(g - min(r, b), _ZERO))
    new_r, new_g, new_b = _keeping_pigment(old, (new_r, new_g, new_b), limits)
    share = strength * _ramp(max(max(r, g), b), _GLASS, _TISSUE)
    return (
        _STEPS * (r + share * (new_r - r)),
        _STEPS * (g + share * (new_g - g)),
        _STEPS * (b + share * (new_b - b)),
    )


@_kernel
def two_stains(
    source: Bytes,
    target: Bytes,
    density: Floats,
    numbers: Numbers,
    light: Bytes,
    toning: tuple[Numbers, PigmentLimits] | None,
) -> None:
    """`numbers` is the 2 x 4 unmixing, the 2 x 3 remixing, the stains' overlap and the kept share.
    Remixing gives steps of density or, if `toning` follows, densities.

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
    white = np.empty(3 * _RUN, np.uint8)
    white[0::3], white[1::3], white[2::3] = light[0, 0], light[1, 0], light[2, 0]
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
            new = (
                r_h * h + r_e * e + kept * r,
                g_h * h + g_e * e + kept * g,
                b_h * h + b_e * e + kept * b,
            )
            if toning is not None:
                new = _toned((r, g, b), new, toning[0], toning[1])
            r_step[i] = np.int32(max(min(new[0], _LAST_STEP), _ZERO))
            g_step[i] = np.int32(max(min(new[1], _LAST_STEP), _ZERO))
            b_step[i] = np.int32(max(min(new[2], _LAST_STEP), _ZERO))
        for i in range(count):
            out[np.uintp(3 * i)] = light[0, np.uint32(r_step[i])]
            out[np.uintp(3 * i + 1)] = light[1, np.uint32(g_step[i])]
            out[np.uintp(3 * i + 2)] = light[2, np.uint32(b_step[i])]
        # What is brighter than the glass stays so, by the same amount.
        for i in range(3 * count):
            out[i] += max(pixels[i], white[i]) - white[i]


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
