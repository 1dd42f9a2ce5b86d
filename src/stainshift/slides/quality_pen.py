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
_MAX_FIELDS, _MAX_POINTS = 5, 512
_CROSS = np.array([(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)])
# Darker values are mostly the scanner's noise.
_MAX_DENSITY = 3.5
_DARKEST_BLUE_STAIN = 1.6  # its density in red
# Of a field's mean density, the share that its lightest spots keep under ink.
_MIN_VEIL = 0.55
# Densities of a patch's lightest spot: in red and, for a red pen, in green.
_FAINTEST_VEIL, _FAINTEST_RED_VEIL = 0.45, 1.3
_FAINTEST_DARK_INK = 1.5  # in red, all along a line
_FAINTEST_VIOLET_VEIL = 1.55  # in green. Dark tumour reaches 1.4.
# Densities as shares of that in green.
_MAX_RED_OF_EOSIN, _MAX_BLUE_OF_EOSIN = 0.38, 0.75
_DENSE_INK = 1.2  # the lowest density of a pen that has a stain's hue
# Shares of a pen's mean density: in its lightest spots on glass, and anywhere along its stroke.
_MIN_EVENNESS, _MIN_INK = 0.92, 0.85
_LIGHT_SPOT_REACH = 5  # Within so many overview pixels, even dark tissue has a lighter one.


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


def follow_strokes(
    rgb: RGB, is_read: Mask | bool, downsample: float, mpp: float, detail: Level, white: White
) -> Mask:
    """Violet, brown and orange strokes, which on tissue look like a dense stain.

    Where one crosses glass it is more even than any tissue, and shows its own colour. From there
    it goes on as far as the slide is at least that dark.
    """
    densities, channels = density_table(white).clip(0, _MAX_DENSITY), np.arange(3)
    limits = (np.array(white) * np.exp(-_DENSE_INK)).astype(np.uint8)
    is_dense = ((rgb[..., 1] < limits[1]) | (rgb[..., 2] < limits[2])) & is_read
    scale, field = downsample / detail.downsample, _FIELD_MICRONS / (mpp * detail.downsample)
    side, found = max(3, round(field / scale)) | 1, np.zeros_like(is_dense)
    if not (cores := eroded(is_dense, side)).any():
        return found
    areas, _ = ndimage.label(is_dense)
    windows, size = ndimage.find_objects(areas), max(4, round(field))
    for number in np.unique(areas[cores]):
        window = windows[number - 1]
        points = np.argwhere(cores[window] & (areas[window] == number))
        corner = np.array([span.start for span in window])
        points = points[:: 1 + len(points) // _MAX_POINTS] + corner
        around = (points[:, None] + side // 2 * _CROSS).clip(0, np.array(rgb.shape[:2]) - 1)
        seen = densities[channels, rgb[around[..., 0], around[..., 1]]].sum(axis=-1)
        evenness = seen.min(axis=1) / seen.mean(axis=1)
        if evenness.max() < _MIN_EVENNESS:
            continue
        y, x = points[evenness.argmax()]
        left, top = (round((each + 0.5) * scale - size / 2) for each in (x, y))
        close_up = detail.read(Box(left, top, size, size).overlap(detail.extent)).rgb
        red, green, blue = pen = densities[channels, rgb[y, x]]
        # Keratin and colloid are even too.
        is_eosin = red < _MAX_RED_OF_EOSIN * green and blue < _MAX_BLUE_OF_EOSIN * green
        if not is_eosin and _veil(close_up, white) >= _MIN_EVENNESS:
            is_dark = (rgb[window] <= np.array(white) * np.exp(0.05 - _MIN_INK * pen)).all(axis=-1)
            strokes, _ = ndimage.label(eroded(is_dark, _LIGHT_SPOT_REACH))
            if own := strokes[y - corner[0], x - corner[1]]:
                found[window] |= dilated(strokes == own, _LIGHT_SPOT_REACH)
    return found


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


def _has_dark_side(patches: RGB) -> Mask:
    """The overview places a stroke's edge too roughly to tell whether it takes a patch's side."""
    inset = min(patches.shape[1:3]) // 16
    reds = patches[..., 0]
    sides = reds[:, inset], reds[:, -1 - inset], reds[:, :, inset], reds[:, :, -1 - inset]
    lightest = np.min([side[:, ::2].max(axis=1) for side in sides], axis=0)
    return np.asarray(lightest < 255 * np.exp(-_FAINTEST_DARK_INK))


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
    is_inked = _has_dark_side(patches)
    for index in np.flatnonzero(is_doubtful & ~is_inked):
        rows = patches[index, ::2]
        top, bottom = (half.max(axis=0) for half in np.array_split(rows, 2))
        halves = top, bottom, *np.array_split(np.maximum(top, bottom), 2)
        red, green, blue = np.log(255 / np.array([h.max(axis=0) for h in halves]).clip(1)).T
        is_red = (green > _FAINTEST_RED_VEIL) & (blue > 0.75 * green) & (red < 0.25 * green)
        is_violet = (green > _FAINTEST_VIOLET_VEIL) & (red > _MAX_RED_OF_EOSIN * green)
        is_blue_or_grey = (red > _FAINTEST_VEIL) & (red > 0.75 * green)
        is_inked[index] = (is_red | is_violet | is_blue_or_grey).any()
    return is_inked
