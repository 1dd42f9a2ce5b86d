"""How much another stain or a softer scan costs a model, tried on its own training patches."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
import torch
from scipy import ndimage

from stainshift.inference.domain_distance import Sensitivity, Traits, appearance_of
from stainshift.inference.pipeline import InMemory, Pipeline, Scores
from stainshift.models.appearance import Tolerance
from stainshift.models.calls import call_probabilities
from stainshift.models.classifier import Predictor
from stainshift.slides.pixels import RGB
from stainshift.stains.augment.density import another_lab
from stainshift.stains.augment.pipeline import Augmentation

_STAINS, _PER_STAIN = 16, 32
_BLURS, _PER_BLUR = (0.7, 1.1, 1.6, 2.4), 64  # in pixels of the network's input
TRIED_PATCHES = 256
# The accuracy lost at a shift of 1, and the loss below which a stain counts as known.
_UNLIKE_LOSS, _HARMLESS_LOSS = 0.1, 0.03
# A slide's colour and sharpness also vary with its tissue, by up to one conventional unit.
_TOLERANCES = 1, 8


def sensitivity_of(predictor: Predictor, patches: RGB) -> Sensitivity | None:
    """It needs no labels: a changed call costs what the model first gave its own call over it.
    None if there are too few patches to tell."""
    if len(patches) < _PER_BLUR:
        return None
    patches = predictor.encoder.sized(np.random.default_rng(0).permutation(patches)[:TRIED_PATCHES])
    pipeline, restain = Pipeline([predictor], keeps_features=True), Augmentation([another_lab])
    before = call_probabilities(pipeline.score_all(InMemory(patches)).probabilities[0])

    def trial(rows: slice, changed: RGB, part: str) -> tuple[float, float, Scores]:
        scores, known = pipeline.score_all(InMemory(changed)), Traits.of(patches[rows], None)
        calls = call_probabilities(scores.probabilities[0]).argmax(axis=1)
        loss = before[rows].max(axis=1) - before[rows][np.arange(len(calls)), calls]
        distances = Traits.of(changed, None).distances(appearance_of([known], None))
        return distances.get(part, 0), float(loss.mean()), scores

    def groups(size: int, count: int) -> list[slice]:
        starts = zip(cycle(range(0, len(patches), size)), range(count))
        return [slice(start, start + size) for start, _ in starts]

    stains, blurs = [], []
    for rows in groups(_PER_STAIN, _STAINS):
        # As one image, so that they get one stain, as a slide does.
        strip = torch.from_numpy(np.vstack(list(patches[rows]))).permute(2, 0, 1)
        changed = restain(strip).permute(1, 2, 0).numpy().reshape(patches[rows].shape)
        stains.append(trial(rows, changed, "stain"))
    for rows, sigma in zip(groups(_PER_BLUR, len(_BLURS)), _BLURS, strict=True):
        soft = ndimage.gaussian_filter(patches[rows], (0, sigma, sigma, 0))
        blurs.append(trial(rows, soft, "sharpness"))
    harmless = [scores.features[0] for _, loss, scores in stains if loss < _HARMLESS_LOSS]
    return Sensitivity(Tolerance(stain=_tolerance(stains), blur=_tolerance(blurs)), harmless)


def _tolerance(trials: Sequence[tuple[float, float, Scores]]) -> float:
    """The distance at which the loss reaches `_UNLIKE_LOSS`, if it grows in proportion."""
    measured = [(distance, loss) for distance, loss, _ in trials if distance]
    distance, loss = np.sum(measured or [(0, 0)], axis=0)
    return round(float(np.clip(_UNLIKE_LOSS * distance / max(loss, 1e-9), *_TOLERANCES)), 2)
