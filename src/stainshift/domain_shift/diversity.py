"""The batch-effect measure of Wagner et al. 2021: do labs mix, going by their tiles' colours?"""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr
from skimage import color
from sklearn.neighbors import NearestNeighbors

from stainshift.slides.pixels import RGB
from stainshift.stains.cielab import to_lab
from stainshift.stains.vectors import Floats

NEIGHBOURS = 10
LAB_FEATURES = slice(6, 9)
_SHUFFLES = 50
_MEASURED_SIDE = 32
# UMAP's usual 500 epochs take five times as long, and move the score by less than 0.01.
_EPOCHS, _UMAP_NEIGHBOURS = 100, 15
_DARKEST = 1e-6
_TO_HED = (color.hed_from_rgb.T / np.log(_DARKEST)).astype(np.float32)
_TO_GREY = np.array([0.2125, 0.7154, 0.0721], np.float32)


def measured_stride(side: int) -> int:
    """Of the rows and columns that give about 1,000 of a tile's pixels."""
    return max(1, side // _MEASURED_SIDE)


def colour_features(tiles: RGB) -> NDArray[np.float64]:
    """(N, 13): each tile's mean in RGB, HSV, CIELAB, HED and grey, over 1,000 of its pixels."""
    stride = measured_stride(tiles.shape[1])
    channels = np.moveaxis(tiles[:, ::stride, ::stride], -1, 0)
    rgb = channels.astype(np.float32, order="C").reshape(3, -1) / 255
    hed = np.maximum(_TO_HED @ np.log(np.maximum(rgb, _DARKEST)), 0)
    spaces = *rgb, *_hsv(rgb), *to_lab(rgb), *hed, _TO_GREY @ rgb
    return np.array([each.reshape(len(tiles), -1).mean(axis=1) for each in spaces], float).T


def _hsv(rgb: Floats) -> tuple[Floats, Floats, Floats]:
    """As scikit-image's, which takes ten times as long."""
    (red, green, blue), value = rgb, rgb.max(axis=0)
    chroma = value - rgb.min(axis=0)
    by_green = np.where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma)
    turns = np.where(value == red, green - blue, by_green) / np.maximum(6 * chroma, _DARKEST)
    return turns + (turns < 0), chroma / np.maximum(value, _DARKEST), value


@dataclass(frozen=True)
class Mixing:
    """Even perfect mixing stays below 1. `ceiling` is the score with the labels shuffled."""

    points: NDArray[np.float32]
    diversity: float
    ceiling: float


def mixing(features: NDArray[np.float64], domains: NDArray[np.intp], seed: int = 0) -> Mixing:
    """Mean local diversity on a UMAP of the standardised features, each point apart from itself."""
    with warnings.catch_warnings(action="ignore"):
        from umap import UMAP

        standard = (features - features.mean(axis=0)) / (features.std(axis=0) + 1e-9)
        # In so few dimensions, a tree finds the exact neighbours sooner than UMAP's own search.
        search = NearestNeighbors(n_neighbors=_UMAP_NEIGHBOURS).fit(standard)
        distances, indices = search.kneighbors(standard)
        points = UMAP(
            _UMAP_NEIGHBOURS,
            n_epochs=_EPOCHS,
            init="pca",
            random_state=seed % 2**32,
            precomputed_knn=(indices, distances.astype(np.float32)),
        ).fit_transform(standard)
    near = NearestNeighbors(n_neighbors=NEIGHBOURS).fit(points).kneighbors(return_distance=False)
    rng = np.random.default_rng(abs(seed))
    shuffled = [local_diversity(near, rng.permutation(domains)) for _ in range(_SHUFFLES)]
    return Mixing(points, local_diversity(near, domains), float(np.mean(shuffled)))


def local_diversity(near: NDArray[np.intp], domains: NDArray[np.intp]) -> float:
    """The mean Shannon equitability of the domains among each point's neighbours."""
    count = domains.max() + 1
    shares = np.eye(count)[domains][near].mean(axis=1)
    return float(entr(shares).sum(axis=1).mean() / np.log(count))
