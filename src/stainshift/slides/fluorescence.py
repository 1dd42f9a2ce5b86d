"""Telling fluorescence from brightfield, by a file's metadata or by its pixels."""

import re
from collections.abc import Iterable

import numpy as np

from stainshift.slides.pixels import Pixels

_WORDS = re.compile(
    r"fluor|dapi|hoechst|(?<![a-z])(fitc|tritc|cy ?[2-7]|af ?\d{3}|alexa|opal|atto ?\d|texas ?red"
    r"|txred|e?[gryc]fp|mcherry|rhodamine|draq|sytox|phalloidin)",
    re.IGNORECASE,
)


def names_fluorescence(names: Iterable[object]) -> bool:
    """Whether any of these channel names or methods is of a dye, or of fluorescence itself."""
    return any(_WORDS.search(str(name)) for name in names if name)


def looks_fluorescent(overview: Pixels) -> bool:
    """Light that passed through a section is nowhere black for long, and H&E absorbs green most.

    Scanners pad with black too, so darkness alone decides nothing: what is lit must differ from
    a section as well.
    """
    step = -(-max(overview.rgb.shape[:2]) // 256)
    pixels = overview.reduced(step)
    rgb = pixels.rgb.astype(np.int16)
    scanned = np.ones(rgb.shape[:2], bool) if pixels.gaps is None else pixels.gaps == 0
    brightness = rgb.max(axis=-1)
    if not (visible := scanned & (brightness > 16)).any():
        return False
    peak = np.percentile(brightness[visible], 99.5)
    dark = scanned & (brightness < min(0.25 * peak, 50))
    lit = scanned & ~dark
    red, green, blue = rgb[lit].T
    if np.percentile(rgb[lit].min(axis=-1), 95) < 0.15 * peak:
        return True  # Nothing lets all colours through.
    if dark.sum() < 0.15 * scanned.sum():
        return False
    is_unlike_stain = (green > 1.15 * np.maximum(red, blue)) | (np.maximum(red, green) < blue / 4)
    if is_unlike_stain.mean() > 0.3:
        return True
    # Padding ends in one sharp edge, whereas a signal fades into its background everywhere.
    is_glass = np.minimum(np.minimum(red, green), blue) > 0.8 * peak
    is_stain = green < 0.95 * np.minimum(red, blue)
    return bool(is_glass.mean() < 0.25 and (is_stain & (green > 0.1 * peak)).mean() < 0.5)
