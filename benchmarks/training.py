"""What training and adapting cost. `auto` needs Kather et al.'s tiles, and an idle machine:

python benchmarks/training.py loading auto KATHER2016/tiles.csv
"""

import os
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import pandas as pd
from adaptation import SHIFTS
from peers import WORK, command_cost, report, run_parts

import stainshift

WARM_UP_STEPS, TIMED_STEPS = 2, 10


def loading():
    """By the process's CPU time, which other programs hardly change."""
    from stainshift.core.progress import returned
    from stainshift.data.patch_sets import cut_patches
    from stainshift.data.sampling import PatchShape
    from stainshift.models.config import ModelConfig
    from stainshift.models.networks import create_network
    from stainshift.samples.cohort import sample_tables
    from stainshift.training.batches import Feeder
    from stainshift.training.loop import seeded
    from stainshift.training.recipes import Recipe
    from stainshift.training.supervised import Supervised

    class TimedFeeder(Feeder):
        seconds = 0.0

        def images(self, *arguments):
            start = time.process_time()
            images = super().images(*arguments)
            self.seconds += time.process_time() - start
            return images

    demo = stainshift.load_classifier("demo").config.model_dump()
    demo["transform"][0]["arguments"]["size"] = 128
    config = ModelConfig.model_validate(demo)
    items, rules = stainshift.load_data(sample_tables()["lab A"]), stainshift.LabelRules()
    extraction = cut_patches(items, PatchShape.of(config), rules, 300)
    patches = returned(extraction)
    for augment in ("stain-strong", "hsv-strong", "histaugan"):
        recipe, feeder = replace(Recipe(), augment=augment), TimedFeeder(config, "cpu")
        trainee = Supervised(create_network(recipe.arch, 3), feeder, recipe, patches)
        for index in range(WARM_UP_STEPS + TIMED_STEPS):
            if index == WARM_UP_STEPS:
                feeder.seconds, start = 0.0, time.process_time()
            with seeded(0, index):
                trainee.step(index)
        seconds = time.process_time() - start
        report(
            f"Loading and augmenting, {augment}",
            f"{feeder.seconds / seconds:.1%} of a step of {seconds / TIMED_STEPS:.2f} CPU s",
        )


def auto():
    """The patch cache starts empty, so cutting counts too."""
    tiles = next((Path(word).absolute() for word in sys.argv if word.endswith(".csv")), None)
    if tiles is None:
        sys.exit("The part `auto` needs the path of kather2016's tiles.csv.")
    table, (classes, *patients) = pd.read_csv(tiles), SHIFTS["red-to-rest"]
    table = table[table.label.isin(classes)].assign(path=lambda t: tiles.parent / t.path)
    with tempfile.TemporaryDirectory() as scratch:
        source, target = Path(scratch, "source.csv"), Path(scratch, "target.csv")
        for path, chosen in zip((source, target), patients, strict=True):
            table[table.patient.isin(chosen)].to_csv(path, index=False)
        if not (model := WORK / "red-geometric").exists():
            stainshift.train(source, model, augment="geometric", steps=300)
        os.environ["STAINSHIFT_HOME"] = scratch
        run = "adapt", model, "--target", target, "--source", source, "--out", f"{scratch}/adapted"
        report("stainshift adapt --source, red to rest", command_cost(*run))


if __name__ == "__main__":
    run_parts(loading, auto)
