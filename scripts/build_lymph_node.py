"""Rebuild the bundled `lymph-node` model, and its card, from both hospitals of PatchCamelyon.

    python scripts/build_lymph_node.py PCAM_FOLDER WORK_FOLDER

The test slides are scored for the card, once the weights are final. A model that is already in
WORK_FOLDER is kept, so the script can be stopped and run again. The context alone is refreshed by

    stainshift context MODEL_FOLDER PCAM_FOLDER/train.csv --overwrite
"""

import sys
from pathlib import Path

import stainshift
from stainshift.core.bundled import BUNDLED
from stainshift.evaluation.results import Level, with_interval
from stainshift.models.saving import save_model
from stainshift.training.cards import classifier_card

NAME = "lymph-node"
SETTINGS = {"tissue": "lymph node", "input_size": 128, "validation": 0}

CARD_END = """
The tiles come from two hospitals, Radboud and Utrecht.

## What the map means

A patch is `tumour` if its **central third** (32 px, 31 µm) holds any metastasis of breast cancer.
The rest of the patch is only context. So a cell of the heatmap speaks for its centre, and at the
default stride eight ninths of the tissue is never judged: a small deposit can lie between centres.
`--stride 0.333` covers everything, and takes nine times as long. The share of patches called
`tumour` is not an area of tumour, since one tumour cell in the centre is enough.

## Accuracy

By tile, on test slides that had no part in training or in choosing the weights. In brackets are
95 % intervals over slides. A tile is called `tumour` above a probability of 0.5.

| Hospital | Slides | Tiles | Balanced accuracy | Sensitivity | Specificity |
|---|---|---|---|---|---|
{rows}

## Limits

- Both hospitals are in the training data, so this is not a measure of accuracy on yours. Audit it.
- It misses a quarter of Radboud's tumour tiles and a seventh of Utrecht's.
- About half of the test tiles are tumour. On a whole slide nearly all are normal, so at this
  specificity **every slide will show false tumour patches**. It cannot call a node negative or
  positive, and it was not tested on isolated tumour cells or by the size of a deposit.
- It has seen only sentinel nodes of breast cancer. Lymphoma, other metastases, treated nodes and
  other organs are still given one of the two classes. The shift score does not always warn: it
  missed a slide of skin, and over half of the colon samples of under 40 tiles.

## Credit

Tiles: PatchCamelyon, Veeling et al., *Rotation equivariant CNNs for digital pathology*, MICCAI
2018, CC0; re-encoded as JPEG. Slides and pathologists' outlines: Camelyon16, Ehteshami Bejnordi et
al., JAMA 318:2199 (2017). The test slides' hospitals are from FLamby's table of Camelyon16.
Starting weights: ImageNet-1k, from timm (Apache-2.0). Rebuild with `scripts/build_lymph_node.py`.
"""


def table_row(site, tiles):
    level = stainshift.evaluate(NAME, tiles).patches
    scores, figures = level.scores[0], [(level, "balanced_accuracy")]
    for name in ("tumour", "normal"):
        own = scores.truth == scores.classes.index(name)
        figures.append((Level([scores.subset(own)], level.patients[own]), "accuracy"))
    cells = [
        with_interval(getattr(each.scores[0], metric), each.interval(each.scores[0], metric))
        for each, metric in figures
    ]
    counts = f"{len(set(level.patients))} | {len(level.patients):,}"
    return f"| {site.title()} | {counts} | {' | '.join(cells)} |"


def main(pcam, work):
    items, tests = (stainshift.load_data(pcam / name) for name in ("train.csv", "test.csv"))
    if not (trained := work / "trained").exists():
        stainshift.train(items, trained, **SETTINGS)
    model, folder = stainshift.load_classifier(trained), BUNDLED / "classifiers" / NAME
    card = classifier_card(NAME, model.config)
    # Saved first, so that the card's figures are those of the 16-bit weights that ship.
    save_model(folder, model.config, model.network, card, compact=True, overwrite=True)
    sites = sorted({item.site for item in tests})
    rows = [table_row(site, [item for item in tests if item.site == site]) for site in sites]
    card += CARD_END.format(rows="\n".join(rows))
    save_model(folder, model.config, model.network, card, compact=True, overwrite=True)
    stainshift.update_context(folder, items, overwrite=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
