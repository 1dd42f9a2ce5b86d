"""A heatmap as one picture: all classes, beside the probability of one."""

from pathlib import Path

import numpy as np
from matplotlib.colors import LinearSegmentedColormap, ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from stainshift.classify.calls import NO_CALL, calls
from stainshift.classify.heatmaps import DAMAGED, PENDING, Heatmap
from stainshift.classify.palette import PROBABILITY_COLOURS, class_colours
from stainshift.core.figures import add_scale_bar, plain
from stainshift.slides.pixels import RGB

_MOST_LEGEND_ROWS = 20


def write_overview(heatmap: Heatmap, path: Path, thumbnail: RGB | None) -> None:
    grid, areas = heatmap.grid, heatmap.class_areas()
    shown_class = heatmap.shown_class or heatmap.classes[-1]
    height = float(np.clip(5.5 * grid.height / grid.width, 2.5, 8))
    figure = Figure(figsize=(14, height + 1), dpi=120, layout="compressed")
    left, right = figure.subplots(1, 2)
    x0, y0, x1, y1 = grid.cell_extent
    overlay = {"extent": (x0, x1, y1, y0), "alpha": 0.6, "interpolation": "nearest"}
    for axes in (left, right):
        if thumbnail is not None:
            axes.imshow(thumbnail, extent=(0, grid.width, grid.height, 0))
        axes.set(xlim=(0, grid.width), ylim=(grid.height, 0), xticks=[], yticks=[])
        add_scale_bar(axes, grid.mpp)

    colours = dict(zip(areas, class_colours(list(areas)), strict=True))
    called = np.ma.masked_equal(calls(heatmap.probabilities), NO_CALL)
    by_class = ListedColormap(list(colours.values()))
    left.imshow(called, cmap=by_class, vmin=-0.5, vmax=len(areas) - 0.5, **overlay)
    left.set_title("Most likely class")
    largest = sorted(areas, key=lambda name: -areas[name])[:_MOST_LEGEND_ROWS]
    left.legend(
        [Patch(color=colours[name]) for name in largest],
        [plain(f"{name}: {areas[name]:.3f} mm²") for name in largest],
        loc="upper right",
        bbox_to_anchor=(0, 1),
        frameon=False,
    )

    by_value = LinearSegmentedColormap.from_list("probability", PROBABILITY_COLOURS)
    image = right.imshow(heatmap.probability(shown_class), cmap=by_value, vmin=0, vmax=1, **overlay)
    right.set_title(plain(f"Probability of {shown_class}"))
    figure.colorbar(image, ax=right, format=PercentFormatter(1))
    figure.suptitle(plain(_title(heatmap)))
    figure.savefig(path, format="png", bbox_inches="tight", pil_kwargs={"compress_level": 1})


def _title(heatmap: Heatmap) -> str:
    facts = heatmap.provenance
    title = f"{facts['slide']}, model {facts['model']['name']}. {facts['model']['notice']}"
    for status, problem in ((PENDING, "were left when the run stopped"), (DAMAGED, "are damaged")):
        if count := heatmap.count(status):
            title += f"\n{count} patches {problem}, and have no prediction."
    return title
