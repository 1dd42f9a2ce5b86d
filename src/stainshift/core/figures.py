"""What exported figures have in common."""

import math
from typing import Any


def plain(text: str) -> str:
    """Keeps matplotlib from reading a user's text as a formula."""
    return text.replace("$", r"\$")


def add_scale_bar(axes: Any, microns_per_unit: float | None) -> None:
    """A bar of a round length, about a fifth of the width. Without a resolution, in pixels."""
    from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

    left, right = axes.get_xlim()
    width, unit = abs(right - left), microns_per_unit or 1.0
    decade = 10.0 ** math.floor(math.log10(width * unit / 4))
    length = decade * max(step for step in (1, 2, 5) if step * decade <= width * unit / 3.99)
    label = f"{length / 1000:g} mm" if length >= 1000 else f"{length:g} µm"
    bar = AnchoredSizeBar(
        axes.transData,
        length / unit,
        label if microns_per_unit else f"{length:g} px",
        "lower right",
        pad=0.3,
        borderpad=0.5,
        size_vertical=width / 200,
    )
    axes.add_artist(bar)
