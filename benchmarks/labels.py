"""Accuracy against the number of labels, chosen or random, between PCam's two hospitals.

    python benchmarks/labels.py DATA WORK [--steps N] [--plot labels.png]

The rater is simulated: it answers with PCam's own label, and is never unsure. Each model is first
adapted without labels or source data. Both kinds of label then get the same fit of its head.
Every draw takes its patches from another random 80 % of the new lab. Scores are balanced accuracy
on the test slides. Models and features are kept in WORK, so that a second run takes seconds.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd
from adaptation_data import HOSPITALS, POSITIVE, RECIPE, items, split_of
from matplotlib.figure import Figure
from sklearn.metrics import balanced_accuracy_score

import stainshift
from stainshift.adaptation.head_fit import refit_head
from stainshift.data.label_rules import LabelRules
from stainshift.inference.cohort import score_patches
from stainshift.models.calls import call_indices
from stainshift.review.selection import choose_patches

SHARES = (0.5, 0.1, 0.02)
COUNTS = (10, 25, 50, 100, 200)
DRAWS, DRAWN_SHARE = 5, 0.8
COLOURS = {"chosen": "#1f77e0", "random": "#d9730d"}


def model_at(folder, make):
    return stainshift.load_classifier(folder) if folder.exists() else make(folder)


def encoded(model, table, work, name):
    """Features and true classes."""
    if not (path := work / f"{name}-{model.digest[:12]}.npz").exists():
        *_, last = score_patches([model], items(table), LabelRules(), "auto", keeps_features=True)
        classes = call_indices(model.classes, last.result.labels, name)
        np.savez(path, features=last.result.features, classes=classes)
    with np.load(path) as stored:
        return stored["features"], stored["classes"]


def accuracy(head, features, classes):
    return 100 * balanced_accuracy_score(classes, head(features).argmax(1))


def draws(model, target, test):
    """The random labels get whichever of the fit's two ways with class shares suits them better."""
    for draw in range(DRAWS):
        rng = np.random.default_rng(draw)
        some = rng.permutation(len(target[1]))[: round(DRAWN_SHARE * len(target[1]))]
        features, classes = target[0][some], target[1][some]
        for count in COUNTS:
            chosen = choose_patches(features, model.head(features), count, rng)
            random = np.arange(count)
            for kind, rows, are_chosen in (
                ("chosen", chosen, True),
                ("random", random, True),
                ("random", random, False),
            ):
                head = refit_head(model.head, features, features[rows], classes[rows], are_chosen)
                tumours = (classes[rows] == model.classes.index(POSITIVE)).sum()
                found = {"accuracy": accuracy(head, *test), "tumours": tumours}
                yield {"kind": kind, "fit": are_chosen, "labels": count, "draw": draw} | found


def through_a_study(model, table, out):
    """As a user goes: a study of 50 patches, the simulated rater, and `adapt` with the answers."""
    target, key = items(table), out.with_name(f"{out.name}-key.json")
    study = stainshift.new_labelling(target, f"{out}-study", key, model=model, seed=0)
    truth = dict(zip(map(str, table.path), table.label, strict=True))
    session = stainshift.RatingSession(study, "Simulated rater")
    for case, patch in enumerate(json.loads(key.read_text())["chosen"]):
        session.record(case, choice=study.about.choices.index(truth[patch["slide"]]))
    return stainshift.adapt(model, target, out, labels=study.folder, key=key)


def measure(shift, share, data, work, steps):
    split, (source, target) = split_of(shift, data, 0), HOSPITALS[shift]
    original, own = (
        model_at(work / name, lambda out, t=table: stainshift.train(items(t), out, **RECIPE))
        for name, table in ((shift, split.source), (f"{target}-to-{source}", split.target))
    )
    name, lab = f"{shift}-{share:g}", split.unlabelled(share)
    adapted = model_at(
        work / name, lambda out: stainshift.adapt(original, items(lab), out, steps=steps)
    )
    test = encoded(adapted, split.test, work, target)
    if share == SHARES[1]:
        taught = model_at(work / f"{name}-taught", lambda out: through_a_study(adapted, lab, out))
        assert taught.encoder.digest == adapted.encoder.digest
        print(f"{name}, by a study and `adapt`: {accuracy(taught.head, *test):.1f}", flush=True)
    rows = pd.DataFrame(draws(adapted, encoded(adapted, lab, work, name), test))
    random = rows[rows.kind == "random"]
    best = random[random.labels == 200].groupby("fit").accuracy.mean().idxmax()
    return rows[(rows.kind == "chosen") | (rows.fit == best)].assign(
        shift=shift,
        share=share,
        unadapted=accuracy(original.head, *encoded(original, split.test, work, target)),
        trained_there=accuracy(own.head, *encoded(own, split.test, work, target)),
        no_labels=accuracy(adapted.head, *test),
    )


def print_table(results):
    print(
        "| Shift | Tumour | Unadapted | Trained there | No labels "
        "| 50 chosen | Gap closed | 50 random | 200 random | Tumours in 50 chosen, random |"
    )
    print("|---" * 10 + "|")
    for (shift, share), rows in results.groupby(["shift", "share"], sort=False):
        first, by_kind = rows.iloc[0], rows.groupby(["kind", "labels"])
        mean, spread, tumours = by_kind.accuracy.mean(), by_kind.accuracy.std(), by_kind.tumours
        chosen, *random = (
            f"{mean[each]:.1f} ± {spread[each]:.1f}"
            for each in (("chosen", 50), ("random", 50), ("random", 200))
        )
        gap = (mean["chosen", 50] - first.unadapted) / (first.trained_there - first.unadapted)
        single = (f"{first[n]:.1f}" for n in ("unadapted", "trained_there", "no_labels"))
        found = ", ".join(f"{tumours.mean()[kind, 50]:.1f}" for kind in COLOURS)
        cells = shift, f"{share:.0%}", *single, chosen, f"{gap:.0%}", *random, found
        print(f"| {' | '.join(cells)} |")
    print(f"\nSimulated rater. Mean ± standard deviation of {DRAWS} draws; one training seed.")


def plot(results, path):
    figure = Figure(figsize=(10, 5.6), layout="constrained")
    places = {count: index for index, count in enumerate((0, *COUNTS))}
    groups = results.groupby(["shift", "share"], sort=False)
    for number, ((shift, share), rows) in enumerate(groups, 1):
        first, axes = rows.iloc[0], figure.add_subplot(len(HOSPITALS), len(SHARES), number)
        axes.set_ylim(48, 90)
        for kind, colour in COLOURS.items():
            found = rows[rows.kind == kind].groupby("labels").accuracy
            mean, spread = np.r_[first.no_labels, found.mean()], np.r_[0, found.std()]
            axes.plot(places.values(), mean, "o-", color=colour, ms=3, label=kind.capitalize())
            axes.fill_between(places.values(), mean - spread, mean + spread, fc=colour, alpha=0.2)
        axes.axhline(first.trained_there, color="black", ls="--", label="Trained on the new lab")
        axes.axhline(first.unadapted, color="grey", ls=":", label="Unadapted")
        source, target = (name.capitalize() for name in HOSPITALS[shift])
        axes.set_title(f"{source} to {target}, {share:.0%} tumour", fontsize=10)
        axes.set_xticks(list(places.values()), list(places))
    figure.supxlabel(
        f"Labels from a simulated rater (mean and standard deviation of {DRAWS} draws)"
    )
    figure.supylabel("Balanced accuracy on the test slides (%)")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4)
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="The folder that holds pcam/.")
    parser.add_argument("work", type=Path)
    parser.add_argument("--plot", type=Path)
    parser.add_argument("--steps", type=int, help="Of adapting without labels.")
    given = parser.parse_args()
    given.work.mkdir(exist_ok=True)
    options = given.data, given.work, given.steps
    parts = [measure(s, share, *options) for s in HOSPITALS for share in SHARES]
    print_table(results := pd.concat(parts))
    if given.plot:
        plot(results, given.plot)


if __name__ == "__main__":
    main()
