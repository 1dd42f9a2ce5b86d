"""How well restained tissue resembles the five Camelyon17 centres. It needs the real data:

python benchmarks/restaining.py DATA_FOLDER

No scored slide was trained or tuned on. Tuning used Camelyon17, the `normal` slides of Camelyon16,
patients s01 to s05 of Kather 2016, and the skin slide. Each slide is fitted once, on its tiles.
Colours are measured with scikit-image and a plain threshold, not with what the methods use.
"""

import itertools
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from skimage.color import rgb2lab
from skimage.filters import threshold_otsu

import stainshift
from stainshift.core.spacing import evenly
from stainshift.data.patches import tissue_patches

CENTRES = [f"centre-{index}" for index in range(5)]
TILES, SIDE = 12, 256
GLASS_LIGHTNESS = 85
# Hue angles in CIELAB. Eosin's pink and lilac lie below the first.
RED_HUES, RED_CHROMA, REDDEST_PERCENT = (-20, 60), 30, 0.5
GREY = np.array([0.299, 0.587, 0.114])


def tiles_of(path):
    return tissue_patches(stainshift.open_slide(path), SIDE, None, TILES)


def by_slide(items, slide_of):
    groups = defaultdict(list)
    for item in items:
        groups[slide_of(item)].append(item)
    return {
        name: np.stack([item.open().thumbnail() for item in evenly(each, TILES)])
        for name, each in groups.items()
        if len(each) >= TILES
    }


def scored_slides(data):
    nodes = stainshift.load_data(data / "camelyon16")
    colon = stainshift.load_data(data / "kather2016/tiles.csv")
    colon = [i for i in colon if i.patient > "s05" and i.label not in ("empty", "adipose")]
    pcam = by_slide(stainshift.load_data(data / "pcam/test.csv"), lambda item: item.patient)
    return {
        "Camelyon16": list(
            by_slide([i for i in nodes if "normal" not in i.folder], lambda i: i.folder).values()
        ),
        "PCam": evenly(list(pcam.values()), 20),
        "Colon, and head and neck": [
            *by_slide(colon, lambda item: item.patient).values(),
            tiles_of(next(data.glob("slides/tcga*.svs"))),
        ],
    }


def in_lab(tiles):
    """Every third pixel each way, as (tiles, pixels, 3)."""
    return rgb2lab(tiles[:, ::3, ::3].astype(np.float32) / 255).reshape(len(tiles), -1, 3)


def tissue_of(lab):
    return lab[..., 0] < GLASS_LIGHTNESS


def nuclear_contrast(lab, nuclei, tissue):
    return lab[tissue & ~nuclei, 0].mean() - lab[nuclei, 0].mean()


def nuclei_of(lab):
    """The darker of the two classes into which Otsu's threshold splits a tile's tissue."""
    return lab[:, 0] < threshold_otsu(lab[tissue_of(lab), 0])


def chroma(lab):
    return np.hypot(lab[..., 1], lab[..., 2])


def glare(lab):
    """High for a neon colour, which is light and vivid at once."""
    return chroma(lab) * lab[..., 0]


def is_red(lab):
    hue = np.degrees(np.arctan2(lab[..., 2], lab[..., 1]))
    return (hue > RED_HUES[0]) & (hue < RED_HUES[1])


class Centre:
    """What its real images show."""

    def __init__(self, folder):
        images = [in_lab(tiles_of(path)) for path in sorted(folder.glob("*.jpg"))]
        self.mean = np.mean([lab[tissue_of(lab)].mean(axis=0) for lab in images], axis=0)
        self.tiles = np.array([t[tissue_of(t)].mean(axis=0) for t in np.vstack(images)])
        contrasts = [nuclear_contrast(t, nuclei_of(t), tissue_of(t)) for t in np.vstack(images)]
        self.contrasts = min(contrasts), max(contrasts)
        self.chroma = max(np.percentile(chroma(lab[tissue_of(lab)]), 99) for lab in images)
        self.glare = max(np.percentile(glare(lab[tissue_of(lab)]), 99) for lab in images)
        self.lightness = min(np.median(lab[tissue_of(lab), 0]) for lab in images)


def scores(tiles, restainers, centres):
    """A row for each centre. Tissue, nuclei and blood are found in the original."""
    old = in_lab(tiles)
    tissue = tissue_of(old)
    full = np.flatnonzero(tissue.mean(axis=1) > 0.5)
    nuclei = {index: nuclei_of(old[index]) for index in full}
    redness = old[..., 1] + old[..., 2]
    blood = redness >= np.percentile(redness[tissue], 100 - REDDEST_PERCENT)
    blood &= is_red(old) & (chroma(old) > RED_CHROMA)
    for asked, (restain, centre) in enumerate(zip(restainers, centres, strict=True)):
        result = restain(tiles)
        new, greys = in_lab(result), (np.array([tiles, result])[:, :, ::3, ::3] @ GREY)
        distances = [np.linalg.norm(new[tissue].mean(axis=0) - each.mean) for each in centres]
        means = np.array([new[i, tissue[i]].mean(axis=0) for i in full])
        nearest = np.argmin([np.linalg.norm(means - each.mean, axis=1) for each in centres], axis=0)
        contrast = np.median([nuclear_contrast(new[i], nuclei[i], tissue[i]) for i in full])
        correlations = [np.corrcoef(greys[:, i].reshape(2, -1))[0, 1] for i in full]
        yield {
            "centre": CENTRES[asked],
            "nearest": np.argmin(distances) == asked,
            "nearest, by tile": np.mean(nearest == asked),
            "distance": distances[asked],
            "contrast in range": centre.contrasts[0] <= contrast <= centre.contrasts[1],
            "contrast": contrast,
            "blood stays red": is_red(new[blood]).mean() if blood.sum() >= 20 else np.nan,
            "too vivid": (chroma(new[tissue]) > centre.chroma).mean(),
            "neon": (glare(new[tissue]) > centre.glare).mean(),
            "too dark": np.median(new[tissue, 0]) < centre.lightness,
            "median grey correlation": np.median(correlations),
            "lowest grey correlation": min(correlations),
        }


def methods():
    gan, generator = stainshift.load_histaugan(), stainshift.load_histaugan()
    generator.config.tissue_colours = None

    def randomly(model):
        seeds = itertools.count()
        return lambda tiles, name: model.fit(tiles, name, seed=next(seeds))

    return {
        "Macenko, textbook": lambda x, name: stainshift.fit_stain(x, name, "textbook-macenko"),
        "Macenko": stainshift.fit_stain,
        "HistAuGAN, generator alone": generator.fit,
        "HistAuGAN": gan.fit,
        "HistAuGAN, generator alone, random styles": randomly(generator),
        "HistAuGAN, random styles": randomly(gan),
    }


def table(sets, centres, methods):
    return pd.DataFrame(
        {"method": method, "set": name} | row
        for method, fit in methods.items()
        for name, slides in sets.items()
        for tiles in slides
        for row in scores(tiles, [fit(tiles, centre) for centre in CENTRES], centres)
    )


def main(data):
    centres, sets = [Centre(data / "camelyon17" / name) for name in CENTRES], scored_slides(data)
    print("Slides:", {name: len(slides) for name, slides in sets.items()})
    print("Real tiles' contrast:", *(np.round(centre.contrasts) for centre in centres))
    means = np.array([centre.mean for centre in centres])
    nearest = [np.linalg.norm(c.tiles[:, None] - means, axis=-1).argmin(axis=1) for c in centres]
    own = np.mean([np.mean(each == index) for index, each in enumerate(nearest)])
    print(f"Real tiles nearest to their own centre: {own:.1%}")
    rows = table(sets, centres, methods())
    for groups in (["method"], ["method", "set"], ["method", "centre"]):
        print(rows.groupby(groups, sort=False).mean(numeric_only=True).round(3).to_string())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
