"""What exported figures have in common."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from stainshift.core.errors import OutputError
from stainshift.core.identity import FIGURE_MARK
from stainshift.core.output import atomic_output

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from numpy.typing import ArrayLike

FIGURE_SUFFIXES = (".png", ".pdf", ".svg", ".jpg", ".tiff")
# So that a run on its folder does not take a figure for a tile.
_MARKS = {
    ".png": {"metadata": {"Software": FIGURE_MARK}},
    ".jpg": {"pil_kwargs": {"comment": FIGURE_MARK}},
    ".tiff": {"pil_kwargs": {"software": FIGURE_MARK}},
}


def write_figure(figure: "Figure", path: Path, overwrite: bool = False) -> None:
    if path.suffix.lower() not in FIGURE_SUFFIXES:
        raise OutputError(f"{path}: a figure's name ends in {', '.join(FIGURE_SUFFIXES)}.")
    with atomic_output(path, overwrite) as draft:
        figure.savefig(draft, bbox_inches="tight", **_MARKS.get(path.suffix.lower(), {}))


def plain(text: str) -> str:
    """Keeps matplotlib from reading a user's text as a formula."""
    return text.replace("$", r"\$")


def scale_bar(width: float, microns_per_unit: float | None) -> tuple[float, str]:
    """A round length, about a fifth of the width, and its label. Without a resolution, in px."""
    unit = microns_per_unit or 1.0
    decade = 10.0 ** math.floor(math.log10(width * unit / 4))
    length = decade * max(step for step in (1, 2, 5) if step * decade <= width * unit / 3.99)
    label = f"{length / 1000:g} mm" if length >= 1000 else f"{length:g} µm"
    return length / unit, label if microns_per_unit else f"{length:g} px"


def add_scale_bar(axes: "Axes", microns_per_unit: float | None) -> None:
    from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

    left, right = axes.get_xlim()
    width = abs(right - left)
    bar = AnchoredSizeBar(
        axes.transData,
        *scale_bar(width, microns_per_unit),
        "lower right",
        pad=0.3,
        borderpad=0.5,
        size_vertical=width / 200,
    )
    axes.add_artist(bar)


def picture_grid(rows: Mapping[str, Sequence[tuple[str, "ArrayLike"]]]) -> "Figure":
    """A figure with a labelled row of titled pictures for each entry."""
    from matplotlib.figure import Figure

    columns = max(map(len, rows.values()))
    figure = Figure(figsize=(1.7 * columns + 0.4, 1.9 * len(rows)), dpi=110)
    figure.subplots_adjust(
        0.4 / figure.get_figwidth(), 0.01, 0.995, 1 - 0.13 / len(rows), 0.04, 0.18
    )
    for row, (label, pictures) in enumerate(rows.items()):
        for column, (title, rgb) in enumerate(pictures):
            axes = figure.add_subplot(len(rows), columns, row * columns + column + 1)
            axes.imshow(rgb)
            axes.set(xticks=[], yticks=[], ylabel=None if column else plain(label))
            axes.set_title(plain(title), fontsize=9, pad=3)
    return figure


def picture_strips(rows: Mapping[str, "ArrayLike"], row_inches: float = 0.92) -> "Figure":
    """A narrow figure with one wide picture under each title."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4, row_inches * len(rows)), dpi=110)
    figure.subplots_adjust(
        0.01, 0.01, 0.99, 1 - 0.23 / figure.get_figheight(), hspace=0.37 / row_inches
    )
    for axes, (title, rgb) in zip(
        figure.subplots(len(rows), squeeze=False)[:, 0], rows.items(), strict=True
    ):
        axes.imshow(rgb)
        axes.set_axis_off()
        axes.set_title(plain(title), fontsize=11, pad=2, loc="left")
    return figure
