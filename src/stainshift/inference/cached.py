"""Scoring patches that are in the cache, as training and adaptation do."""

from dataclasses import dataclass, replace

import numpy as np

from stainshift.data.patch_sets import Indices, PatchSet
from stainshift.inference.pipeline import Pipeline
from stainshift.models.classifier import Predictor
from stainshift.models.engine import Features
from stainshift.slides.patches import Patches, PatchShape


@dataclass(frozen=True, eq=False)
class _Cached:
    patches: PatchSet
    rows: Indices
    turns: int

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: slice) -> "_Cached":
        return replace(self, rows=self.rows[rows])

    def read(self, shape: PatchShape) -> Patches:
        """Patches that were cut larger, for random crops, give their centre."""
        (height, width), rgb = shape.size, self.patches.read(self.rows)
        top, left = (rgb.shape[1] - height) // 2, (rgb.shape[2] - width) // 2
        centres = rgb[:, top : top + height, left : left + width]
        return Patches.of(np.rot90(centres, self.turns * (1 if height == width else 2), (1, 2)))


def cached_features(predictor: Predictor, patches: PatchSet, turns: int = 0) -> Features:
    """Of every patch, turned by so many quarters (halves, for an oblong)."""
    source = _Cached(patches, np.arange(len(patches)), turns)
    return Pipeline([predictor], keeps_features=True).score_all(source).features[0]
