"""Ren et al.'s Table 4 and Wagner et al.'s Figure 4, between PatchCamelyon's two hospitals.

    python benchmarks/papers.py DATA [--only siamese] [--tables]
    python benchmarks/papers.py DATA --device cuda --arch resnet18.a1_in1k --input-size 224 \\
        --source-steps 5000 --longer 10 --seeds 0 1 2

DATA holds `pcam/`. Finished runs are kept, so it can be stopped and run again.

Table 4 adapts on half of the target's test slides and scores the other half. The first seed tries
each baseline's whole grid. The setting that does best on the targets' training tiles, which are of
other slides and count in no table, is then used for both directions and for every seed.
"""

import argparse
import itertools
import shutil
import sys
import time
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd
import torch
from adaptation_data import HOSPITALS, items, split_of
from papers_tables import best_setting, print_tables
from peers import WORK
from scipy.special import softmax

import stainshift
from stainshift.adaptation.adapt import METHODS
from stainshift.adaptation.ensemble import draw_references
from stainshift.adaptation.method import Problem
from stainshift.adaptation.spec import AdaptSpec
from stainshift.core.output import atomic_output
from stainshift.core.progress import returned
from stainshift.data.label_rules import LabelRules
from stainshift.data.patch_sets import cut_patches
from stainshift.data.sampling import unlabelled
from stainshift.models.normalisation import Normalisation, fit_restainers
from stainshift.training.batches import Feeder
from stainshift.training.loop import run_steps, seeded
from stainshift.training.runs import RunFolder

# Learning rates, lengths in steps, and the batch size.
GRIDS = {
    "siamese": ((1e-5, 1e-4), (10, 30, 100, 200), 32),
    "adversarial": ((1e-5, 1e-4), (10, 30, 100, 200), 32),
    "colour-augmentation": ((1e-4, 1e-3), (50, 200), 32),
    "generate-to-adapt": ((5e-4,), (30, 100, 200, 300), 16),
}
# Its rate falls towards the end, so a short run is not the start of a long one.
ANNEALED = "colour-augmentation"
AUGMENTATIONS = ("geometric", "hsv-strong", "histaugan")
REFERENCE_POOL, DRAWS, ENSEMBLES = 16, 10, (1, 2, 5, 10)
TUNING_TILES_PER_CLASS = 400


@dataclass
class Experiment:
    """One direction and seed. A result is a table with the probability of tumour for each tile."""

    options: argparse.Namespace
    shift: str
    seed: int

    @cached_property
    def whole(self):
        return split_of(self.shift, self.options.data, self.seed)

    @cached_property
    def halves(self):
        return self.whole.within(self.whole.test)

    @cached_property
    def original(self):
        return self.trained("geometric")

    def path(self, kind, name):
        return self.options.folder / kind / f"{name} {self.shift} {self.seed}"

    def keep(self, name, measure):
        if not (path := self.path("results", name)).exists():
            start = time.process_time()
            table = measure().assign(shift=self.shift, seed=self.seed)
            with atomic_output(path) as draft:
                table.to_csv(draft, index=False)
            print(f"{path.name}: {time.process_time() - start:.0f} s", file=sys.stderr, flush=True)

    def trained(self, augment):
        if not (folder := self.path("models", augment)).exists():
            names = {"arch", "input_size", "device"}
            stainshift.train(
                items(self.whole.source),
                folder,
                augment=augment,
                steps=self.options.source_steps,
                validation=0,
                seed=self.seed,
                **{name: getattr(self.options, name) for name in names},
            )
        return stainshift.load_classifier(folder)

    def patches(self, table, is_labelled=True):
        tiles = items(table) if is_labelled else unlabelled(items(table))
        rules = LabelRules() if is_labelled else None
        return returned(cut_patches(tiles, self.original.patch_shape, rules, len(table)))

    @cached_property
    def feeder(self):
        return Feeder(self.original.config, self.options.device)

    @cached_property
    def parts(self):
        tables = {
            "tuning": self.whole.target.groupby("label").head(TUNING_TILES_PER_CLASS),
            "scored": self.halves.test,
            "away": self.whole.test,
            "home": self.whole.home,
        }
        return {part: (table, self.patches(table)) for part, table in tables.items()}

    def rows(self, part, logits, **about):
        table, patches = self.parts[part]
        tumour = softmax(np.asarray(logits), axis=1)[:, self.original.classes.index("tumour")]
        tiles = table.iloc[patches.items].filter(["label", "slide"])
        return tiles.assign(part=part, tumour=tumour, **about)

    def scored(self, network, parts=("scored",), **about):
        network, found = self.feeder.placed(network), []
        for part in parts:
            logits = self.feeder.score(network, self.parts[part][1])[1]
            found.append(self.rows(part, logits, **about))
        return pd.concat(found)

    def unadapted(self, row):
        self.keep(row, lambda: self.scored(self.original.network, row=row))

    def augmented(self, row):
        self.keep(row, lambda: self.scored(self.trained(row).network, ("away", "home"), row=row))

    def with_defaults(self, row, method, has_source=True):
        def measure():
            model = stainshift.adapt(
                self.original,
                items(self.halves.target),
                self.path("models", row),
                source=items(self.whole.source) if has_source else None,
                method=method,
                seed=self.seed,
                device=self.options.device,
                overwrite=True,
            )
            return self.scored(model.network, row=row)

        self.keep(row, measure)

    def ensembles(self, row):
        """The references are slides of the source hospital, and each target slide has its own fit.
        Each reference's logits are computed once, and every draw averages some of them."""

        def measure():
            model, (table, patches) = self.original, self.parts["scored"]
            pool = draw_references(self.parts["home"][1], REFERENCE_POOL, self.seed)
            predictor = model.predictor(self.options.device)
            logits = np.zeros((len(pool), len(patches), len(model.classes)))
            for slide in np.unique(patches.slides):
                own = np.flatnonzero(patches.slides == slide)
                tiles, rgb = items(table.iloc[patches.items[own]]), patches.read(own)
                maps = fit_restainers(Normalisation(row, pool), tiles, model)
                for found, restain in zip(logits, maps, strict=True):
                    found[own] = model.head.logits(predictor.features(restain(rgb)))
            shuffled = np.random.default_rng(self.seed).permutation
            return pd.concat(
                self.rows("scored", shuffled(logits)[:size].mean(0), row=f"{row} {size}", draw=draw)
                for size, draw in itertools.product(ENSEMBLES, range(DRAWS))
            )

        self.keep(row, measure)

    def tuned(self, row):
        rates, lengths = self.options.rates or GRIDS[row][0], GRIDS[row][1]
        lengths = [steps * self.options.longer for steps in lengths]
        if self.seed != self.options.seeds[0]:
            rate, steps = best_setting(results(self.options), row)
            rates, lengths = [rate], [steps]
        for rate in rates:
            for marks in [[steps] for steps in lengths] if row == ANNEALED else [lengths]:
                self.keep(f"{row} {rate:g} {marks[-1]}", partial(self.along, row, rate, marks))

    def along(self, row, rate, marks):
        """One run of the method, scored after each of these numbers of steps."""
        out, target = self.path("runs", row), self.halves.target
        settings = {"steps": marks[-1], "learning_rate": rate, "batch_size": GRIDS[row][2]}
        spec = AdaptSpec.of(model=self.original, target=items(target), out=out, **settings)
        data = self.patches(target, is_labelled=False), self.patches(self.whole.source)
        with seeded(self.seed):
            method = METHODS[row](Problem(self.original, self.feeder, spec, *data))
        method.samples, found = lambda: None, []
        shutil.rmtree(f"{out}.run", ignore_errors=True)
        with RunFolder(out, settings) as run:
            for step in run_steps(method, method.steps, self.seed, run):
                if step.done in marks:
                    about = {"row": row, "rate": rate, "steps": step.done}
                    about |= self.gan_figures(method) if "generator" in method.networks else {}
                    found.append(self.scored(method.network, ("tuning", "scored"), **about))
        return pd.concat(found)

    @torch.no_grad()
    def gan_figures(self, method):
        """Whether the GAN has learned, on source slides that it has not seen: how often the
        discriminator names a real tile's class, and how far the generated pixels' histograms
        are from the real ones (Wasserstein distance, in grey levels)."""
        patches = self.parts["home"][1].sample(256)
        classes = torch.tensor([self.original.classes.index(label) for label in patches.labels])
        features = self.feeder.score(method.network, patches)[0].to(method.device)
        method.networks.eval()
        made = method._generate(features, classes.to(method.device))
        real = 2 * self.feeder.images(patches, np.arange(len(patches))) - 1
        real = torch.nn.functional.interpolate(real, made.shape[2:], mode="area")
        calls = method.networks["discriminator"](real)[:, 1:].argmax(1).cpu()
        method.networks.train()
        made, real = (images.transpose(0, 1).flatten(1).sort()[0] for images in (made, real))
        recalls = [(calls[classes == each] == each).float().mean() for each in classes.unique()]
        return {"judged": np.mean(recalls), "distance": 127.5 * (made - real).abs().mean().item()}


ROWS = {
    "unadapted": Experiment.unadapted,
    "batch-norm": partial(Experiment.with_defaults, method="batch-norm"),
    **dict.fromkeys(("macenko", "spcn"), Experiment.ensembles),
    **dict.fromkeys(AUGMENTATIONS, Experiment.augmented),
    **dict.fromkeys(GRIDS, Experiment.tuned),
    "auto": partial(Experiment.with_defaults, method="auto"),
    "auto-weights-alone": partial(Experiment.with_defaults, method="auto", has_source=False),
}


def results(options):
    paths = sorted((options.folder / "results").glob("[!.]*"))
    table = pd.concat(pd.read_csv(path, dtype={"slide": str}) for path in paths)
    table = table.reindex(columns=table.columns.union(["rate", "steps", "draw"]))
    return table[table.seed.isin(options.seeds)].assign(
        is_first=lambda t: t.seed == options.seeds[0]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--arch", default="mobilenetv3_small_100.lamb_in1k")
    parser.add_argument("--input-size", type=int, default=96)
    parser.add_argument("--source-steps", type=int, default=400)
    parser.add_argument("--longer", type=int, default=1, help="multiplies the baselines' lengths")
    parser.add_argument("--rates", type=float, nargs="+", help="replace the baselines' rates")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--only", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--tables", action="store_true", help="only print what is there")
    options = parser.parse_args()
    sizes = options.arch, options.input_size, options.source_steps, options.longer
    options.folder = WORK / "papers" / "-".join(map(str, sizes))
    for seed in [] if options.tables else options.seeds:
        experiments = [Experiment(options, shift, seed) for shift in HOSPITALS]
        for row, experiment in itertools.product(options.only, experiments):
            ROWS[row](experiment, row)
    print_tables(results(options))


if __name__ == "__main__":
    main()
