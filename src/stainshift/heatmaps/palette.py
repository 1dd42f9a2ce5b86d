"""The colours of classes and of tissue quality, the same in every step and file."""

import colorsys
import itertools
import re
import zlib
from collections.abc import Iterator, Sequence

from stainshift.data.label_rules import name_key
from stainshift.slides.quality import Status

QUALITY_COLOURS = {
    Status.SCORED: "#8fd6a0",
    Status.PEN: "#00d5ff",
    Status.FOLD: "#ffd400",
    Status.BLUR: "#1f3fff",
    Status.DAMAGED: "#303030",
    Status.EXCLUDED: "#b5b5b5",
}

_ALARM, _CALM, _GLASS_GREY = "#e0101c", "#1fb141", "#b5b5b5"
_MALIGNANT = re.compile(r"tumou?r|carcinoma|metasta|malignant|high.?grade|^tum$|^mets$", re.I)
_NEGATED = re.compile(
    r"(?<![a-z])(no|non|not|peri)[\W_]*(tum|carc|met|mal|high)|stroma|free|neg", re.I
)
_NEGATIVE = re.compile(
    r"^(normal|norm|benign|negative|neg|healthy|other)([\W_]*(tissue|class))?$|^not[\W_]"
    r"|^(no|non|not)[\W_]*(tum|carc|met|mal|neo)|(tumou?r|cancer)[\W_]*(free|neg)",
    re.I,
)
_GLASS = re.compile(r"^(empty|back|background|glass)$", re.I)
# No pink or purple: they would vanish on H&E.
_TISSUE_COLOURS = {
    r"complex": "#0b6655",
    r"stroma|^str$": "#1f77e0",
    r"lymphoc|immune|inflam|^lym$|^tils?$": "#17d4d4",
    r"adipos|^fat|^adi$": "#f2c80f",
    r"necro|debris|^deb$": "#6b6b6b",
    r"mucosa|epitheli": "#b6e61e",
    r"musc|^mus$": "#7a4b1e",
    r"low.?grade|dysplas|in.?situ": "#f78c1e",
}
_OTHER_COLOURS = (
    *("#101c7a", "#8a8a00", "#7fc4ff", "#c25a00", "#00997f", "#fff27a", "#4d6680", "#7dffb5"),
    *("#3d5c00", "#c9a26b", "#4d4dff"),
)


def first_malignant(classes: Sequence[str]) -> str | None:
    """The class that a pathologist would look at first, going by its name."""
    return next((n for n in classes if _MALIGNANT.search(n) and not _NEGATED.search(n)), None)


def is_negative(name: str) -> bool:
    """Whether the name says that there is nothing to see, as "normal" and "background" do."""
    return bool(_NEGATIVE.search(name) or _GLASS.search(name))


def class_colour(name: str) -> str:
    """From the name alone. Red is kept for malignant classes, so that it never alarms falsely."""
    return next(_candidates(name))


def class_colours(classes: Sequence[str]) -> list[str]:
    """`class_colour` of each, whatever their order. Of two that would share a colour, the later in
    the alphabet takes a free one."""
    names = sorted(set(classes), key=lambda name: (name_key(name), name))
    owners = {class_colour(name): name for name in reversed(names)}
    for name in names:
        if name not in owners.values():
            owners[next(each for each in _candidates(name) if each not in owners)] = name
    colours = {name: colour for colour, name in owners.items()}
    return [colours[name] for name in classes]


def qupath_classes(classes: Sequence[str]) -> dict[str, dict[str, object]]:
    """Each class's `classification` in QuPath's GeoJSON."""
    return {
        name: {"name": name, "color": list(bytes.fromhex(colour[1:]))}
        for name, colour in zip(classes, class_colours(classes), strict=True)
    }


def _candidates(name: str) -> Iterator[str]:
    key = name_key(name)
    if is_negative(key):
        yield _GLASS_GREY if _GLASS.search(key) else _CALM
    elif first_malignant([key]):
        yield _ALARM
    yield from (colour for words, colour in _TISSUE_COLOURS.items() if re.search(words, key))
    start = zlib.crc32(key.encode(errors="replace")) % len(_OTHER_COLOURS)
    yield from _OTHER_COLOURS[start:] + _OTHER_COLOURS[:start]
    for index in itertools.count():
        rgb = colorsys.hsv_to_rgb(0.1 + index * 0.618034 % 0.6, 0.8, 0.5 + index * 0.37 % 0.5)
        yield "#" + bytes(round(255 * value) for value in rgb).hex()
