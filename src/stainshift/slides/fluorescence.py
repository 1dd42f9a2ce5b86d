"""Telling fluorescence from brightfield, by a file's metadata or by its pixels."""

import re
from collections.abc import Iterable

import numpy as np

from stainshift.slides.pixels import Pixels

_BLACK = 16
_WORDS = re.compile(
    r"fluor|dapi|hoechst|(?<![a-z])(fitc|tritc|cy ?[2-7]|af ?\d{3}|alexa|opal|atto ?\d|texas ?red"
    r"|txred|e?[gryc]fp|mcherry|rhodamine|draq|sytox|phalloidin)",
    re.IGNORECASE,
)


def names_fluorescence(names: Iterable[object]) -> bool:
    """Whether any of these channel names or methods is of a dye, or of fluorescence itself."""
    return any(_WORDS.search(str(name)) for name in names if name)


def looks_fluorescent(overview: Pixels) -> bool:
    """Darkness alone decides nothing, since scanners pad with black and stains can be dense.
    What is lit must also differ from light that has passed through a section."""
    if (overview.rgb[::4, ::4] < 64).mean() < 0.01:
        return False
    pixels = overview.reduced(-(-max(overview.rgb.shape[:2]) // 256))
    rgb = pixels.rgb.astype(np.float32)
    scanned = np.ones(rgb.shape[:2], bool) if pixels.gaps is None else pixels.gaps == 0
    brightness = rgb.max(axis=-1)
    if (visible := scanned & (brightness > _BLACK)).sum() < 16:
        return False
    peak = np.percentile(brightness[visible], 99.5)
    lit = scanned & (brightness > max(_BLACK, min(0.25 * peak, 50)))
    colours, dark_share = rgb[lit], 1 - lit.sum() / scanned.sum()
    dimmest = colours.min(axis=-1)
    lacks_a_colour = np.median(dimmest) < 0.25 * peak
    if not lacks_a_colour and dark_share < 0.1:
        return False
    red, green, blue = colours.T
    is_unlike_stain = (green > 1.15 * np.maximum(red, blue)) | (np.maximum(red, green) < blue / 5)
    if dark_share >= 0.1:  # Among brighter surroundings, cyan is a pen's.
        is_unlike_stain |= red < 0.8 * green
    has_glass = np.mean(dimmest > 0.8 * peak) > 0.2
    if is_unlike_stain.mean() > 0.4 and not has_glass:
        return True
    if np.median(brightness[lit] - dimmest) < 0.08 * peak:
        # Without colour, only shape is left: small lights on black, where padding has one edge.
        edges = (lit[1:] != lit[:-1]).sum() + (lit[:, 1:] != lit[:, :-1]).sum()
        black = scanned & (brightness < 0.1 * peak)
        return bool(dark_share > 0.5 and black.sum() > lit.sum() and edges > 0.5 * lit.sum())
    # A stain dims all three channels together. Each dye lights its own.
    covariance = np.cov(colours.T) + 4 * np.eye(3)
    spread = np.sqrt(covariance.diagonal())
    correlation = covariance / np.outer(spread, spread)
    return bool(lacks_a_colour and spread.max() > 8 and correlation.min() < 0.15)
