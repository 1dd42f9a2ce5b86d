"""How far a slide lies from a model's training data, in stain, sharpness, scale and features."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial.distance import cdist

from stainshift.core.errors import NoTissueError
from stainshift.inference.unfamiliarity import fit_subspace, unfamiliarity
from stainshift.models.appearance import Appearance, Tolerance
from stainshift.slides.pixels import RGB, Pixels
from stainshift.stains.sampling import sample_pixels

if TYPE_CHECKING:
    from stainshift.models.classifier import Classifier, Predictor

PATCHES, _MIN_PATCHES = 128, 32
_SAMPLED_SHARE = 1 / 32
# The conventional units: what counts as 1 for a model that bears little. Lightness counts least,
# since it mostly tells the kind of tissue.
_COLOUR_UNITS = (24.0, 14.0, 8.0)
_SHARPNESS_UNIT = 0.3
_COARSER_OCTAVES, _FINER_OCTAVES = 0.5, 3.0
_SHARPNESS_SIDE = 96

Distances = dict[str, float]
# What cannot be measured is the most unusual of all.
UNMEASURABLE, FARTHEST = "unmeasurable", 99.0


class Sensitivity(NamedTuple):
    """`harmless` has the features of training patches in stains that the model shrugs off."""

    tolerance: Tolerance
    harmless: list[NDArray[np.float32]]


@dataclass(frozen=True)
class Traits:
    """Of one slide. `colour` is None if it has too little of H&E's colours to measure.
    `feature_distance` is its median patch's unfamiliarity."""

    colour: tuple[float, float, float] | None
    sharpness: float | None = None
    mpp: float | None = None
    feature_distance: float | None = None

    @classmethod
    def of(
        cls,
        patches: RGB,
        mpp: float | None,
        model: "Classifier | None" = None,
        predictor: "Predictor | None" = None,
    ) -> "Traits":
        """With a `model`, the patches are as it takes them."""
        if not len(patches):
            return cls(None)
        traits = cls(colour_of(patches), _sharpness(patches), mpp)
        if model and (known := model.config.context.appearance) and known.features:
            return traits.with_features(
                _features(predictor or model.predictor(), patches[::2]), known
            )
        return traits

    def with_features(self, features: NDArray[np.float32], known: Appearance | None) -> "Traits":
        if not (known and known.features and len(features)):
            return self
        distance = float(np.median(unfamiliarity(features, known.features)))
        return replace(self, feature_distance=distance)

    def distances(self, known: Appearance | None) -> Distances:
        """From the nearest known slide, as a multiple of what the model bears. Above 1 is unlike
        them. What is not known is left out."""
        found = {UNMEASURABLE: FARTHEST} if self.colour is None else {}
        if known is None:
            return found
        tolerance = known.tolerance or Tolerance()
        if self.colour:
            colours = np.divide([self.colour, *known.colours], _COLOUR_UNITS)
            found["stain"] = cdist(colours[:1], colours[1:]).min() / tolerance.stain
        if self.sharpness is not None and known.sharpness:
            found["sharpness"] = min(abs(self.sharpness - s) for s in known.sharpness)
            found["sharpness"] /= _SHARPNESS_UNIT * tolerance.blur
        if self.mpp and known.mpp:  # A finer scan is only shrunk, but a coarser one lacks detail.
            octaves = math.log2(self.mpp / known.mpp)
            coarser = octaves / (_COARSER_OCTAVES * tolerance.blur)
            found["scale"] = max(coarser, -octaves / _FINER_OCTAVES)
        if self.feature_distance is not None:
            found["features"] = self.feature_distance
        return {name: abs(round(float(value), 2)) for name, value in found.items()}


def counted(distances: Distances) -> Distances:
    """The scale is only reported. It does not predict a loss of accuracy, and where it causes one,
    sharpness and features show that."""
    return {name: value for name, value in distances.items() if name != "scale"}


def sample_size(patches: int) -> int:
    """Beside a heatmap: as many as add little to its time."""
    return int(np.clip(_SAMPLED_SHARE * patches, _MIN_PATCHES, PATCHES))


def colour_of(patches: RGB) -> tuple[float, float, float] | None:
    with suppress(NoTissueError):
        return sample_pixels("The slide", Pixels(patches.reshape(-1, *patches.shape[2:]))).lab.mean
    return None


def appearance_of(
    slides: Sequence[Traits],
    mpp: float | None,
    features: NDArray[np.float32] | None = None,
    sensitivity: Sensitivity | None = None,
) -> Appearance | None:
    """`features` is (patches, width), of a model on its training data. None without any H&E."""
    if not (colours := [each.colour for each in slides if each.colour]):
        return None
    harmless = sensitivity.harmless if sensitivity else []
    return Appearance(
        colours=np.round(colours, 1).tolist(),
        sharpness=[round(each.sharpness, 3) for each in slides if each.sharpness is not None],
        mpp=mpp,
        features=None if features is None else fit_subspace(np.vstack([features, *harmless])),
        tolerance=sensitivity.tolerance if sensitivity else None,
    )


def _sharpness(patches: RGB) -> float:
    """The log ratio of fine to coarse detail, which the depth of stain does not change."""
    green = patches[:, :_SHARPNESS_SIDE, :_SHARPNESS_SIDE, 1].astype(np.float32)
    soft, softer = (ndimage.uniform_filter(green, (1, side, side)) for side in (3, 9))
    fine, coarse = (green - soft).std(axis=(1, 2)), (soft - softer).std(axis=(1, 2))
    return float(np.median(np.log((fine + 0.1) / (coarse + 0.1))))


def _features(predictor: "Predictor", patches: RGB) -> NDArray[np.float32]:
    from stainshift.inference.pipeline import InMemory, Pipeline  # It imports torch.

    return Pipeline([predictor], keeps_features=True).score_all(InMemory(patches)).features[0]
