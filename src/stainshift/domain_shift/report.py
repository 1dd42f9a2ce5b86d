"""The report on a cohort's slides and labs."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from numpy.typing import NDArray
from skimage.color import lab2rgb

from stainshift.core.output import side_file, write_table
from stainshift.domain_shift.spec import RESTAININGS
from stainshift.domain_shift.triage import Triage
from stainshift.domain_shift.verdict import rating, verdict
from stainshift.methods import AUGMENTATIONS
from stainshift.reports.pages import embedded, write_report

if TYPE_CHECKING:
    from stainshift.domain_shift.encoders import EncoderComparison
    from stainshift.domain_shift.labs import Labs, Variant


_NUMBERED_SLIDES = 30


def table_beside(page: Path) -> Path:
    return side_file(page.with_name(f"{page.stem}-slides.csv"), page, "slide,path,images,")


def write_shift_report(
    triage: Triage,
    labs: "Labs | None",
    encoders: "EncoderComparison | None",
    path: Path,
    overwrite: bool,
) -> None:
    values = _of_labs(labs) if labs else {"variants": []}
    values |= _of_encoders(encoders) if encoders else {"encoders": None}
    table = table_beside(path)
    write_report("shift.html", path, overwrite, triage=triage, map=embedded(_map(triage)), **values)
    write_table(table, [slide.row for slide in triage.slides], overwrite)


def _map(triage: Triage) -> Figure:
    figure = Figure(figsize=(7, 4.6), dpi=100, layout="constrained")
    axes = figure.add_subplot(xlabel="Paler ← a* → more magenta", ylabel="Bluer ← b* → more orange")
    ranked = {
        n: s.traits.colour for n, s in enumerate(triage.slides, 1) if s.traits and s.traits.colour
    }
    if not (ranked and triage.baseline):
        return figure
    colours = np.array(list(ranked.values()))
    known = "Training slides" if triage.model else "The typical slide"
    axes.scatter(*colours.T[1:], c=lab2rgb(colours), s=90, edgecolors="#444", label="This cohort")
    axes.scatter(*np.array(triage.baseline.colours).T[1:], marker="+", c="black", s=90, label=known)
    for rank, (_, a, b) in list(ranked.items())[:_NUMBERED_SLIDES]:
        axes.annotate(str(rank), (a, b), (6, 4), textcoords="offset points", fontsize=8)
    axes.legend()
    return figure


def _of_encoders(comparison: "EncoderComparison") -> dict[str, object]:
    from stainshift.domain_shift.robustness import NEIGHBOURS

    words = {"verdict": verdict(comparison), "rating": rating, "restainings": RESTAININGS}
    return {"encoders": comparison, "encoder_neighbours": NEIGHBOURS, **words}


def _of_labs(shift: "Labs") -> dict[str, object]:
    from stainshift.domain_shift.diversity import LAB_FEATURES, NEIGHBOURS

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
            "spread": colour_spread(variant.features[:, LAB_FEATURES], shift.domains),
            "map": embedded(_scatter(variant, palette[shift.domains])),
            "examples": [embedded(np.hstack(list(tiles))) for tiles in variant.examples],
        }
        for name, variant in shift.variants.items()
    ]
    return {"labs": list(labs), "variants": variants, "gan": shift.gan, "neighbours": NEIGHBOURS}


def colour_spread(colours: NDArray[np.float64], domains: NDArray[np.intp]) -> float:
    """How far a tile's mean colour typically lies from its domain's, in CIELAB."""
    return float(
        np.mean([np.sqrt(colours[domains == d].var(axis=0).sum()) for d in np.unique(domains)])
    )


def _scatter(variant: "Variant", colours: NDArray[np.float64]) -> Figure:
    figure = Figure(figsize=(4, 4), dpi=110)
    axes = figure.add_axes((0, 0, 1, 1), xticks=[], yticks=[])
    # In random order, so that no lab lies on top.
    order = np.random.default_rng(0).permutation(len(colours))
    axes.scatter(*variant.mixing.points[order].T, c=colours[order], s=7, linewidths=0)
    return figure
