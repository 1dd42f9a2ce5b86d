"""The results of `adaptation.py` as Markdown. Accuracy is balanced, and in %."""

import numpy as np
import pandas as pd
from adaptation_data import NO_SHIFTS

AUTO = ["with source", "weights alone", "no context", "frozen encoder"]


def show(title, table):
    names = list(map(str, table.columns))
    print(f"\n### {title}\n\n| | {' | '.join(names)} |\n|---{'|---' * len(names)}|")
    for name, row in table.iterrows():
        cells = (f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {name} | {' | '.join(cells)} |")


def with_figures(results):
    def recall_margin(run):
        return min(run.after[c] - min(run.before[c], run.home.get(c, 1)) for c in run.after)

    def accuracy(recalls):
        return 100 * np.mean(list(recalls.values()))

    results = results.assign(
        original=results.before.map(accuracy),
        accuracy=results.after.map(accuracy),
        recall_margin=100 * results.apply(recall_margin, axis=1),
        share=(100 * results.share).map("{:.0f} %".format),
    )
    ceiling = results[results.method == "target's labels"].set_index(["shift", "seed"]).accuracy
    results = results.join(ceiling.rename("ceiling"), on=["shift", "seed"])
    gain, gap = (results[name] - results.original for name in ("accuracy", "ceiling"))
    return results.assign(gain=gain, gap=gap)


def gap_closed(runs):
    """Of the mean gap. A single run's gap can be nil or negative."""
    if (runs := runs.dropna(subset="gap")).empty:
        return "not run"
    return f"{100 * runs.gain.sum() / runs.gap.sum():.0f} %" if runs.gap.sum() > 0 else "no gap"


def by_share(runs, figure):
    table = runs.groupby(["shift", "share"], sort=False).apply(figure).unstack()
    return table[runs.share.unique()].fillna("not run")


def auto_tables(method, runs):
    table = runs.groupby("shift")[["original", "ceiling"]].mean()
    table = table.join(by_share(runs, lambda each: each.accuracy.mean()))
    show(f"{method}: mean accuracy, by the target's share of tumour", table)
    if len(shifted := runs[~runs["shift"].isin(NO_SHIFTS)]):
        table = by_share(shifted, gap_closed)
        table.loc["all"] = shifted.groupby("share").apply(gap_closed)
        show(f"{method}: gap closed", table)
    show(f"{method}: worst seed against the original", by_share(runs, lambda r: r.gain.min()))
    worst = by_share(runs, lambda each: each.recall_margin.min())
    show(f"{method}: worst recall against the lower of the original's at home and away", worst)
    print(
        f"\nOf {len(runs)} runs, {(runs.gain < -1).sum()} lost over 1 point of accuracy, and "
        f"{(runs.recall_margin < -10).sum()} over 10 points of a class's recall."
    )


def baseline_table(results):
    keys = ["shift", "seed", "share", "by_slide"]
    errors = 100 - results.pivot(index=keys, columns="method", values="accuracy")
    errors = errors[["with source", "siamese"]].dropna()
    table = pd.concat([errors.groupby("shift").mean(), errors.mean().to_frame("all").T])
    table["ratio"] = (table["with source"] / table.siamese).map("{:.2f}x".format)
    show("Error against adversarial + Siamese, mean over shares", table)


def hint_table(runs):
    """Only runs that changed the model: the others show no hints."""
    hints = pd.DataFrame(list(runs.hints), runs.index)
    hints = hints[hints["changed calls"] > 0]
    gain, is_auto = runs.gain[hints.index], runs.method[hints.index].isin(AUTO)
    table = {
        f"Spearman, {len(gain)} runs": hints.corrwith(gain, method="spearman").round(2).map(str),
        "auto only": hints[is_auto].corrwith(gain[is_auto], method="spearman").round(2).map(str),
        f"Improved, of the {(gain < -1).sum()} that lost over 1 point": (
            (hints[gain < -1] > 0).sum().map(str)
        ),
    }
    show("Hints against the real change in accuracy", pd.DataFrame(table))


def print_tables(results):
    if results.empty:
        return
    results = with_figures(results)
    if (is_tuning := results.method.str.startswith("siamese,")).any():
        show("Tuning", results[is_tuning].groupby("method")[["accuracy"]].mean())
    for method, runs in results[results.method.isin(AUTO) & ~results.by_slide].groupby("method"):
        auto_tables(method, runs)
    if {"with source", "siamese"} <= set(results.method):
        baseline_table(results)
    if "hints" in results:
        hint_table(results.dropna(subset="hints"))
