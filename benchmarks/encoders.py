"""How well a linear head on each encoder carries over to another lab.

python benchmarks/encoders.py DATA_FOLDER ENCODER ...

The first row is the ImageNet start of `he-small`, at the same input size. Each head is fitted on
the source lab, with the penalty that does best on that lab's own held-out tiles.
"""

import sys

import numpy as np
import pandas as pd
from adaptation_data import HOSPITALS, SHIFTS, split_of
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import stainshift
from stainshift.slides.patches import PatchShape

START, SOURCE_TILES, PENALTIES = "mobilenetv3_large_100.ra_in1k", 1500, (0.003, 0.03)


def accuracies(encoder, data):
    known = {}

    def of(table):
        new = [path for path in table.path if path not in known]
        if new:
            known.update(
                zip(new, encoder(np.stack([np.asarray(Image.open(p)) for p in new])), strict=True)
            )
        return np.stack([known[path] for path in table.path]), table.label

    def score(head, tables):
        return np.mean([balanced_accuracy_score(y, head.predict(x)) for x, y in map(of, tables)])

    for shift in SHIFTS:
        split = split_of(shift, data, 0)
        source = of(split.source.sample(frac=1, random_state=0).head(SOURCE_TILES))
        heads = [
            make_pipeline(
                StandardScaler(), LogisticRegression(C=c, class_weight="balanced", max_iter=300)
            )
            for c in PENALTIES
        ]
        best = max((head.fit(*source) for head in heads), key=lambda h: score(h, [split.home]))
        yield score(
            best, [split.test] if shift in HOSPITALS else [pd.concat([split.target, split.test])]
        )


if __name__ == "__main__":
    start = stainshift.load_encoder(START)
    start.shape = PatchShape(80, 160, (128, 128))
    print(f"| Encoder | {' | '.join(SHIFTS)} | Error against the start: PCam; colon |")
    print("|---" * (len(SHIFTS) + 2) + "|")
    errors = {}
    for encoder in (start, *map(stainshift.load_encoder, sys.argv[2:])):
        found = np.array(list(accuracies(encoder, sys.argv[1])))
        errors[encoder] = np.array([1 - part.mean() for part in np.split(found, [len(HOSPITALS)])])
        ratios = "; ".join(f"{ratio:.2f}" for ratio in errors[encoder] / errors[start])
        print(
            f"| {encoder.name} | {' | '.join(f'{100 * x:.1f}' for x in found)} | {ratios} |",
            flush=True,
        )
