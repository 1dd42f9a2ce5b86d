"""Heatmap colours, shared by the viewer and the exported picture."""

import colorsys
import re
from collections.abc import Sequence

from stainshift.slides.quality import Status

# Blue to red, through colours that H&E does not have.
PROBABILITY_COLOURS = ("#1f3fbf", "#22b5e0", "#f4ec58", "#f78c1e", "#d7101c")
QUALITY_COLOURS = {
    Status.SCORED: "#8fd6a0",
    Status.PEN: "#00d5ff",
    Status.FOLD: "#ffd400",
    Status.BLUR: "#1f3fff",
    Status.DAMAGED: "#303030",
    Status.EXCLUDED: "#b5b5b5",
}

_ALARM = "#d7101c"
_CLASS_COLOURS = (
    *("#f2c80f", "#1f77e0", "#7a4b1e", "#b5b5b5", "#101c7a", "#1fb141", "#17d4d4", "#f78c1e"),
    *("#0b6655", "#b6e61e", "#222222"),
)
_MALIGNANT = re.compile(r"tumou?r|carcinoma|metasta|malignant|high.?grade|^tum$|^mets$", re.I)
_NEGATED = re.compile(
    r"(?<![a-z])(no|non|not|peri)[\W_]*(tum|carc|met|mal|high)|stroma|free|neg", re.I
)


def first_malignant(classes: Sequence[str]) -> str | None:
    """The class that a pathologist would look at first, going by its name."""
    return next((n for n in classes if _MALIGNANT.search(n) and not _NEGATED.search(n)), None)


def class_colours(classes: Sequence[str]) -> list[str]:
    """Red is kept for the malignant class, so that it never alarms falsely."""
    malignant = first_malignant(classes)
    return [_ALARM if name == malignant else _colour(index) for index, name in enumerate(classes)]


def _colour(index: int) -> str:
    if index < len(_CLASS_COLOURS):
        return _CLASS_COLOURS[index]
    rgb = colorsys.hsv_to_rgb(0.1 + index * 0.618 % 0.65, 0.8, 0.5 + index % 3 / 4)
    return "#" + bytes(round(255 * value) for value in rgb).hex()
