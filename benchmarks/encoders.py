"""How well a linear head on each encoder carries over to another lab.

python benchmarks/encoders.py DATA_FOLDER ENCODER ...

The first rows are the ImageNet start of `he-small`, at the same input size: its usual features,
and the stages that `he-small` pools. Each head is fitted on the source lab as `train --encoder`
fits it, with the penalty that does best on that lab's own held-out tiles.
"""

import sys

import numpy as np
from adaptation_data import HOSPITALS, SHIFTS, split_of
from PIL import Image
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import stainshift
from stainshift.inference.unfamiliarity import fit_subspace, unfamiliarity
from stainshift.models.calls import uncertainty
from stainshift.models.encoder import Encoder
from stainshift.models.stage_pooling import SIDE, WIDTH, StagePooling
from stainshift.slides.patches import PatchShape
from stainshift.training.linear_head import PENALTIES, balanced_log_loss, fit_heads

START, SOURCE_TILES = "mobilenetv3_large_100.ra_in1k", 1500


class PlainStages(StagePooling):
    def forward(self, images):
        return self.pooled(images)


def starts():
    start, stages = stainshift.load_encoder(START), PlainStages(0).eval()
    start.shape = PatchShape(80, 160, (SIDE, SIDE))
    stages.load_state_dict(start.network.state_dict(), strict=False)
    return [start, Encoder("Its early stages", stages, WIDTH, start.shape, start.standardisation)]


def scores(encoder, data):
    """For each shift, on the other lab's test patients: the balanced accuracy, and the AUROC with
    which uncertainty and unfamiliarity find wrong calls."""
    known = {}

    def of(table):
        if new := [path for path in table.path if path not in known]:
            tiles = np.stack([Image.open(path) for path in new])
            known.update(zip(new, encoder(tiles), strict=True))
        classes = np.unique(split.source.label).searchsorted(table.label)
        return np.stack([known[path] for path in table.path]), classes

    for shift in SHIFTS:
        split = split_of(shift, data, 0)
        source = of(split.source.sample(frac=1, random_state=0).head(SOURCE_TILES))
        (home, home_truth), (features, truth) = of(split.home), of(split.test)
        heads = fit_heads(*source, PENALTIES)
        found = min(heads, key=lambda head: balanced_log_loss(head(home), home_truth))(features)
        layers = uncertainty(found), unfamiliarity(features, fit_subspace(source[0]))
        is_wrong = found.argmax(1) != truth
        accuracy = balanced_accuracy_score(truth, found.argmax(1))
        yield accuracy, *(roc_auc_score(is_wrong, layer) for layer in layers)


if __name__ == "__main__":
    print(
        f"| Encoder | {' | '.join(SHIFTS)} | Mean error: PCam; colon "
        "| Wrong calls in PCam: uncertainty; unfamiliarity |"
    )
    print("|---" * (len(SHIFTS) + 3) + "|")
    for encoder in (*starts(), *map(stainshift.load_encoder, sys.argv[2:])):
        accuracy, *layers = np.array(list(scores(encoder, sys.argv[1]))).T
        errors = (100 - 100 * part.mean() for part in np.split(accuracy, [len(HOSPITALS)]))
        cells = [
            *(f"{100 * each:.1f}" for each in accuracy),
            "; ".join(f"{each:.1f}" for each in errors),
            "; ".join(", ".join(f"{x:.2f}" for x in each[: len(HOSPITALS)]) for each in layers),
        ]
        print(f"| {encoder.name} | {' | '.join(cells)} |", flush=True)
