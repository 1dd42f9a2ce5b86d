"""A heatmap as one picture: all classes, the probability of one, and the tissue's quality
or a chosen layer.

Pillow draws it. matplotlib would take longer than scoring a small slide, and is not for threads.
"""

from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from stainshift.heatmaps.heatmap import PENDING, QUALITY_NAMES, Heatmap
from stainshift.heatmaps.overlays import MAX_KEY_ROWS, OPACITY, Overlay
from stainshift.reports.figures import scale_bar
from stainshift.slides.pixels import RGB

_PANE, _KEY_WIDTH, _BAR_WIDTH, _LINE, _GAP = 600, 290, 70, 22, 14


def write_overview(heatmap: Heatmap, path: Path, thumbnail: RGB | None) -> None:
    grid, areas, title = heatmap.grid, heatmap.class_areas(), _title(heatmap)
    zoom = _PANE / max(grid.width, grid.height)
    size = max(8, round(grid.width * zoom)), max(8, round(grid.height * zoom))
    tissue = Image.new("RGB", size, "white") if thumbnail is None else Image.fromarray(thumbnail)
    tissue = tissue.resize(size, Image.Resampling.BOX)
    top, height = (
        _GAP + _LINE * (len(title) + 1),
        _LINE * max(8, min(len(heatmap.classes), MAX_KEY_ROWS)),
    )
    step = max(size[0], _PANE // 2) + _GAP
    whole = 2 * _KEY_WIDTH + 3 * step + _BAR_WIDTH, top + max(height, size[1]) + _GAP
    pen = ImageDraw.Draw(page := Image.new("RGB", whole, "white"))
    pen.font = _font()
    for row, line in enumerate(title):
        pen.text((_GAP, _GAP // 2 + row * _LINE), line, "black")
    classes = Overlay.of(heatmap, None)
    one = Overlay.of(heatmap, heatmap.shown_class or heatmap.classes[-1])
    third = _KEY_WIDTH + 2 * step + _BAR_WIDTH
    last, last_areas = _last_pane(heatmap)
    panes = {_KEY_WIDTH: classes, _KEY_WIDTH + step: one, third: last}
    for left, overlay in panes.items():
        pen.text((left, top - _LINE), overlay.title, "black")
        page.paste(_overlaid(tissue, overlay), (left, top))
        _draw_scale(pen, left + size[0], top + size[1], *scale_bar(size[0], grid.mpp / zoom))
    _draw_key(pen, _GAP, top, classes, {name: areas.get(name) for name in classes.names or []})
    _draw_key(pen, third + step, top, last, last_areas)
    left, shares = _KEY_WIDTH + 2 * step, np.linspace(1, 0, 7 * _LINE)[:, None].repeat(_GAP, 1)
    bar = Image.fromarray(one.coloured(np.where(shares >= one.threshold, shares, np.nan)))
    page.paste(bar, (left, top), bar)
    pen.rectangle((left, top, left + _GAP, top + len(shares)), outline="grey")
    for share in (0, 0.5, 1):
        corner = left + _GAP + 3, top + (1 - share) * len(shares)
        pen.text(corner, f"{100 * share:.0f} %", "black", anchor="lm")
    page.save(path, "png", compress_level=1)


def _last_pane(heatmap: Heatmap) -> tuple[Overlay, dict[str, float]]:
    if layer := heatmap.shown_layer:
        return Overlay.of_layer(heatmap, layer), heatmap.layer_areas(layer)
    areas = {QUALITY_NAMES[kind]: area for kind, area in heatmap.quality_areas().items()}
    return Overlay.of_quality(heatmap), areas


def _font() -> ImageFont.FreeTypeFont:
    """matplotlib's, which has µ and most alphabets."""
    spec = find_spec("matplotlib")
    assert spec and spec.origin
    return ImageFont.truetype(Path(spec.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", 15)


def _overlaid(tissue: Image.Image, overlay: Overlay) -> Image.Image:
    colours = overlay.coloured(overlay.at_pixels(tissue.height, tissue.width))
    cover = Image.fromarray((colours[..., 3] * OPACITY).astype(np.uint8))
    return Image.composite(Image.fromarray(colours[..., :3]), tissue, cover)


def _draw_key(
    pen: ImageDraw.ImageDraw,
    left: int,
    top: int,
    overlay: Overlay,
    areas: Mapping[str, float | None],
) -> None:
    """A row for each name in `areas`, with its area if one can be given."""
    for row, (name, area) in enumerate(list(areas.items())[:MAX_KEY_ROWS]):
        y, label = top + row * _LINE, name[:18] if area is None else f"{name[:18]}: {area:.3f} mm²"
        pen.rectangle((left, y + 2, left + _GAP, y + 16), overlay.key.get(name), "grey")
        pen.text((left + _GAP + 6, y), label, "black")


def _draw_scale(
    pen: ImageDraw.ImageDraw, right: int, bottom: int, length: float, label: str
) -> None:
    middle = right - max(length, 60) / 2 - 8
    pen.rectangle((2 * middle - right + 4, bottom - 32, right - 4, bottom - 4), "white")
    pen.rectangle((middle - length / 2, bottom - 10, middle + length / 2, bottom - 8), "black")
    pen.text((middle, bottom - 30), label, "black", anchor="ma")


def _title(heatmap: Heatmap) -> list[str]:
    facts = heatmap.provenance
    lines = [f"{facts['slide']}, model {facts['model']['name']}.", facts["model"]["notice"]]
    if normalised := facts.get("normalise"):
        lines.append(f"Scored after stain normalisation ({normalised['method']}).")
    if count := heatmap.count(PENDING):
        lines.append(f"{count} patches were left when the run stopped, and have no prediction.")
    return lines + heatmap.remarks()
