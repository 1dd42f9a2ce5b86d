"""Drawing a sweep."""

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from stainshift.compare.panes import PANES, SLIDERS
from stainshift.compare.predictions import Sweep
from stainshift.reports.figures import plain


def draw_sweep(figure: Figure, sweep: Sweep, name: str) -> None:
    """Flat lines mean that the model does not depend on the stain."""
    index = sweep.classes.index(name)
    above, below = figure.subplots(2, 1, sharex=True)
    above.axhline(sweep.untouched[:, index].mean(), color="grey", linestyle=":", label="Original")
    for pane, probabilities in sweep.probabilities.items():
        above.plot(sweep.values, probabilities[..., index].mean(axis=1), ".-", label=PANES[pane])
        below.plot(sweep.values, sweep.flipped(pane), ".-")
    titles = (
        f"Mean probability of {name}",
        f"Answers that change, of {len(sweep.untouched)} patches",
    )
    for axes, title in zip((above, below), titles, strict=True):
        axes.set(ylim=(-0.04, 1.04), yticks=[0, 0.5, 1])
        axes.set_title(plain(title), fontsize=8, pad=2)
        axes.tick_params(labelsize=7)
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    below.set_xlabel(SLIDERS[sweep.slider], fontsize=8, labelpad=1)
    figure.legend(loc="outside lower center", ncols=3, fontsize=7, frameon=False)
