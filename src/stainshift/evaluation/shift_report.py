"""The batch-effect report."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from stainshift.evaluation.diversity import LAB_FEATURES, NEIGHBOURS
from stainshift.evaluation.reports import embedded, write_report
from stainshift.methods import AUGMENTATIONS

if TYPE_CHECKING:
    from stainshift.evaluation.shift import Shift, Variant


def write_shift_report(shift: "Shift", path: Path, overwrite: bool) -> None:
    count = len(shift.names)
    palette = (
        colormaps["tab10"](range(count))
        if count <= 10
        else colormaps["turbo"](np.linspace(0, 1, count))
    )
    labs = zip(shift.names, map(to_hex, palette), np.bincount(shift.domains).tolist(), strict=True)
    variants = [
        {
            "title": AUGMENTATIONS.get(name, name),
            "mixing": variant.mixing,
            "spread": colour_spread(variant.features, shift.domains),
            "map": embedded(_scatter(variant, palette[shift.domains])),
            "examples": [embedded(np.hstack(list(tiles))) for tiles in variant.examples],
        }
        for name, variant in shift.variants.items()
    ]
    write_report(
        "shift.html",
        path,
        overwrite,
        labs=list(labs),
        variants=variants,
        gan=shift.gan,
        neighbours=NEIGHBOURS,
    )


def colour_spread(features: Any, domains: Any) -> float:
    """How far a tile's mean colour typically lies from its domain's, in CIELAB."""
    colours = features[:, LAB_FEATURES]
    return float(
        np.mean([np.sqrt(colours[domains == d].var(axis=0).sum()) for d in np.unique(domains)])
    )


def _scatter(variant: "Variant", colours: Any) -> Figure:
    figure = Figure(figsize=(4, 4), dpi=110)
    axes = figure.add_axes((0, 0, 1, 1), xticks=[], yticks=[])
    # In random order, so that no lab lies on top.
    order = np.random.default_rng(0).permutation(len(colours))
    axes.scatter(*variant.mixing.points[order].T, c=colours[order], s=7, linewidths=0)
    return figure
