"""Ren et al.'s Table 4 and Wagner et al.'s Figure 4 on Kather et al.'s colon tiles.

    python benchmarks/adaptation.py KATHER2016/tiles.csv [--tables]

Each core runs one experiment at a time. Finished ones are kept, so it can be stopped and run again.
`--tables` only prints what is there. docs/benchmarks.md says how the recipes are scaled down.
"""

import multiprocessing
import os
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from peers import WORK

FOLDER = WORK / "adaptation"
SEEDS = (0, 1, 2)
FOUR = ["lymphocytes", "mucosa", "stroma", "tumour"]
SIX = ["complex", "debris", *FOUR]
RED, REST = ["s01", "s03", "s07", "s08", "s10"], ["s02", "s05", "s06", "s09"]
SHIFTS = {
    "far": (FOUR, ["s02", "s06"], ["s01", "s07", "s08", "s10"]),
    "red-to-rest": (SIX, RED, REST),
    "rest-to-red": (SIX, REST, RED),
}
SOURCE = {
    "arch": "mobilenetv3_small_100.lamb_in1k",
    "input_size": 96,
    "steps": 300,
    "augment": "geometric",
}
ADAPTATIONS = {
    "auto": {},
    "auto, no source": {},
    "siamese": {"method": "siamese", "steps": 100},
    "adversarial": {"method": "adversarial", "steps": 100},
    "batch-norm": {"method": "batch-norm"},
    "colour-augmentation": {"method": "colour-augmentation", "steps": 160},
    "generate-to-adapt": {"method": "generate-to-adapt", "steps": 60, "batch_size": 16},
    "self-training": {
        "method": "self-training",
    },
    "siamese, concatenated": {"method": "siamese", "steps": 100, "pair_head": "concatenated"},
    "siamese, regions as slides": {"method": "siamese", "steps": 100},
}
FIRST_SEED_ONLY = ("siamese, concatenated", "siamese, regions as slides")
REFERENCE_POOL, DRAWS, ENSEMBLES = 16, 10, (1, 2, 5, 10)
CASES = ("no shift", "90 % one class", "lacks a class")
ODD_CLASSES = ("tumour", "stroma", "lymphocytes")
SITES, AUGMENTATIONS = ("red", "purple", "blue"), ("geometric", "hsv-strong", "histaugan")
WAGNER = {"input_size": 64, "steps": 120, "batch_size": 32, "learning_rate": 1e-3, "validation": 0}


@cache
def tiles():
    """In the order of their patients, which is the order in which an ensemble scores them."""
    import stainshift

    table = pd.read_csv(sys.argv[1]).assign(item=stainshift.load_data(sys.argv[1]))
    return table.sort_values("patient", kind="stable")


def of(classes, patients):
    return tiles()[tiles().label.isin(classes) & tiles().patient.isin(patients)]


def chosen(table, share, seed):
    return np.random.default_rng(seed).permutation(len(table)) < share * len(table)


def trained(name, table, **settings):
    import stainshift

    if not (folder := FOLDER / "models" / name).exists():
        stainshift.train(list(table.item), folder, **settings)
    return stainshift.load_classifier(folder)


def adapted(name, model, target, source, seed, **settings):
    import stainshift

    out = FOLDER / "models" / name
    source = None if "no source" in name else list(source.item)
    result = stainshift.adapt(
        model, target, out, source=source, seed=seed, overwrite=True, **settings
    )
    shutil.rmtree(out)
    return result


def probabilities(model, table):
    import stainshift

    return stainshift.evaluate(model, list(table.item)).scores.probabilities


def scored(table, classes, found, parts):
    """Balanced accuracy by patch, and of the regions' votes, on each part of the table."""
    from stainshift.evaluation.metrics import Scores
    from stainshift.evaluation.results import Level

    truth, regions = table.label.map(classes.index).to_numpy(), pd.factorize(table.region)[0]
    for part, rows in parts.items():
        scores = Scores(classes, truth, found).subset(rows)
        votes = Level([scores], regions[rows]).voted(regions[rows]).scores[0]
        figures = {"patches": scores.balanced_accuracy, "regions": votes.balanced_accuracy}
        yield {"part": part, "accuracy": scores.accuracy, **figures}


def setting(shift, seed):
    classes, source, target = SHIFTS[shift]
    source, target = of(classes, source), of(classes, target)
    is_held_out = chosen(target, 0.2, seed)
    parts = {"adapted on": ~is_held_out, "held out": is_held_out}
    return trained(f"{shift} {seed}", source, seed=seed, **SOURCE), source, target, parts


def ren(row, shift, seed):
    model, source, target, parts = setting(shift, seed)
    seen = target[parts["adapted on"]]
    items = list(seen.item)
    if "regions" in row:
        items = [replace(item, slide=name) for item, name in zip(items, seen.region, strict=True)]
    if row != "unadapted":
        model = adapted(f"{row} {shift} {seed}", model, items, source, seed, **ADAPTATIONS[row])
    about = {"row": row, "remark": model.config.context.adaptation.get("remark")}
    found = probabilities(model, target)
    return [about | each for each in scored(target, model.classes, found, parts)]


def ensembles(method, shift, seed):
    """Each reference's logits are computed once, and every draw averages some of them."""
    from scipy.special import softmax

    model, source, target, parts = setting(shift, seed)
    seen, settings = list(target.item[parts["adapted on"]]), {"references": REFERENCE_POOL}
    model = adapted(
        f"{method} {shift} {seed}", model, seen, source, seed, method=method, **settings
    )
    logits = np.concatenate(
        [_logits_by_reference(model, list(slide.item)) for _, slide in target.groupby("patient")], 1
    )
    rng = np.random.default_rng(seed)
    return [
        {"row": f"{method}, {size}", "draw": draw} | each
        for size in ENSEMBLES
        for draw in range(DRAWS)
        for each in scored(
            target,
            model.classes,
            softmax(logits[rng.permutation(REFERENCE_POOL)[:size]].mean(axis=0), axis=1),
            parts,
        )
    ]


def _logits_by_reference(model, items):
    from stainshift.data.tiles import read_tile
    from stainshift.models.normalisation import fit_restainers

    size, engine = model.config.input_size, model.predictor().engine
    patches = np.stack([read_tile(item.open(), model.patch_microns, size) for item in items])
    return [engine.logits(restain(patches)) for restain in fit_restainers(None, items, model)]


def safety(case, row, seed):
    """Each seed has another shift, and another class that fills the target or is missing."""
    model, source, target, _ = setting(list(SHIFTS)[seed], seed)
    is_odd = (target.label == ODD_CLASSES[seed]).to_numpy()
    is_seen = ~is_odd
    if case == "no shift":
        half = chosen(source, 0.5, seed)
        source, target, is_seen = source[half], source[~half], np.ones((~half).sum(), bool)
        model = trained(f"half {seed}", source, seed=seed, **SOURCE)
    elif case == "90 % one class":
        is_seen = is_odd.copy()
        is_seen[~is_odd] = chosen(target[~is_odd], is_odd.sum() / 9 / (~is_odd).sum(), seed)
    if row != "unadapted":
        model = adapted(f"{case} {row} {seed}", model, list(target.item[is_seen]), source, seed)
    parts = {"adapted on": is_seen, "all classes": np.ones(len(target), bool)}
    about = {"row": row, "remark": model.config.context.adaptation.get("remark")}
    found = probabilities(model, target)
    return [about | each for each in scored(target, model.classes, found, parts)]


def wagner(augment, site, seed):
    """One of the site's patients is held out, for the in-domain bar."""
    import stainshift

    own = tiles()[tiles().site == site]
    is_held_out = own.patient == own.patient.unique()[seed % own.patient.nunique()]
    labels, name = stainshift.LabelRules(positive="tumour"), f"{augment} {site} {seed}"
    settings = {"recipe": "wagner", "augment": augment, "labels": labels, "seed": seed} | WAGNER
    model = trained(name, own[~is_held_out], **settings)
    tests = {other: tiles()[tiles().site == other] for other in SITES if other != site}
    tests |= {"in-domain": own[is_held_out]} if augment == "geometric" else {}
    found = {name: stainshift.evaluate(model, list(t.item)).scores for name, t in tests.items()}
    shutil.rmtree(model.folder)
    return [{"test": name, "PR-AUC": s.pr_auc, "F1": s.f1} for name, s in found.items()]


def experiments():
    """In waves, since later ones need the source models of earlier ones."""
    runs = [(shift, seed) for seed in SEEDS for shift in SHIFTS]
    yield [(ren, "unadapted", *run) for run in runs]
    yield [
        *((safety, case, "unadapted", seed) for case in CASES for seed in SEEDS),
        *((ren, row, *run) for row in list(ADAPTATIONS)[:3] for run in runs),
    ]
    rows = [row for row in list(ADAPTATIONS)[3:] if row not in FIRST_SEED_ONLY]
    yield [
        *((safety, c, row, s) for c in CASES for row in list(ADAPTATIONS)[:2] for s in SEEDS),
        *((ren, row, *run) for row in rows for run in runs),
        *((ensembles, method, *run) for method in ("macenko", "spcn") for run in runs),
        *((wagner, name, site, seed) for seed in SEEDS for name in AUGMENTATIONS for site in SITES),
        *((ren, row, shift, 0) for row in FIRST_SEED_ONLY for shift in SHIFTS),
    ]


def result_path(experiment, first, second, seed):
    return FOLDER / "results" / f"{experiment.__name__} {first} {second} {seed}.csv"


def run(experiment, first, second, seed):
    from stainshift.core.output import write_table

    about = {"experiment": experiment.__name__, "first": first, "second": second, "seed": seed}
    rows = [about | row for row in experiment(first, second, seed)]
    write_table(path := result_path(experiment, first, second, seed), rows)
    return path.stem


def main():
    from adaptation_tables import print_tables

    os.environ |= {"OMP_NUM_THREADS": "1", "STAINSHIFT_THREADS": "1"}
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        for wave in [] if "--tables" in sys.argv else experiments():
            waiting = [pool.submit(run, *each) for each in wave if not result_path(*each).exists()]
            for done in as_completed(waiting):
                print(done.exception() or done.result(), file=sys.stderr, flush=True)
    print_tables(pd.concat(map(pd.read_csv, sorted(Path(FOLDER, "results").glob("*.csv")))))


if __name__ == "__main__":
    main()
