"""What the shift score is checked on: real slides, real tiles under changes, and other organs.

DATA is the folder that holds `pcam/`, `kather2016/`, `camelyon17/` and `slides/`. None of the
changes is the `stain-strong` that models are trained and their contexts are recorded with.
"""

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image
from scipy import ndimage

import stainshift
from stainshift.data.patches import tissue_patches
from stainshift.methods import colour_steps
from stainshift.stains.augment.pipeline import Augmentation

FIELDS = {"lymph node": (96, 0.972), "colon": (150, 0.495)}
TILES, _MIN_TILES = 64, 24
_STAINS = ("hed-light", "hed-strong", "hsv-light", "liu", "macenko-jitter")
_DRAWS, _BLURS, _JPEG_QUALITIES = 4, (0.6, 0.9, 1.3, 1.8, 2.5), (30, 10)
_COARSER = (1.5, 2, 3, 4)


@dataclass(frozen=True)
class Case:
    """Stands for a slide. Other organs have no `labels`."""

    kind: str
    name: str
    patches: np.ndarray
    labels: np.ndarray | None = None
    coarser: float = 1


def pixels(table):
    return np.stack([np.asarray(Image.open(path).convert("RGB")) for path in table.path])


def case_of(kind, name, table, limit=TILES):
    table = table.sample(frac=1, random_state=0).head(limit)
    return Case(kind, name, pixels(table), table.label.to_numpy())


def balanced(table, count=TILES):
    shuffled = table.sample(frac=1, random_state=0)
    return shuffled.groupby("label").head(-(-count // table.label.nunique()))


def real_slides(kind, table):
    for name, tiles in table.groupby("slide"):
        if len(tiles) >= _MIN_TILES:
            yield case_of(kind, name, tiles, 2 * TILES)


def single_classes(table):
    for name, tiles in table.groupby("label"):
        yield case_of("one class", name, tiles)


def changed(table):
    """Each change is drawn once for all the tiles, as a slide is stained and scanned once."""
    plain = case_of("", "", balanced(table))
    patches, labels = plain.patches, plain.labels
    strip = np.vstack(list(patches))
    for name in _STAINS:
        change = Augmentation(colour_steps(name), seed=1)
        for draw in range(_DRAWS):
            rgb = change(torch.from_numpy(strip).permute(2, 0, 1)).permute(1, 2, 0).numpy()
            yield Case("stain", f"{name} {draw}", rgb.reshape(patches.shape), labels)
    for centre in range(5):
        restain = stainshift.fit_stain(strip, f"centre-{centre}", "reinhard")
        yield Case("stain", f"centre-{centre}", restain(strip).reshape(patches.shape), labels)
    for sigma in _BLURS:
        soft = ndimage.gaussian_filter(patches, (0, sigma, sigma, 0))
        yield Case("detail", f"blur {sigma}", soft, labels)
    for factor in _COARSER:
        coarse = np.stack([_rescanned(patch, factor) for patch in patches])
        yield Case("detail", f"{factor} times coarser", coarse, labels, factor)
    for quality in _JPEG_QUALITIES:
        yield Case(
            "detail", f"JPEG {quality}", np.stack([_jpeg(p, quality) for p in patches]), labels
        )


def other_organs(organ, data):
    """At the model's own scale, so that the scale does not give them away."""
    side, mpp = FIELDS[organ]
    skin = stainshift.open_slide(Path(data, "slides", "cmu-1-small-region.svs"))
    yield Case("wrong organ", "skin", tissue_patches(skin, side, mpp, TILES))
    if organ == "colon":
        for path in sorted(Path(data, "camelyon17").glob("*/patient*.jpg")):
            region = stainshift.open_slide(path, mpp=0.25)
            patches = tissue_patches(region, side, mpp, TILES)
            yield Case("wrong organ", f"lymph node, {path.parent.name}", patches)
    else:
        tiles = pd.read_csv(table := Path(data, "kather2016", "tiles.csv"))
        for patient, own in tiles[tiles.label != "empty"].groupby("patient"):
            patches = list(_stitched(own, table.parent, round(side * mpp / 0.495), side))
            if len(patches) >= _MIN_TILES:
                chosen = np.random.default_rng(0).permutation(patches)[:TILES]
                yield Case("wrong organ", f"colon, {patient}", chosen)


def _stitched(tiles, folder, field, side):
    """Kather's tiles are smaller than PCam's, so four neighbours make one."""
    paths = {(t.region, t.x, t.y): folder / t.path for t in tiles.itertuples()}
    for region, x, y in paths:
        corners = [(dx, dy) for dx in (0, 150) for dy in (0, 150)]
        if all((region, x + dx, y + dy) in paths for dx, dy in corners):
            canvas = Image.new("RGB", (field, field))
            for dx, dy in corners:
                canvas.paste(Image.open(paths[region, x + dx, y + dy]), (dx, dy))
            yield np.asarray(canvas.resize((side, side), Image.Resampling.BILINEAR))


def _rescanned(patch, factor):
    small = Image.fromarray(patch).resize((round(len(patch) / factor),) * 2, Image.Resampling.BOX)
    return np.asarray(small.resize(patch.shape[:2], Image.Resampling.BILINEAR))


def _jpeg(patch, quality):
    Image.fromarray(patch).save(file := io.BytesIO(), "jpeg", quality=quality)
    return np.asarray(Image.open(file))
