"""Rebuild the bundled `colon-tissue` model, and its card, with the default recipe.

    python scripts/build_colon_tissue.py KATHER2016/tiles.csv WORK_FOLDER

Six models are trained: one on every patient, and five for cross-validation. Those already in
WORK_FOLDER are kept, so the script can be stopped and run again.
"""

import sys
from pathlib import Path

import numpy as np

import stainshift
from stainshift.core.bundled import BUNDLED
from stainshift.evaluation.metrics import Scores
from stainshift.models.saving import save_model
from stainshift.training.cards import classifier_card

FOLDS = 5

CARD_END = """
## Accuracy

**Balanced accuracy {scores.balanced_accuracy:.3f}** (accuracy {scores.accuracy:.3f}), pooled over
{folds}-fold cross-validation by patient: each tile was scored once, by a model that was trained in
the same way and never saw its patient. These weights were then trained on all ten patients.

| Class | Recall |
|---|---|
{recalls}

All tiles come from one laboratory, so this is not a measure of accuracy on yours. The backbone was
chosen from two candidates on three of these patients. `complex` is stroma with single tumour cells
or immune cells, `debris` includes necrosis, blood and mucus, and `empty` is glass. There is no
class for muscle or anything else: such tissue is still given one of the eight.

## Credit

Tiles and labels: Kather et al., *Multi-class texture analysis in colorectal cancer histology*,
Sci Rep 6:27988 (2016), doi:10.5281/zenodo.53169, CC BY 4.0; re-encoded as JPEG. Starting weights:
ImageNet-1k, from timm (Apache-2.0). Rebuild with `scripts/build_colon_tissue.py`.
"""


def trained(items, folder):
    if not folder.exists():
        stainshift.train(items, folder, tissue="colon", validation=0)
    return stainshift.load_classifier(folder)


def main(table, work):
    items = stainshift.load_data(table)
    model = trained(items, work / "all")
    patients = sorted({item.patient for item in items})
    folds = []
    for fold in range(FOLDS):
        held_out = patients[fold::FOLDS]
        rest = [item for item in items if item.patient not in held_out]
        scored = [item for item in items if item.patient in held_out]
        scores = stainshift.evaluate(trained(rest, work / f"fold-{fold}"), scored).scores
        print(held_out, scores.recall, flush=True)
        folds.append((scores.truth, scores.probabilities))
    scores = Scores(model.classes, *map(np.concatenate, zip(*folds, strict=True)))
    recalls = "\n".join(f"| {name} | {value:.3f} |" for name, value in scores.recall.items())
    card = classifier_card("colon-tissue", model.config)
    card += CARD_END.format(scores=scores, folds=FOLDS, recalls=recalls)
    folder = BUNDLED / "classifiers" / "colon-tissue"
    save_model(folder, model.config, model.network, card, compact=True, overwrite=True)
    stainshift.update_context(folder, items, overwrite=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
