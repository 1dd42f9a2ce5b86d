"""A heatmap as one picture: all classes, beside the probability of one."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from stainshift.classify.heatmaps import DAMAGED, PENDING, Heatmap
from stainshift.classify.overlays import Overlay
from stainshift.core.figures import add_scale_bar, plain
from stainshift.slides.pixels import RGB


def write_overview(heatmap: Heatmap, path: Path, thumbnail: RGB | None) -> None:
    grid, areas = heatmap.grid, heatmap.class_areas()
    shown_class = heatmap.shown_class or heatmap.classes[-1]
    height = float(np.clip(5.5 * grid.height / grid.width, 2.5, 8))
    figure = Figure(figsize=(14, height + 1), dpi=120, layout="compressed")
    labels = [f"{name}: {area:.3f} mm²" for name, area in areas.items()]
    overlays = replace(Overlay.of(heatmap, None), names=labels), Overlay.of(heatmap, shown_class)
    for axes, overlay in zip(figure.subplots(1, 2), overlays, strict=True):
        if thumbnail is not None:
            axes.imshow(thumbnail, extent=(0, grid.width, grid.height, 0))
        overlay.draw(axes)
        overlay.draw_key(figure, axes, "left")
        axes.set(xlim=(0, grid.width), ylim=(grid.height, 0), xticks=[], yticks=[])
        axes.set_title(plain(overlay.title))
        add_scale_bar(axes, grid.mpp)
    figure.suptitle(plain(_title(heatmap)))
    figure.savefig(path, format="png", bbox_inches="tight", pil_kwargs={"compress_level": 1})


def _title(heatmap: Heatmap) -> str:
    facts = heatmap.provenance
    title = f"{facts['slide']}, model {facts['model']['name']}. {facts['model']['notice']}"
    if normalised := facts.get("normalise"):
        title += f"\nScored after stain normalisation ({normalised['method']})."
    for status, problem in ((PENDING, "were left when the run stopped"), (DAMAGED, "are damaged")):
        if count := heatmap.count(status):
            title += f"\n{count} patches {problem}, and have no prediction."
    return title
