"""A user's own mask of the usable tissue."""

from os import PathLike
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from stainshift.core.errors import DataError, one_line
from stainshift.slides.grid import PatchGrid
from stainshift.slides.levels import KEPT_SIDE
from stainshift.slides.slide import Slide

if TYPE_CHECKING:
    from shapely import Geometry

UserMask: TypeAlias = "NDArray[np.bool_] | str | PathLike[str] | Geometry"

_PIXELS_PER_STRIDE = 16
_ASPECT_SLACK = 0.02


def rasterised(
    mask: UserMask, slide: Slide, grid: PatchGrid
) -> tuple[NDArray[np.bool_], tuple[float, float]]:
    """Where it is set, and its level-0 pixels per pixel down and across."""
    name = "The mask"
    if isinstance(mask, str | PathLike):
        name, pixels = str(mask), _read(mask)
    elif isinstance(mask, np.ndarray):
        pixels = mask != 0
    else:
        pixels = _drawn(mask, grid)
    if pixels.ndim != 2 or not pixels.size:
        raise DataError(f"{name} must have rows and columns only, not the shape {pixels.shape}.")
    height, width = pixels.shape
    down, across = slide.height / height, slide.width / width
    if abs(down / across - 1) > _ASPECT_SLACK + 1 / min(height, width):
        raise DataError(
            f"{name} is {width} x {height} pixels, which is not the shape of {slide.path} "
            f"({slide.width} x {slide.height}). A mask covers the whole slide, at any scale."
        )
    return pixels, (down, across)


def _read(path: str | PathLike[str]) -> NDArray[np.bool_]:
    try:
        with Image.open(path) as image:
            if image.format == "JPEG":  # Its black is not quite zero.
                return np.asarray(image.convert("L")) > 127
            if len(image.getbands()) == 1 and image.mode != "P":
                return np.asarray(image) != 0
            rgba = np.asarray(image.convert("RGBA"))
    except (OSError, ValueError, Image.DecompressionBombError) as cause:
        raise DataError(f"{path} cannot be read as a mask: {one_line(cause)}.") from cause
    is_painted, is_coloured = rgba[..., 3] != 0, rgba[..., :3].any(axis=-1)
    # Black paint on a clear layer is a mask too.
    is_set = is_painted & is_coloured
    return is_set if is_set.any() or is_painted.all() else is_painted


def _drawn(area: "Geometry", grid: PatchGrid) -> NDArray[np.bool_]:
    import shapely

    step = max(1, grid.stride / _PIXELS_PER_STRIDE, max(grid.width, grid.height) / KEPT_SIDE)
    ys, xs = (
        (np.arange(count := max(1, round(side / step))) + 0.5) * side / count
        for side in (grid.height, grid.width)
    )
    shapely.prepare(area)
    return np.asarray(shapely.intersects_xy(area, xs, ys[:, None]))
