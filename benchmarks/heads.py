"""Heads on a frozen encoder: attention pooling, painting, similar patches, and a second heatmap.

python benchmarks/heads.py DATA_FOLDER ENCODER [PART ...]

Times are CPU times, so run it with STAINSHIFT_THREADS=1 and OMP_NUM_THREADS=1.
"""

import os
import shutil
import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import inputs
import numpy as np
import pandas as pd
from peers import WORK, probe
from PIL import Image
from sklearn.metrics import roc_auc_score

import stainshift
from stainshift.core.progress import finish, returned
from stainshift.data.strokes import Painting
from stainshift.inference.neighbours import PatchIndex, SlideIndex
from stainshift.inference.slide_features import Encoding, SlideFeatures
from stainshift.inference.store import Chunk, Description, FeatureStore
from stainshift.models.attention import pooled
from stainshift.slides.grid import PatchGrid
from stainshift.slides.quality import CellQuality, Status
from stainshift.training.examples import Bag
from stainshift.training.heads import fit_to_bags
from stainshift.training.linear_head import PENALTIES, fit_heads
from stainshift.training.painting import LiveSlide, Painter

DATA, ENCODER = Path(sys.argv[1]), sys.argv[2]
BAG, TUMOUR_IN_BAG, TEST_BAGS = 100, 5, 400


def timed(work):
    start = time.process_time()
    return work(), time.process_time() - start


def pcam(part):
    """The table, and the features of its tiles."""
    table = pd.read_csv(DATA / "pcam" / f"{part}.csv")
    path = WORK / "heads" / f"{Path(ENCODER).name}-{part}.npy"
    if not path.exists():
        encoder = stainshift.load_encoder(ENCODER).with_field(96, 0.972)
        batches = (table.path[start : start + 256] for start in range(0, len(table), 256))
        tiles = ([Image.open(DATA / "pcam" / name) for name in batch] for batch in batches)
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, np.concatenate([encoder(np.stack(each)) for each in tiles]))
    return table.assign(is_tumour=table.label != "normal"), np.load(path)


def draw_bags(table, count, random):
    """Rows of the table, from one hospital for each bag. Every second bag is positive."""
    sites, bags = sorted(set(table.site)), []
    for number in range(count):
        own, tumour = table[table.site == sites[number // 2 % 2]], TUMOUR_IN_BAG * (number % 2)
        kinds = (own.index[own.is_tumour], tumour), (own.index[~own.is_tumour], BAG - tumour)
        bags.append(np.concatenate([random.choice(*kind, replace=False) for kind in kinds]))
    return np.array(bags), np.arange(count) % 2


def attention():
    """Both methods see only the bags' labels. The vote's penalty is chosen on validation bags."""
    (train, seen), (test, unseen) = pcam("train"), pcam("test")
    tested, truth = draw_bags(test, TEST_BAGS, np.random.default_rng(0))
    print(
        "| Training bags | Seed | Attention: AUC, accuracy | Vote: AUC of its share, accuracy "
        "| Tile AUC of the attention, of the head |\n|---|---|---|---|---|"
    )
    for count, seed in [(100, 0), (400, 0), (400, 1), (400, 2)]:
        random = np.random.default_rng(seed)
        is_spare = random.random(len(train)) < 0.2
        rows, classes = draw_bags(train[~is_spare], count, random)
        checked, checks = draw_bags(train[is_spare], 200, random)
        bags = [Bag("", number, lambda r=r: seen[r]) for number, r in enumerate(rows)]
        fitted = returned(fit_to_bags(bags, ["normal", "tumour"], classes, "slides", seed))
        scores, chances = fitted.attention(unseen), fitted.head(unseen)
        ours = np.array([pooled(scores[bag], chances[bag])[1] for bag in tested])

        def shares(head, features, bags):
            return (head(features)[:, 1] > 0.5)[bags].mean(axis=1)

        heads = fit_heads(seen[rows.ravel()], classes.repeat(BAG), (1e3, 100, 10, *PENALTIES[:2]))
        best = max(heads, key=lambda head: roc_auc_score(checks, shares(head, seen, checked)))
        figures = [
            f"{roc_auc_score(truth, each):.3f}, {np.mean((each > 0.5) == truth):.3f}"
            for each in (ours, shares(best, unseen, tested))
        ]
        by_tile = (f"{roc_auc_score(test.is_tumour, x):.3f}" for x in (scores, chances[:, 1]))
        print(f"| {count} | {seed} | {' | '.join(figures)} | {', '.join(by_tile)} |", flush=True)


def stored(folder, features, side):
    """A slide's store of `side` x `side` patches, whose features `features(rows)` gives."""
    slide = stainshift.open_slide(DATA / "slides" / "cmu-1-small-region.svs")
    encoder, grid = stainshift.load_encoder(ENCODER), PatchGrid(*[8 * side] * 2, 0.5, 8, 8, True)
    quality = CellQuality(
        grid, np.full(grid.shape, Status.PENDING, np.uint8), np.ones(grid.shape, np.float32)
    )
    facts = {"sampled": 0, "colour": None, "sharpness": None, "precision": "float32"}
    about = Description(encoder=ENCODER, width=encoder.width, grid=grid, count=side**2, **facts)
    store = FeatureStore.create(folder / "0.zarr", about, quality, np.empty((0, encoder.width)))
    for index in store.chunks:
        cells = store.cells_of(index)
        status = np.full(len(cells), Status.SCORED, np.uint8)
        store.write(index, Chunk(cells, status, features(cells @ (side, 1))))
    return SlideFeatures(slide, encoder, Encoding(), store)


def hundred_thousand(folder):
    """Synthetic features: mixtures of two real tiles'."""
    real, random = pcam("train")[1], np.random.default_rng(0)
    return stored(
        folder, lambda rows: real[random.integers(len(real), size=(2, len(rows)))].mean(0), 317
    )


def painting():
    """From the end of a stroke to the new map, saving included. Labels are random, which is the
    slowest to fit."""
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        live = finish(LiveSlide(hundred_thousand(Path(folder))).fill())
        for classes in (2, 4, 8):
            painter = Painter(
                Painting.new(Path(folder, str(classes)), ENCODER), live.features.encoder
            )
            for index in range(classes):
                painter.painting.name_class(index, f"class {index}")
            labels, times = np.zeros(live.grid.shape, np.uint8), []
            for number, (y, x) in enumerate(np.random.default_rng(0).integers(300, size=(24, 2))):
                labels[y : y + 10, x : x + 15] = number % classes + 1
                start = time.process_time()
                painter.painting.paint(live.painted, live.grid, labels)
                next(steps := painter.update(live))
                times.append(time.process_time() - start)
            later = timed(partial(finish, steps))[1]
            print(
                f"{len(live.cells):,} patches, {classes} classes, 24 strokes of 150 patches: "
                f"median {statistics.median(times[classes:]):.2f} s, "
                f"slowest {max(times[classes:]):.2f} s, accuracy {later:.2f} s later"
            )


def recall(features, count=10, queries=100):
    values, index = np.asarray(features), PatchIndex([], []).including(features)
    values /= np.linalg.norm(values, axis=1, keepdims=True)
    rows, corners = np.random.default_rng(0).permutation(len(values))[:queries], features.coords
    hits = 0
    for row, cosines in zip(rows, values[rows] @ values.T, strict=True):
        exact = {tuple(each) for each in corners[np.argsort(-cosines)[1 : count + 1]].tolist()}
        hits += len(
            exact & {each.box[:2] for each in index.like(features, *corners[row] + 1, count)}
        )
    return hits / count / queries


def similar():
    """The million are ten linked copies of one store, so the disk's cache is warm."""
    real = np.concatenate([pcam(part)[1] for part in ("train", "test")])
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        side = int(len(real) ** 0.5)
        found = recall(stored(Path(folder), real.__getitem__, side))
        print(f"Recall of 10 among {side**2:,} tiles: {found:.3f}")
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        first = hundred_thousand(Path(folder))
        print(f"Indexing 100,000 patches, once: {timed(lambda: SlideIndex.of(first))[1]:.1f} s")
        print(f"Recall of 10 among those synthetic ones: {recall(first):.3f}")
        index = PatchIndex([], [])
        for number in range(1, 11):
            copy = shutil.copytree(
                first.store.path, f"{folder}/{number}.zarr", copy_function=os.link
            )
            other = SlideFeatures(
                first.slide, first.encoder, first.encoding, FeatureStore(Path(copy))
            )
            index = index.including(other)
        times = [timed(lambda row=row: index.nearest(row, 24))[1] for row in real[:20]]
        size = sum(
            x.codes.nbytes + x.rows.nbytes + x.axes.nbytes + x.store.cells.nbytes
            for x in index.slides
        )
        print(
            f"{sum(len(x.rows) for x in index.slides):,} patches: "
            f"median {statistics.median(times):.3f} s, "
            f"slowest {max(times):.3f} s, {size / 1e6:.0f} MB"
        )


def second_head():
    path = inputs.real_slide(DATA / "camelyon17", 16384, 0.5)
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        os.environ["STAINSHIFT_HOME"] = folder
        small = DATA / "slides" / "cmu-1-small-region.svs"
        tiles = stainshift.load_data(DATA / "kather2016" / "tiles.csv")[::5]
        models = []
        for number, positive in enumerate(sorted({tile.label for tile in tiles})[:2]):
            shape = stainshift.load_encoder(ENCODER).shape
            options = {"patch_size": shape.detail, "patch_mpp": shape.microns / shape.detail}
            out = Path(folder, str(number))
            models.append(
                stainshift.train(tiles, out, encoder=ENCODER, positive=positive, **options)
            )
        stainshift.heatmap(small, models[0])  # Compiles the kernels.
        (found, first), (_, second), (_, third) = (
            timed(lambda m=model: stainshift.heatmap(path, m)) for model in (*models, models[0])
        )
        print(
            f"{len(found.scored_cells):,} patches: first heatmap {first:.1f} s, another head "
            f"{second:.3f} s ({first / second:.0f}x), the first again {third:.3f} s"
        )


def peer():
    for name, side in (("resnet18.a1_in1k", 4096), ("vit_small_patch14_dinov2.lvd142m", 2048)):
        path = inputs.real_slide(DATA / "camelyon17", side, 0.5)
        ours = probe(None, "encoding.py", "ours", path, name, "float32", "bfloat16")
        theirs = probe("lazyslide", "encoding.py", "peer", path, name, 32, 8)
        print(f"{name}, patches/s. Ours by precision: {ours}. LazySlide by batch size: {theirs}")


def memory():
    for side in (5120, 16384):
        path = inputs.real_slide(DATA / "camelyon17", side, 0.5)
        found = probe(None, "encoding.py", "ours", path, ENCODER, "float32")
        print(f"{side} px: {found['float32']:.0f} patches/s, {found['gb']:.2f} GB at most")


if __name__ == "__main__":
    WORK.mkdir(exist_ok=True)
    for part in (attention, painting, similar, second_head, peer, memory):
        if part.__name__ in sys.argv[3:] or len(sys.argv) == 3:
            part()
