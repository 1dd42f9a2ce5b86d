"""Finding pen strokes on a slide's overview."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from stainshift.core.spacing import evenly
from stainshift.slides.colours import White, density_table
from stainshift.slides.geometry import Box
from stainshift.slides.levels import Level
from stainshift.slides.pixels import RGB

_THINNEST_STROKE_MICRONS, _FIELD_MICRONS = 24, 48
_MAX_FIELDS = 7
# Darker values are mostly the scanner's noise.
_MAX_DENSITY = 3.5
# Of a field's mean density, the share that its lightest spots keep under ink.
_MIN_VEIL = 0.55


def absorbs_too_much_red(rgb: RGB, white: White) -> NDArray[np.bool_]:
    """More than H&E does for that much green, as black, blue and green pens do, on tissue too."""
    green = density_table(white)[1].clip(0, _MAX_DENSITY)
    limit = np.minimum(0.85 * green + 0.15, np.maximum(0.45 * green + 0.58, 0.68 * green))
    return np.asarray(rgb[..., 0] < (white[0] * np.exp(-limit)).astype(np.uint8).take(rgb[..., 1]))


def find_strokes(
    has_pen_colour: NDArray[np.bool_], downsample: float, mpp: float, detail: Level, white: White
) -> NDArray[np.bool_]:
    """The solid areas of a pen's colour that have no light spots in the `detail` level.

    Blood and crowded nuclei can have a pen's colour, but light shows between their cells.
    """
    side = max(3, round(_THINNEST_STROKE_MICRONS / (mpp * downsample)) | 1)
    cores = ndimage.uniform_filter(has_pen_colour * np.uint8(250), side) > 200
    if not cores.any():
        return cores
    strokes, _ = ndimage.label(cores)
    field = max(4, round(_FIELD_MICRONS / (mpp * detail.downsample)))
    for number, window in enumerate(ndimage.find_objects(strokes), 1):
        is_core = strokes[window] == number
        is_deep = ndimage.minimum_filter(is_core, side, mode="constant")
        rows, columns = np.nonzero(is_deep if is_deep.any() else is_core)
        count = min(_MAX_FIELDS, 1 + len(rows) // side**2)
        # A field must not reach beyond a thin stroke.
        size = field if is_deep.any() else field // 3
        veils = []
        for index in evenly(range(len(rows)), count):
            y, x = (
                round((at[index] + span.start + 0.5) * downsample / detail.downsample - size / 2)
                for at, span in zip((rows, columns), window, strict=True)
            )
            veils.append(
                _veil(detail.read(Box(x, y, size, size).overlap(detail.extent)).rgb, white)
            )
        if np.median(veils) < _MIN_VEIL:
            cores[window] &= ~is_core
    return np.asarray(ndimage.maximum_filter(cores, side))


def _veil(field: RGB, white: White) -> float:
    """The density of the lightest spots as a share of the mean, in the channel that keeps most."""
    colours = field.reshape(-1, 3).clip(1)
    if not len(colours):
        return 1.0
    lightest, mean = np.log(white / np.array([np.percentile(colours, 99, 0), colours.mean(0)]))
    return float((lightest / mean.clip(0.15)).max())
