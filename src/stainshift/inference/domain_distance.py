"""How far a slide lies from a model's training data, in stain, sharpness, scale and features."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial.distance import cdist

from stainshift.core.errors import ModelError, NoTissueError
from stainshift.models.appearance import Appearance, FeatureClusters
from stainshift.slides.pixels import RGB, Pixels
from stainshift.stains.sampling import sample_pixels

if TYPE_CHECKING:
    from stainshift.models.classifier import Classifier, Predictor

PATCHES, _MIN_PATCHES = 128, 32
_SAMPLED_SHARE = 1 / 32
# The differences that count as 1. Lightness counts least, since it mostly tells the kind of tissue.
_COLOUR_UNITS = (24.0, 14.0, 8.0)
_SHARPNESS_UNIT = 0.3
_COARSER_OCTAVES, _FINER_OCTAVES = 0.5, 3.0
_SHARPNESS_SIDE = 96
_CLUSTERS, _MIN_PER_CLUSTER = 16, 20

Distances = dict[str, float]
# What cannot be measured is the most unusual of all.
UNMEASURABLE, FARTHEST = "unmeasurable", 99.0


@dataclass(frozen=True)
class Traits:
    """Of one slide. `colour` is None if it has too little of H&E's colours to measure.
    `feature_distance` is its median patch's from the model's clusters."""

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
        distance = float(np.median(_feature_distances(features, known.features)))
        return replace(self, feature_distance=distance)

    def distances(self, known: Appearance | None) -> Distances:
        """From the nearest known slide. Above 1 is unlike them. What is not known is left out."""
        found = {UNMEASURABLE: FARTHEST} if self.colour is None else {}
        if known is None:
            return found
        if self.colour:
            colours = np.divide([self.colour, *known.colours], _COLOUR_UNITS)
            found["stain"] = cdist(colours[:1], colours[1:]).min()
        if self.sharpness is not None and known.sharpness:
            found["sharpness"] = min(abs(self.sharpness - s) for s in known.sharpness)
            found["sharpness"] /= _SHARPNESS_UNIT
        if self.mpp and known.mpp:  # A finer scan is only shrunk, but a coarser one lacks detail.
            octaves = math.log2(self.mpp / known.mpp)
            found["scale"] = max(octaves / _COARSER_OCTAVES, -octaves / _FINER_OCTAVES)
        if self.feature_distance is not None and (features := known.features):
            spread = max(1e-3, features.unusual - features.usual)
            found["features"] = max(0, self.feature_distance - features.usual) / spread
        return {name: abs(round(float(value), 2)) for name, value in found.items()}


def sample_size(patches: int) -> int:
    """Beside a heatmap: as many as add little to its time."""
    return int(np.clip(_SAMPLED_SHARE * patches, _MIN_PATCHES, PATCHES))


def colour_of(patches: RGB) -> tuple[float, float, float] | None:
    with suppress(NoTissueError):
        return sample_pixels("The slide", Pixels(patches.reshape(-1, *patches.shape[2:]))).lab.mean
    return None


def appearance_of(
    slides: Sequence[Traits], mpp: float | None, features: NDArray[np.float32] | None = None
) -> Appearance | None:
    """`features` is (patches, width), of a model on its training data. None without any H&E."""
    if not (colours := [each.colour for each in slides if each.colour]):
        return None
    return Appearance(
        colours=np.round(colours, 1).tolist(),
        sharpness=[round(each.sharpness, 3) for each in slides if each.sharpness is not None],
        mpp=mpp,
        features=None if features is None else _clustered(features),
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


def _feature_distances(
    features: NDArray[np.float32], known: FeatureClusters
) -> NDArray[np.float64]:
    count, rest = divmod(len(known.rows), 2 * known.width)
    if features.shape[1] != known.width or rest or count < 2:
        raise ModelError("The model's context does not fit it. Run `stainshift context` again.")
    rows = np.frombuffer(known.rows, "<f2").reshape(count, -1).astype(np.float32)
    return np.nan_to_num(cdist(features - rows[0], rows[1:], "cosine"), nan=1).min(axis=1)


def _clustered(features: NDArray[np.float32]) -> FeatureClusters | None:
    """Large clusters only, so that no centre stands for one patch."""
    from sklearn.cluster import KMeans

    mean, count = features.mean(axis=0), min(_CLUSTERS, len(features) // (2 * _MIN_PER_CLUSTER))
    directions = (features - mean) / (np.linalg.norm(features - mean, axis=1, keepdims=True) + 1e-9)
    if not 1 <= count <= len(np.unique(directions, axis=0)):
        return None
    clusters = KMeans(count, random_state=0).fit(directions)
    centres = clusters.cluster_centers_[np.bincount(clusters.labels_) >= _MIN_PER_CLUSTER]
    rows = np.vstack([mean, centres]).astype("<f2").tobytes()
    bare = FeatureClusters(width=len(mean), rows=rows, usual=0, unusual=0)
    usual, unusual = np.quantile(_feature_distances(features, bare), (0.5, 0.95)).tolist()
    return bare.model_copy(update={"usual": usual, "unusual": unusual})
