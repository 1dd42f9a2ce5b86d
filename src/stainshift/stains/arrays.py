"""A caller's array as 8-bit RGB, or a refusal that says what it is."""

import numpy as np
from numpy.typing import ArrayLike

from stainshift.core.errors import StainError
from stainshift.slides.pixels import RGB, from_samples


def as_rgb(image: ArrayLike) -> RGB:
    """Takes (..., 3) or (..., 4) of uint8, uint16, or floats from 0 to 1. Never writes to it."""
    array = np.asarray(image)
    if array.ndim < 3 or array.shape[-1] not in (3, 4):
        raise StainError(
            f"An image must be RGB or RGBA with its colours last, as (height, width, 3). "
            f"Shape {array.shape} is grey, or has its channels elsewhere."
        )
    if array.dtype.kind == "f":
        if array.size and not (array.min() >= -1e-3 and array.max() <= 1.001):
            raise StainError(
                f"A float image must lie between 0 and 1, not {array.min():g} and {array.max():g}."
            )
        array = np.rint(array.clip(0, 1) * np.float32(255)).astype(np.uint8)
    elif array.dtype == np.uint16 and 0 < array.max(initial=0) < 4096:
        raise StainError("This uint16 image uses 12 bits or fewer. Scale it to uint8 first.")
    elif array.dtype == np.uint16:
        array = (array >> 8).astype(np.uint8)
    elif array.dtype != np.uint8:
        raise StainError(f"An image must be uint8, uint16 or float, not {array.dtype}.")
    return from_samples(array).rgb
