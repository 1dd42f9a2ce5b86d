"""HistAuGAN's figures. They need the real data:

python benchmarks/histaugan.py DATA_FOLDER [PART ...]

The bundled recipe is trained on four images of each Camelyon17 centre, and scored on 96 px crops,
which do not overlap, of the other two.
"""

import sys
import time
from pathlib import Path

import numpy as np
import torch
from peers import WORK, report, run_parts
from PIL import Image
from sklearn.ensemble import RandomForestClassifier

import stainshift
from stainshift.data.patches import by_domain, tissue_patches
from stainshift.domain_shift.diversity import colour_features, mixing
from stainshift.domain_shift.labs import TILE_SIDE
from stainshift.domain_shift.report import colour_spread
from stainshift.histaugan.config import GanConfig
from stainshift.histaugan.model import HistAuGAN, new_translator
from stainshift.histaugan.styles import Style, random_attribute
from stainshift.stains.matching import Dose

DATA = Path(sys.argv.pop(1))
CENTRES = by_domain(stainshift.load_data(DATA / "camelyon17", mpp=0.25))
TRAINING = [item for items in CENTRES.values() for item in items[:-2]]
HELD_OUT = [item for items in CENTRES.values() for item in items[-2:]]
CROP, DRAWS = TILE_SIDE, 10


def held_out_model():
    if not (WORK / "gan").exists():
        start = time.perf_counter()
        stainshift.train_gan(TRAINING, WORK / "gan")
        report("Training fast", f"{(time.perf_counter() - start) / 60:.1f} min")
    return stainshift.load_histaugan(WORK / "gan")


def crops_of(items):
    """The crops, and for each its image and its centre."""
    crops = [tissue_patches(item.open(), CROP, None, 64) for item in items]
    images = np.repeat(np.arange(len(items)), [len(each) for each in crops])
    return (
        np.concatenate(crops),
        images,
        np.array([list(CENTRES).index(i.folder) for i in items])[images],
    )


def restyled(gan, fits, crops, images, rng, mix):
    """A style of its own for every crop, through the map fitted to its whole image."""
    pairs = [rng.permutation(len(gan.domains))[:2] for _ in crops]
    results = []
    for crop, image, (a, b) in zip(crops, images, pairs, strict=True):
        names, attribute = (
            (gan.domains[a], gan.domains[b]),
            random_attribute(int(rng.integers(2**31))),
        )
        style = Style.between(gan.config, *names, rng.random() * mix, attribute)
        results.append(fits[image].restainer(style, Dose())(crop))
    return np.stack(results), np.array(pairs)[:, 0]


def augmented(crops, name, seed, **options):
    transform = stainshift.augmentation(name, seed, geometric=False, **options)
    return transform(torch.from_numpy(crops).permute(0, 3, 1, 2)).permute(0, 2, 3, 1).numpy()


def centre_classifier():
    crops, _, centres = crops_of(TRAINING)
    return RandomForestClassifier(300, random_state=0).fit(colour_features(crops), centres)


def grey_correlation(*pair):
    return np.corrcoef([np.asarray(Image.fromarray(rgb).convert("L")).ravel() for rgb in pair])[
        0, 1
    ]


def domains():
    gan, (crops, images, centres) = held_out_model(), crops_of(HELD_OUT)
    fits, rng = [gan.fitted_to(item.path) for item in HELD_OUT], np.random.default_rng(0)
    discrete = [restyled(gan, fits, crops, images, rng, mix=False) for _ in range(DRAWS)]
    seeds, every = range(DRAWS), {"gan": gan, "probability": 1.0}
    variants = {
        "no augmentation": [crops] * DRAWS,
        "HSV": [augmented(crops, "hsv-strong", seed) for seed in seeds],
        "discrete domains": [each for each, _ in discrete],
        "interpolated domains": [
            restyled(gan, fits, crops, images, rng, mix=True)[0] for _ in seeds
        ],
        "discrete, training transform": [augmented(crops, "histaugan", s, **every) for s in seeds],
        "interpolated, training transform": [
            augmented(crops, "histaugan-mix", s, **every) for s in seeds
        ],
    }
    for name, draws in variants.items():
        scores = [mixing(colour_features(each), centres, seed) for seed, each in enumerate(draws)]
        diversity, ceiling = np.mean([(each.diversity, each.ceiling) for each in scores], axis=0)
        report(f"Mean local diversity, {name}", f"{diversity:.3f}", f"ceiling {ceiling:.3f}")

    made, asked = (np.concatenate(parts) for parts in zip(*discrete, strict=True))
    made, forest = colour_features(made), centre_classifier()
    ours, real = forest.score(made, asked), forest.score(colour_features(crops), centres)
    report("Assigned to the requested centre", f"{ours:.1%}", f"real crops {real:.1%}", ours / real)
    everything, _, all_centres = crops_of(TRAINING + HELD_OUT)
    real_features = colour_features(everything)
    for centre, name in enumerate(gan.domains):
        ours = colour_spread(made[asked == centre], asked[asked == centre])
        real = colour_spread(
            real_features[all_centres == centre], all_centres[all_centres == centre]
        )
        report(f"Colour spread within {name}", f"{ours:.1f}", f"real crops {real:.1f}")


def structure():
    gan, rng = held_out_model(), np.random.default_rng(0)
    sets = {
        "held-out Camelyon17": [[item] for item in HELD_OUT],
        "Camelyon16": list(by_domain(stainshift.load_data(DATA / "camelyon16")).values()),
        "real slides": [stainshift.load_data(path) for path in sorted(DATA.glob("slides/*.svs"))],
    }
    for name, sources in sets.items():
        correlations = []
        for items in sources:
            fitted = gan.fitted_to(items)
            tiles = np.concatenate([tissue_patches(item.open(), 256, None, 100) for item in items])
            for domain in gan.domains:
                style = gan.style(domain, seed=int(rng.integers(2**31)))
                correlations += map(grey_correlation, tiles, fitted.restainer(style, Dose())(tiles))
        median, fifth = np.percentile(correlations, (50, 5))
        report(f"Grey correlation, {name}: median; 5th percentile", f"{median:.3f}; {fifth:.3f}")

    # The inside of fat cells, and glass: whatever is within 12 levels of the slide's white.
    tiles = [i for i in stainshift.load_data(DATA / "kather2016/tiles.csv") if i.patient == "s06"]
    fitted = gan.fitted_to(tiles)
    for label in ("empty", "adipose"):
        rgb = np.stack([item.open().thumbnail() for item in tiles if item.label == label][:100])
        is_clear = (rgb >= np.array(fitted.white) - 12).all(axis=-1)
        styled = [
            fitted.restainer(gan.style(domain, seed=1), Dose())(rgb) for domain in gan.domains
        ]
        change = np.abs(np.array(styled, int) - rgb)
        worst, whole = change[:, is_clear].max(), change.mean(axis=(1, 2, 3, 4)).max()
        report(
            f"Change of {label} tiles: largest in clear areas; mean of whole tiles",
            f"{worst}; {whole:.1f}",
        )


def narrowed():
    """The paper preset at an eighth of its width, after one step and after a few minutes."""
    crops, forest = crops_of(HELD_OUT)[0], centre_classifier()
    options = {"preset": "paper", "width": 8, "crop": 64, "batch_size": 4, "learning_rate": 5e-4}
    for steps in (1, 2000):
        if not (folder := WORK / f"narrowed-{steps}").exists():
            stainshift.train_gan(TRAINING, folder, steps=steps, **options)
        gan, hits, correlations = stainshift.load_histaugan(folder), [], []
        for crop, centre in zip(
            crops, np.random.default_rng(0).integers(5, size=len(crops)), strict=True
        ):
            styled = gan.fit(crop, gan.domains[centre])(crop)
            hits.append((colour_features(styled[None])[0], centre))
            correlations.append(grey_correlation(crop, styled))
        hit = forest.score(*map(np.array, zip(*hits, strict=True)))
        title = f"Narrowed paper, {steps} steps: assigned to the requested centre; grey correlation"
        report(title, f"{hit:.1%}; {np.median(correlations):.3f}", "chance 20.0%")


def seconds(job, repeats):
    job()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return np.median(times)


def rendering():
    """One 512 px tile with no margin, at the published size. Random weights cost the same."""
    tile = HELD_OUT[0].open().read(0, 0, 512, 512)
    config = GanConfig.unmeasured(list(CENTRES), preset="paper", width=64)
    paper = HistAuGAN("paper", config, new_translator(config))
    images = torch.rand(1, 3, 512, 512) * 2 - 1
    attribute, domain = torch.zeros(1, 8), torch.eye(5)[:1]
    with torch.inference_mode():
        plain = seconds(
            lambda: paper.translator.generate(paper.translator.content(images), attribute, domain),
            3,
        )
    fitted, style = paper.fitted_to(HELD_OUT[0].path), paper.style("centre-2")
    trunk, fast = fitted.trunk_of(tile[None]), stainshift.load_histaugan().fit(tile, "centre-2")
    jobs = {
        "fast": (lambda: fast(tile), 50),
        "paper, first style": (lambda: fitted.decode(fitted.trunk_of(tile[None]), style), 3),
        "paper, each further style": (lambda: fitted.decode(trunk, style), 7),
    }
    for name, job in jobs.items():
        ours = seconds(*job)
        report(
            f"Rendering, {name}",
            f"{1e3 * ours:.1f} ms",
            f"plain float32 {1e3 * plain:.0f} ms",
            plain / ours,
        )


if __name__ == "__main__":
    run_parts(domains, structure, narrowed, rendering)
