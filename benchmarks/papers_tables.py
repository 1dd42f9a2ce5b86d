"""The results of `papers.py` as Markdown, in %."""

import numpy as np
import pandas as pd
from adaptation_data import HOSPITALS
from adaptation_tables import show

from stainshift.evaluation.by_patient import Patients
from stainshift.evaluation.metrics import Scores
from stainshift.evaluation.results import Level

TABLE_4 = {
    "unadapted": "Unadapted",
    **{f"macenko {size}": f"Macenko, {size}" for size in (1, 2, 5, 10)},
    **{f"spcn {size}": f"SPCN, {size}" for size in (1, 2, 5, 10)},
    "colour-augmentation": "Colour augmentation",
    "generate-to-adapt": "Generate-to-Adapt",
    "adversarial": "Adversarial",
    "siamese": "Adversarial + Siamese",
    "batch-norm": "Batch-norm statistics",
    "auto": "**`auto`**",
    "auto-weights-alone": "**`auto`**, weights alone",
}
FIGURE_4 = {
    ("geometric", "away"): "Geometric",
    ("hsv-strong", "away"): "HSV",
    ("histaugan", "away"): "HistAuGAN",
    ("geometric", "home"): "In-domain, geometric",
}


def scores_of(tiles, is_tumour=None):
    is_tumour = tiles.label == "tumour" if is_tumour is None else is_tumour
    probabilities = np.stack([1 - tiles.tumour, tiles.tumour], axis=1)
    return Scores(["normal", "tumour"], is_tumour.to_numpy(np.intp), probabilities, "tumour")


def by_patch(run):
    return Level([scores_of(run)], pd.factorize(run.slide)[0])


def by_slide(*runs):
    """All of a slide's tiles vote, and it is a tumour slide if any of them holds tumour."""
    slides, is_tumour = pd.factorize(runs[0].slide)[0], runs[0].label.to_numpy() == "tumour"
    truth = pd.Series(is_tumour).groupby(slides).transform("any")
    return Level([scores_of(run, truth) for run in runs], slides).voted(slides)


def accuracy(tiles, level=by_patch):
    return 100 * level(tiles).scores[0].balanced_accuracy


def tuning(results, row):
    """The mean over both directions, for each rate and length."""
    tiles = results[(results.row == row) & (results.part == "tuning") & results.is_first]
    found = tiles.groupby(["rate", "steps", "shift"]).apply(accuracy)
    return found.groupby(["rate", "steps"]).mean()


def best_setting(results, row):
    rate, steps = tuning(results, row).idxmax()
    return float(rate), int(steps)


def chosen_runs(results, row):
    tiles = results[(results.row == row) & (results.part == "scored")].fillna({"draw": 0})
    if tiles.rate.notna().any():
        rate, steps = best_setting(results, row)
        tiles = tiles[(tiles.rate == rate) & (tiles.steps == steps)]
    return tiles


def spread(values):
    return f"{values.mean():.1f}" + f" ± {values.std():.1f}" * (len(values) > 1)


def against(tiles, others):
    """On the first seed's slides of both hospitals, and for an ensemble on its first draw."""
    runs = [each[each.is_first & (each.draw == 0)] for each in (tiles, others)]
    if any(run["shift"].nunique() < len(HOSPITALS) for run in runs):
        return {}
    shifts, slides = runs[0]["shift"].to_numpy(), pd.factorize(runs[0].slide)[0]
    ours, theirs = map(scores_of, runs)

    def gain(rows):
        """Within each hospital, since their shares of tumour differ."""
        parts = [rows & (shifts == shift) for shift in HOSPITALS]
        return np.mean(
            [ours.subset(p).balanced_accuracy - theirs.subset(p).balanced_accuracy for p in parts]
        )

    low, high = 100 * np.array(Patients(slides).interval(gain, -1, ours.truth))
    test = by_slide(*runs).mcnemar()
    return {
        "Gain by patch": f"{100 * gain(slides >= 0):+.1f} ({low:+.1f} to {high:+.1f})",
        "Slides won : lost": f"{test['only_model_right']} : {test['only_other_right']}",
        "McNemar p": f"{test['p_value']:.2g}",
    }


def table_4(results):
    runs = {row: chosen_runs(results, row) for row in TABLE_4 if row in set(results.row)}
    table = {}
    for row, tiles in runs.items():
        cells = table[TABLE_4[row]] = {"Seeds": tiles.seed.nunique()}
        for shift, own in tiles.groupby("shift"):
            for unit, level in (("patch", by_patch), ("slide", by_slide)):
                found = own.groupby(["seed", "draw"]).apply(accuracy, level)
                cells[f"{shift}, {unit}"] = spread(found)
        cells |= against(tiles, runs["unadapted"]) if row != "unadapted" else {}
    show("Ren et al., Table 4", pd.DataFrame(table).T.fillna(""))
    pairs = [("siamese", "adversarial"), ("siamese", "batch-norm"), ("auto", "siamese")]
    table = {f"{a} against {b}": against(runs[a], runs[b]) for a, b in pairs if {a, b} <= set(runs)}
    show("Methods against each other", pd.DataFrame(table).T)


def figure_4(results):
    table = {}
    for (row, part), tiles in results.groupby(["row", "part"]):
        if (row, part) in FIGURE_4:
            scores = tiles.groupby(["shift", "seed"]).apply(scores_of)
            cells = table[FIGURE_4[row, part]] = {"Seeds": tiles.seed.nunique()}
            for title, name in (("PR-AUC", "pr_auc"), ("F1", "f1")):
                found = scores.map(lambda each, name=name: 100 * getattr(each, name))
                for shift, values in found.groupby("shift"):
                    cells[f"{title}, trained at {HOSPITALS[shift][0]}"] = spread(values)
                cells[f"{title}, mean"] = found.mean()
    show("Wagner et al., Figure 4", pd.DataFrame(table).T.reindex(FIGURE_4.values()))


def print_tables(results):
    table_4(results)
    figure_4(results)
    for row in results.dropna(subset="rate").row.unique():
        table = tuning(results, row).unstack().rename(columns="{:.0f} steps".format)
        show(f"{TABLE_4[row]}: balanced accuracy on the tuning tiles, by rate", table)
    if "judged" in results:
        table = results[results.is_first].groupby(["rate", "steps"])[["judged", "distance"]].mean()
        table = table.dropna().assign(judged=lambda each: 100 * each.judged)
        table.columns = "Real tiles that D names rightly", "G's distance from real colours"
        show("What Generate-to-Adapt has learned, by rate and steps", table)
