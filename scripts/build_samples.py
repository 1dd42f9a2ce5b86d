"""Rebuild `sample_data/`: nine synthetic slides, their ground truth, and the two demo models.

python scripts/build_samples.py
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import shapely
from PIL import Image

import stainshift
from stainshift.core.output import write_table
from stainshift.data.annotations import geojson
from stainshift.data.items import Item
from stainshift.models.saving import save_model
from stainshift.samples.anatomy import CLASSES, GLASS, MAP_MPP, grow_specimen
from stainshift.samples.generator import LABS
from stainshift.slides.geometry import Box
from stainshift.training.cards import classifier_card

FOLDER = Path(__file__).parent.parent / "sample_data"
HIGH_GRADE_SHARES = (0.4, 0.0, 0.85)
PATCH = 96
MODELS = {"demo": (list(LABS), "stain-strong"), "demo-one-lab": (["lab-a"], "geometric")}


def outlines(truth):
    areas = {}
    for index, name in enumerate(CLASSES):
        y, x = np.nonzero(truth == index)
        if len(x):
            squares = shapely.box(x, y, x + 1, y + 1)
            areas[name] = shapely.transform(
                shapely.union_all(squares).simplify(0.8), lambda p: p * MAP_MPP
            )
    return areas


def write_cohort():
    rows = []
    for lab in LABS:
        shutil.rmtree(FOLDER / lab, ignore_errors=True)
        for share in HIGH_GRADE_SHARES:
            patient = f"synthetic-{len(rows) + 1}"
            slide, truth = f"{lab}/{patient}.tiff", f"{lab}/{patient}.geojson"
            specimen = stainshift.write_synthetic_slide(
                FOLDER / slide, lab=lab, high_grade_share=share, seed=len(rows), quality=70
            )
            geojson.write(FOLDER / truth, outlines(specimen.truth), Box(0, 0, 0, 0))
            label = "high-grade" if share else "low-grade"
            rows.append(
                {"path": slide, "label": label, "patient": patient, "site": lab}
                | {"tissue": "synthetic", "annotations": truth}
            )
        write_table(FOLDER / f"{lab}.csv", rows[-len(HIGH_GRADE_SHARES) :], overwrite=True)
    write_table(FOLDER / "cohort.csv", rows, overwrite=True)


def training_tiles(folder):
    """From other specimens than the cohort's."""
    cells = round(PATCH / MAP_MPP)
    for seed in range(100, 104):
        specimen = grow_specimen(2048, 1536, 1.0, seed, 0.5)
        for lab, colours in LABS.items():
            rgb = colours.stain(specimen.stains)
            for y in range(0, 1536 - PATCH, 64):
                for x in range(0, 2048 - PATCH, 64):
                    top, left = round(y / MAP_MPP), round(x / MAP_MPP)
                    truth = specimen.truth[top : top + cells, left : left + cells]
                    counts = np.bincount(truth[truth != GLASS], minlength=len(CLASSES))
                    if counts.max() >= max(0.7 * counts.sum(), 0.15 * truth.size):
                        path = folder / f"{lab}-{seed}-{x}-{y}.jpg"
                        Image.fromarray(rgb[y : y + PATCH, x : x + PATCH]).save(path, quality=70)
                        yield Item(path, CLASSES[counts.argmax()], str(seed), site=lab, mpp=1.0)


def write_models(scratch):
    tiles = list(training_tiles(scratch))
    for name, (labs, augment) in MODELS.items():
        model = stainshift.train(
            [tile for tile in tiles if tile.site in labs],
            scratch / name,
            arch="lcnet_050",
            validation=0,
            pretrained=False,
            augment=augment,
            steps=700,
            learning_rate=4e-3,
            tissue="synthetic sample",
        )
        card = classifier_card(name, model.config)
        card += f"\nEvery tile is synthetic, and stained like: {', '.join(labs)}.\n"
        save_model(
            FOLDER / "models" / name,
            model.config,
            model.network,
            card,
            compact=True,
            overwrite=True,
        )


if __name__ == "__main__":
    write_cohort()
    with tempfile.TemporaryDirectory() as scratch:
        write_models(Path(scratch))
