"""Taking a sample of tissue pixels from an array, a slide or many images."""

import math
from collections.abc import Sequence
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from stainshift.core.errors import SlideError
from stainshift.core.spacing import evenly
from stainshift.data.items import Item
from stainshift.parallel.threads import map_ahead
from stainshift.slides.colours import INK, PURE_WHITE, STAIN, White, classify_colours, find_white
from stainshift.slides.geometry import Box
from stainshift.slides.pixels import RGB, Pixels
from stainshift.slides.quality_focus import out_of_focus
from stainshift.slides.slide import Slide
from stainshift.stains.sample import MAX_PIXELS, StainSample

if TYPE_CHECKING:
    from shapely import Geometry

_READ_WHOLE_PIXELS = 2560**2
_FIELDS, _FIELD_SIDE = 128, 96
_MAX_IMAGES, _LARGEST_TILE_PIXELS = 256, 512
_LARGEST_TILE_MICRONS, _FOCUS_MICRONS, _FIELD_MICRONS = 300, 64, 36
_MIN_SHARP_SHARE = 0.1
# A light spot is looked for among 7 x 7 pixels that lie at least 9 apart.
_PEN_STEP, _PEN_REACH = 9, 3
_PEN_SHIFTS = (1, 2, 3)  # A running maximum over 2 pixels, then 4, then 7.
_DARKEST_LIGHT_SPOT, _BLUEST_LIGHT_SPOT = 0.19, 0.9


def sample_pixels(name: str, image: Pixels, white: White | None = None) -> StainSample:
    glass = white or find_white(image.rgb, None if image.gaps is None else image.gaps == 0)
    return StainSample(name, _tissue_pixels(image, glass, MAX_PIXELS), glass)


def sample_slide(
    slide: Slide, area: "Geometry | None" = None, white: White | None = None
) -> StainSample:
    """Small fields at full resolution, spread evenly over the tissue, or over that in `area`."""
    level, name = slide.levels[0], str(slide.path)
    if slide.scan.is_fluorescence or max(slide.width, slide.height) > _LARGEST_TILE_PIXELS:
        slide.require_brightfield("A stain fit")  # One dark tile must not fail its whole set.
    if area is None and slide.width * slide.height <= _READ_WHOLE_PIXELS:
        return _sample_whole(slide, white)
    glass = white or slide.tissue.white

    def read(box: Box) -> tuple[RGB, bool]:
        box = box.overlap(level.extent)
        field = _leaving_out(level.read(box), _pen_and_folds(slide, box))
        is_blurred = bool(slide.mpp and out_of_focus(field.rgb[None], slide.mpp)[0])
        return _tissue_pixels(field, glass, MAX_PIXELS // _FIELDS * 2), is_blurred

    fields = list(map_ahead(read, _fields(slide, area)))
    every = np.concatenate([np.empty((0, 3), np.uint8), *(pixels for pixels, _ in fields)])
    sharp = np.concatenate(
        [every[:0], *(pixels for pixels, is_blurred in fields if not is_blurred)]
    )
    name = name if area is None else f"The chosen area of {name}"
    return StainSample(name, _sharp_if_enough(sharp, every), glass)


def _sample_whole(slide: Slide, white: White | None) -> StainSample:
    """A tile is too small to show a fold, or a part that is out of focus."""
    level, name = slide.levels[0], str(slide.path)
    image = level.read(level.extent)
    if not slide.mpp or max(slide.width, slide.height) * slide.mpp < _LARGEST_TILE_MICRONS:
        return sample_pixels(name, image, white)
    image = _leaving_out(image, _pen_and_folds(slide, level.extent))
    sample = sample_pixels(name, image, white)
    side = max(1, min(round(_FOCUS_MICRONS / slide.mpp), slide.width, slide.height))
    blocks = list(level.extent.split(side, side))
    # Those at the right and bottom are judged by the whole block that ends there.
    squares = [
        image.rgb[box.bottom - side : box.bottom, box.right - side : box.right] for box in blocks
    ]
    if not (is_blurred := out_of_focus(np.array(squares), slide.mpp)).any():
        return sample
    blurred = np.zeros(image.rgb.shape[:2], bool)
    for box in compress(blocks, is_blurred):
        blurred[box.grown(side // 2).overlap(level.extent).within(level.extent)] = True
    sharp = _tissue_pixels(_leaving_out(image, blurred), sample.glass, MAX_PIXELS)
    return StainSample(name, _sharp_if_enough(sharp, sample.pixels), sample.glass)


def _sharp_if_enough(sharp: RGB, every: RGB) -> RGB:
    """A scan that is soft all over still has stains, and can be restained."""
    return sharp if len(sharp) >= _MIN_SHARP_SHARE * len(every) else every


def _pen_and_folds(slide: Slide, box: Box) -> NDArray[np.bool_] | None:
    """For each pixel of a level-0 box, or None if it has neither."""
    tissue = slide.tissue
    rows, columns = (
        (np.arange(start, stop) / tissue.downsample).astype(np.intp).clip(0, size - 1)
        for start, stop, size in zip(
            box[1::-1], (box.bottom, box.right), tissue.ink.shape, strict=True
        )
    )
    window = slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
    if not (tissue.ink[window].any() or tissue.folds[window].any()):
        return None
    return (~tissue.mask[window]).take(rows - rows[0], 0).take(columns - columns[0], 1)


def _leaving_out(image: Pixels, unwanted: NDArray[np.bool_] | None) -> Pixels:
    if unwanted is None:
        return image
    return Pixels(
        image.rgb, (unwanted | (False if image.gaps is None else image.gaps > 0)).view(np.uint8)
    )


def sample_items(name: str, items: Sequence[Item], white: White | None = None) -> StainSample:
    """One sample of many tiles or slides, taken from evenly spaced ones if there are very many."""
    if len(items) == 1:
        return sample_slide(items[0].open(), white=white)

    def sample(item: Item) -> StainSample | SlideError:
        try:
            return sample_slide(item.open(), white=white)
        except SlideError as error:
            return error

    # One broken file must not take the others' fit with it. Whoever reads it next reports it.
    results = list(map_ahead(sample, evenly(items, _MAX_IMAGES)))
    if not (samples := [each for each in results if isinstance(each, StainSample)]):
        raise SlideError(str(results[0]))
    return StainSample.pooled(name, samples)


def _fields(slide: Slide, area: "Geometry | None") -> list[Box]:
    tissue = slide.tissue
    indices = np.flatnonzero(tissue.mask).astype(np.int32)
    if area is not None:
        import shapely

        shapely.prepare(area)
        indices = indices[shapely.intersects_xy(area, *_centres(slide, indices))]
    centres = _centres(slide, np.array(evenly(indices, _FIELDS), np.int32))
    side = max(4, min(_FIELD_SIDE, round(tissue.downsample) * 2))
    if area is None:
        side = min(2 * _FIELD_SIDE, max(_FIELD_SIDE, round(_FIELD_MICRONS / (slide.mpp or 1))))
    return [Box(int(x) - side // 2, int(y) - side // 2, side, side) for x, y in centres.T]


def _centres(slide: Slide, indices: NDArray[np.int32]) -> NDArray[np.float32]:
    rows, columns = np.divmod(indices, slide.tissue.mask.shape[1])
    return (np.array([columns, rows], np.float32) + 0.5) * slide.tissue.downsample


def _tissue_pixels(image: Pixels, glass: White | None, limit: int) -> RGB:
    count = image.rgb.shape[0] * image.rgb.shape[1]
    # An odd step never falls in with JPEG's blocks.
    step = 1 if count <= min(limit, 128**2) else max(3, math.ceil(math.sqrt(count / limit)) | 1)
    grid = image[slice(step // 2, None, step), slice(step // 2, None, step)]
    # Each channel in one piece is quicker to copy, and to work on.
    channels, white = np.ascontiguousarray(grid.rgb.transpose(2, 0, 1)), glass or PURE_WHITE
    rgb = channels.transpose(1, 2, 0)
    is_tissue = (classify_colours(rgb, white) == STAIN) & ~_under_pen(rgb, white, step)
    if grid.gaps is not None:
        is_tissue &= grid.gaps == 0
    return channels.reshape(3, -1).compress(is_tissue.ravel(), axis=1).T


def _under_pen(rgb: RGB, white: White, step: int) -> NDArray[np.bool_]:
    """Tissue under a pen stroke can have a stain's colour, but no light spot: the brightest colour
    near it is the pen's own. `rgb` holds every `step`-th pixel."""
    thinning = -(-_PEN_STEP // step)
    spots = rgb[::thinning, ::thinning]
    brightest = np.zeros(np.add(spots.shape, (2 * _PEN_REACH, 2 * _PEN_REACH, 0)), np.uint8)
    brightest[_PEN_REACH:-_PEN_REACH, _PEN_REACH:-_PEN_REACH] = spots
    for _ in range(2):
        for shift in _PEN_SHIFTS:
            brightest = np.maximum(brightest[:-shift], brightest[shift:])
        brightest = brightest.swapaxes(0, 1)
    red, green, blue = (brightest[..., at] / np.float32(white[at]) for at in range(3))
    is_pen = (classify_colours(brightest, white) == INK) | (red < _BLUEST_LIGHT_SPOT * green)
    is_pen |= np.minimum(green, blue) < _DARKEST_LIGHT_SPOT
    if not is_pen.any():
        return np.zeros(rgb.shape[:2], bool)
    from scipy import ndimage

    is_pen = ndimage.maximum_filter(is_pen, 2 * _PEN_REACH + 5)
    return is_pen.repeat(thinning, 0).repeat(thinning, 1)[: rgb.shape[0], : rgb.shape[1]]
