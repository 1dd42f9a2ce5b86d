"""Finding pen strokes on a slide's overview, and thin ink on its patches."""

import numpy as np
from PIL import Image
from scipy import ndimage

from stainshift.core.spacing import evenly
from stainshift.slides.colours import White, density_table
from stainshift.slides.geometry import Box
from stainshift.slides.levels import Level
from stainshift.slides.morphology import Mask, crowded, dilated, eroded
from stainshift.slides.pixels import RGB

_THINNEST_STROKE_MICRONS, _SHORTEST_STROKE_MICRONS, _FIELD_MICRONS = 24, 100, 48
_MAX_FIELDS = 5
# Darker values are mostly the scanner's noise.
_MAX_DENSITY = 3.5
_DARKEST_BLUE_STAIN = 1.6  # its density in red
# Of a field's mean density, the share that its lightest spots keep under ink.
_MIN_VEIL = 0.55
# Densities of a patch's lightest spot: in red and, for a red pen, in green.
_FAINTEST_VEIL, _FAINTEST_RED_VEIL = 0.45, 1.3


def absorbs_too_much_red(rgb: RGB, is_stained: Mask, white: White) -> Mask:
    """More than H&E does for that much green, as black, blue and green pens do, on tissue too."""
    reds, greens, _ = density_table(white).clip(0.01, _MAX_DENSITY)
    limits = np.minimum(0.85 * greens + 0.15, np.maximum(0.45 * greens + 0.58, 0.68 * greens))
    step = 1 + max(is_stained.shape) // 128
    red, green, _ = rgb[::step, ::step][is_stained[::step, ::step]].T
    if len(ratios := (reds[red] / greens[green])[reds[red] < limits[green]]):
        # A laboratory whose stain is blue all over gets more room.
        own = (np.median(ratios) + 0.2) * greens
        limits = np.maximum(limits, np.minimum(own, _DARKEST_BLUE_STAIN))
    darkest_reds = (white[0] * np.exp(-limits)).astype(np.uint8)
    return rgb[..., 0] < np.asarray(Image.fromarray(rgb[..., 1]).point(darkest_reds.tolist()))


def find_strokes(
    has_pen_colour: Mask, downsample: float, mpp: float, detail: Level, white: White
) -> Mask:
    """The solid areas of a pen's colour that have no light spots in the `detail` level.

    Blood and crowded nuclei can have a pen's colour, but light shows between their cells.
    """
    if not has_pen_colour.any():
        return has_pen_colour
    mask_mpp, size = mpp * downsample, max(has_pen_colour.shape)
    side = max(3, min(size // 4, round(_THINNEST_STROKE_MICRONS / mask_mpp))) | 1
    shortest = min(0.6 * size, _SHORTEST_STROKE_MICRONS / mask_mpp - side)
    cores = crowded(has_pen_colour, side, 0.8)
    if not cores.any():
        return cores
    strokes, _ = ndimage.label(cores)
    field, scale = _FIELD_MICRONS / (mpp * detail.downsample), downsample / detail.downsample
    for number, window in enumerate(ndimage.find_objects(strokes), 1):
        is_core = strokes[window] == number
        if max(is_core.shape) >= shortest:
            corner = window[0].start, window[1].start
            boxes = _fields(is_core, corner, side, scale, field)
            veils = [_veil(detail.read(box.overlap(detail.extent)).rgb, white) for box in boxes]
            if np.median(veils) >= _MIN_VEIL:
                continue
        cores[window] &= ~is_core
    return dilated(cores, side)


def _fields(
    core: Mask, corner: tuple[int, int], side: int, scale: float, field: float
) -> list[Box]:
    """A few squares that lie within a stroke, at `scale` times the size of its mask."""
    is_deep = eroded(np.pad(core, 1), round(field / scale + 1) | 1)[1:-1, 1:-1]
    if not is_deep.any():
        inner, field = eroded(core, 3), field / 3
        is_deep = inner if inner.any() else core
    size, points = max(4, round(field)), np.argwhere(is_deep)
    centres = evenly(points, min(_MAX_FIELDS, 1 + len(points) // side**2))
    corners = np.rint((np.array(centres) + corner + 0.5) * scale - size / 2).astype(int)
    return [Box(x, y, size, size) for y, x in corners.tolist()]


def _veil(field: RGB, white: White) -> float:
    """The density of the lightest spots as a share of the mean, in the channel that keeps most."""
    step = 1 + len(field) // 48
    colours = np.sort(field[::step, ::step].reshape(-1, 3).T.clip(1), kind="stable")
    if not colours.size:
        return 1.0
    lightest, mean = np.log(
        white / np.array([colours[:, int(0.99 * colours.shape[1])], colours.mean(1)])
    )
    return float((lightest / mean.clip(0.15)).max())


def under_ink(patches: RGB, mpp: float) -> Mask:
    """Which (N, H, W, 3) patches have a half whose lightest colour is a pen's.

    Thin ink on dense tissue has a stain's colour in the overview, but it tints the light spots.
    """
    is_inked, (height, width) = np.zeros(len(patches), bool), patches.shape[1:3]
    if min(height, width) * mpp < _FIELD_MICRONS or min(height, width) < 4:
        return is_inked
    # A bright red in two opposite quarters rules out most pens, and a bright green the rest.
    lines = patches[:, height // 4, : width // 2], patches[:, -height // 4, width // 2 :]
    red, green = (np.minimum(*(line[..., at].max(axis=1) for line in lines)) for at in (0, 1))
    is_doubtful = red < 255 * np.exp(-_FAINTEST_VEIL)
    is_doubtful |= green < 255 * np.exp(-_FAINTEST_RED_VEIL)
    for index in np.flatnonzero(is_doubtful):
        rows = patches[index, ::2]
        top, bottom = (half.max(axis=0) for half in np.array_split(rows, 2))
        halves = top, bottom, *np.array_split(np.maximum(top, bottom), 2)
        red, green, blue = np.log(255 / np.array([h.max(axis=0) for h in halves]).clip(1)).T
        is_red = (green > _FAINTEST_RED_VEIL) & (blue > 0.75 * green) & (red < 0.25 * green)
        is_inked[index] = (is_red | ((red > _FAINTEST_VEIL) & (red > 0.75 * green))).any()
    return is_inked
