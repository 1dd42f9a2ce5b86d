"""The batch-effect measure of Wagner et al. 2021: do labs mix, going by their tiles' colours?"""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr
from skimage import color
from sklearn.neighbors import NearestNeighbors

from stainshift.slides.pixels import RGB

NEIGHBOURS = 10
LAB_FEATURES = slice(6, 9)
_SHUFFLES = 50
_MEASURED_SIDE = 32


def colour_features(tiles: RGB) -> NDArray[np.float64]:
    """(N, 13): each tile's mean in RGB, HSV, CIELAB, HED and grey, over 1,000 of its pixels."""
    step = max(1, tiles.shape[1] // _MEASURED_SIDE)
    rgb = tiles[:, ::step, ::step].reshape(len(tiles), -1, 3).astype(np.float32) / 255
    spaces = (
        rgb,
        color.rgb2hsv(rgb),
        color.rgb2lab(rgb),
        color.rgb2hed(rgb),
        color.rgb2gray(rgb)[..., None],
    )
    return np.hstack([space.mean(axis=1, dtype=np.float64) for space in spaces])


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
        points = UMAP(random_state=seed % 2**32, init="pca").fit_transform(standard)
    near = NearestNeighbors(n_neighbors=NEIGHBOURS).fit(points).kneighbors(return_distance=False)
    rng = np.random.default_rng(abs(seed))
    shuffled = [local_diversity(near, rng.permutation(domains)) for _ in range(_SHUFFLES)]
    return Mixing(points, local_diversity(near, domains), float(np.mean(shuffled)))


def local_diversity(near: NDArray[np.intp], domains: NDArray[np.intp]) -> float:
    """The mean Shannon equitability of the domains among each point's neighbours."""
    count = domains.max() + 1
    shares = np.eye(count)[domains][near].mean(axis=1)
    return float(entr(shares).sum(axis=1).mean() / np.log(count))
