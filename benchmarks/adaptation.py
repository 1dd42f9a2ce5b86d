"""How much of the gap between two labs `adapt` closes, at any share of tumour.

    python benchmarks/adaptation.py DATA [--device cuda] [--workers 16] [--only far] [--tables]

DATA holds `pcam/` and `kather2016/`; `adaptation_data.py` says how they are split. Finished runs
are kept, so it can be stopped and run again. `--tune` tries the baseline's settings instead, on the
seed that `auto` was developed on.
"""

import argparse
import itertools
import json
import multiprocessing
import os
import shutil
import sys
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from adaptation_data import HOSPITALS, NO_SHIFTS, RECIPE, SEEDS, SHARES, SHIFTS, items, split_of
from adaptation_tables import print_tables
from filelock import FileLock
from peers import WORK

FOLDER = WORK / "adaptation"
METHODS = {
    "with source": {},
    "weights alone": {},
    "no context": {},
    "frozen encoder": {},
    # On PCam, 30 steps come within a point of the best setting that was found.
    "siamese": {"method": "siamese", "steps": 30, "learning_rate": 1e-5},
}
TUNING = {
    f"siamese, {steps} steps at {rate:g}": {
        "method": "siamese",
        "steps": steps,
        "learning_rate": rate,
    }
    for steps in (10, 30, 100)
    for rate in (1e-6, 1e-5, 1e-4, 3e-4)
}
DEVELOPMENT_SEED = 10
_WITHOUT_SOURCE = "weights alone", "no context", "frozen encoder"
_HEAD_RECIPE = {"encoder": "he-small"}
_TARGET_TILES, _HINT_TILES = 1000, 256


class Run(NamedTuple):
    """`by_slide` adapts on half of PCam's test slides, since the Siamese loss needs slide ids."""

    method: str
    shift: str
    seed: int
    share: float | None = None
    by_slide: bool = False

    @property
    def name(self):
        return " ".join(map(str, self))

    @property
    def path(self):
        return FOLDER / "results" / f"{self.name}.json"


def runs(options):
    if options.tune:
        grid = itertools.product(TUNING, ("radboud-to-utrecht", "far"), (0.5, 0.1))
        return [Run(m, shift, DEVELOPMENT_SEED, s, shift in HOSPITALS) for m, shift, s in grid]
    found = [Run("target's labels", shift, seed) for seed in options.seeds for shift in SHIFTS]
    for seed, share, shift in itertools.product(options.seeds, SHARES, (*SHIFTS, *NO_SHIFTS)):
        found += [Run(method, shift, seed, share) for method in ("with source", "weights alone")]
        if shift in SHIFTS:
            found.append(Run("siamese", shift, seed, share, shift in HOSPITALS))
        if shift in HOSPITALS:
            found.append(Run("with source", shift, seed, share, by_slide=True))
            # he-small has learned from the colon's labels, so only PCam can judge it.
            found.append(Run("frozen encoder", shift, seed, share))
        found.append(Run("no context", shift, seed, share))
    return [run for run in found if all(word in run.name for word in options.only)]


def trained(name, table, seed, device, recipe=RECIPE):
    """Once, by whichever process needs it first."""
    import stainshift

    folder = FOLDER / "models" / f"{name} {seed}"
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            stainshift.train(items(table), folder, seed=seed, device=device, **recipe)
    return stainshift.load_classifier(folder)


def probabilities(model, table, device, turns=0):
    """For each tile, and the index of its true class."""
    from stainshift.core.progress import returned
    from stainshift.data.label_rules import LabelRules
    from stainshift.data.patch_sets import cut_patches
    from stainshift.inference.cached import cached_features

    patches = returned(cut_patches(items(table), model.patch_shape, LabelRules(), len(table)))
    found = model.head(cached_features(model.predictor(device), patches, turns))
    return found, np.array([model.classes.index(label) for label in patches.labels])


def recalls(model, table, device):
    found, truth = probabilities(model, table, device)
    return {model.classes[c]: np.mean(found[truth == c].argmax(1) == c) for c in np.unique(truth)}


def hints(original, adapted, table, device):
    """What can be said without labels, each signed so that more would be taken for better."""
    calls, confidence, flip_rate, evenness = [], [], [], []
    for model in (original, adapted):
        plain, turned = (probabilities(model, table, device, turns)[0] for turns in (0, 1))
        calls.append(plain.argmax(1))
        confidence.append(plain.max(1).mean())
        flip_rate.append(np.mean(plain.argmax(1) != turned.argmax(1)))
        evenness.append(1 - np.bincount(calls[-1]).max() / len(plain))
    return {
        "changed calls": np.mean(calls[0] != calls[1]),
        "higher confidence": float(confidence[1] - confidence[0]),
        "lower flip rate": flip_rate[0] - flip_rate[1],
        "more even shares": evenness[1] - evenness[0],
    }


@cache
def baseline(shift, seed, by_slide, is_head, data, device):
    split = split_of(shift, data, seed)
    split = split.within(split.test) if by_slide else split
    name, recipe = NO_SHIFTS.get(shift, shift), _HEAD_RECIPE if is_head else RECIPE
    original = trained(name + " head" * is_head, split.source, seed, device, recipe)
    home, before = (recalls(original, table, device) for table in (split.home, split.test))
    return split, original, {"home": home, "before": before}


def measure(run, data, device):
    import stainshift

    is_head = run.method == "frozen encoder"
    split, original, found = baseline(run.shift, run.seed, run.by_slide, is_head, data, device)
    if run.method == "no context":
        config = original.config.model_copy(update={"stainshift": None})
        original = type(original)(original.name, config, original.network, original.digest)
    if run.share is None:
        reverse = "-to-".join(HOSPITALS.get(run.shift, ())[::-1])  # Its source is this target.
        model = trained(reverse or f"{run.shift} target", split.target, run.seed, device)
        return found | {"after": recalls(model, split.test, device)}
    target, out = split.unlabelled(run.share, _TARGET_TILES), FOLDER / "models" / run.name
    settings = (METHODS | TUNING)[run.method] | {"seed": run.seed, "device": device}
    source = None if run.method in _WITHOUT_SOURCE else items(split.source)
    start = time.process_time()
    model = stainshift.adapt(
        original, items(target), out, source=source, overwrite=True, **settings
    )
    found = found | {"seconds": time.process_time() - start, "tiles": len(target)}
    for folder in (out, f"{out}.run"):
        shutil.rmtree(folder)
    some = target.sample(frac=1, random_state=0).head(_HINT_TILES)
    return found | {
        "after": recalls(model, split.test, device),
        "hints": hints(original, model, some, device),
        "remark": model.config.context.adaptation["remark"],
    }


def record(run, data, device):
    from stainshift.core.output import atomic_output

    found = run._asdict() | {"device": device} | measure(run, data, device)
    with atomic_output(run.path) as draft:
        draft.write_text(json.dumps(found))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--workers", type=int, help="one for each core by default")
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    parser.add_argument("--only", nargs="+", default=(), help="words in the names of the runs")
    parser.add_argument("--tune", action="store_true")
    parser.add_argument("--tables", action="store_true", help="only print what is there")
    options = parser.parse_args()
    waiting = [run for run in runs(options) if not (options.tables or run.path.exists())]
    os.environ |= {"OMP_NUM_THREADS": "1", "STAINSHIFT_THREADS": "1"}
    work = partial(record, data=options.data, device=options.device)
    with ProcessPoolExecutor(options.workers, multiprocessing.get_context("spawn")) as pool:
        names = {pool.submit(work, run): run.name for run in waiting}
        for done in as_completed(names):
            print(names[done], done.exception() or "", file=sys.stderr, flush=True)
    results = [json.loads(run.path.read_text()) for run in runs(options) if run.path.exists()]
    print(f"{len(results)} of {len(runs(options))} runs are done.")
    print_tables(pd.DataFrame(results))


if __name__ == "__main__":
    main()
