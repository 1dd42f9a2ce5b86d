"""How far a patch's features lie from anything that a model was trained on.

Training pulls features onto a few directions, so a foreign patch can lie close to a class. What
gives it away is the part that those directions do not explain (Wang et al. 2022, ViM). That part is
judged against the most similar training patches, so that the shares of the classes hardly count.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from stainshift.core.errors import ModelError
from stainshift.models.appearance import FeatureClusters, FeatureSubspace

Floats = NDArray[np.float32]

_COMPONENTS, _CLUSTERS = 64, 16
# So that no centre or component stands for one patch.
_MIN_PER_CLUSTER, _MIN_PER_COMPONENT = 20, 8
_HELD_OUT_EVERY, _MIN_HELD_OUT = 3, 5
_UNUSUAL_QUANTILE, _MIN_SPREAD = 0.9, 0.05
_TINY = 1e-7


def unfamiliarity(features: Floats, known: FeatureSubspace | FeatureClusters) -> Floats:
    """For each patch: 0 is usual, and above 1 is rare in the training data. NaN stays NaN."""
    if isinstance(known, FeatureClusters):
        rows = _rows(known.rows, known.width)
        _require_fit(features.shape[1] == known.width and len(rows) > 1)
        distances = np.nan_to_num(cdist(features - rows[0], rows[1:], "cosine"), nan=1).min(axis=1)
        excess = (distances - known.usual) / max(1e-3, known.unusual - known.usual)
        excess[np.isnan(features[:, 0])] = np.nan
    else:
        distances, clusters = _distances(features, known)
        excess = (distances - np.array(known.usual)[clusters]) / known.spread
    return np.maximum(excess, 0).astype(np.float32)


def fit_subspace(features: Floats) -> FeatureSubspace | None:
    """It is calibrated on patches that it was not fitted on. None if there are too few."""
    from sklearn.cluster import KMeans
    from sklearn.preprocessing import normalize
    from sklearn.utils.extmath import randomized_svd

    is_held_out = np.random.default_rng(0).permutation(len(features)) % _HELD_OUT_EVERY == 0
    width, fitted = features.shape[1], len(features) - int(is_held_out.sum())
    count = min(_CLUSTERS, fitted // (2 * _MIN_PER_CLUSTER) or fitted // _MIN_PER_CLUSTER)
    if not count or width < 2:
        return None
    directions = normalize(features[~is_held_out])
    if len(np.unique(directions, axis=0)) < max(count, _MIN_PER_CLUSTER):
        return None
    mean, rank = directions.mean(axis=0), min(_COMPONENTS, fitted // _MIN_PER_COMPONENT, width // 2)
    components = randomized_svd(directions - mean, rank, random_state=0)[2]
    kinds = KMeans(count, random_state=0).fit((directions - mean) @ components.T)
    centres = kinds.cluster_centers_[np.bincount(kinds.labels_, None, count) >= _MIN_PER_CLUSTER]
    bare = FeatureSubspace(
        width=width,
        basis=np.vstack([mean, components]).astype("<f2").tobytes(),
        centres=centres.astype("<f2").tobytes(),
        usual=(0,) * len(centres),
        spread=1,
    )
    distances, clusters = _distances(features[is_held_out], bare)
    usual = np.full(len(centres), np.median(distances), float)
    for index in np.flatnonzero(np.bincount(clusters) >= _MIN_HELD_OUT):
        # A loose cluster is where foreign tissue lands, so it earns no more room than the average.
        usual[index] = min(usual[index], np.median(distances[clusters == index]))
    spread = max(_MIN_SPREAD, float(np.quantile(distances - usual[clusters], _UNUSUAL_QUANTILE)))
    return bare.model_copy(update={"usual": tuple(usual.round(4).tolist()), "spread": spread})


def _distances(features: Floats, known: FeatureSubspace) -> tuple[Floats, NDArray[np.intp]]:
    """Each patch's log distance from the subspace, and its nearest cluster."""
    import torch

    _require_fit(features.shape[1] == known.width)
    basis, centres = _decoded(known)
    lengths = np.sqrt(np.einsum("nd,nd->n", features, features))[:, None] + _TINY
    # Not numpy's `@`, whose BLAS would start threads beside the encoder's.
    products = (torch.tensor(features, dtype=torch.float32) @ torch.from_numpy(basis).T).numpy()
    along, of_mean = products / lengths, np.einsum("kd,d->k", basis, basis[0])
    inside = along[:, 1:] - of_mean[1:]
    squares = 1 - 2 * along[:, 0] + of_mean[0] - np.square(inside).sum(axis=1)
    return np.log(np.maximum(squares, _TINY)) / 2, cdist(inside, centres).argmin(axis=1)


@lru_cache(maxsize=8)
def _decoded(known: FeatureSubspace) -> tuple[Floats, Floats]:
    basis = _rows(known.basis, known.width)
    _require_fit(1 < len(basis) <= known.width)
    centres = _rows(known.centres, len(basis) - 1)
    _require_fit(len(centres) == len(known.usual))
    # Rounded to 16 bits, the components are no longer quite orthonormal.
    orthonormal, triangle = np.linalg.qr(basis[1:].T)
    basis[1:] = (orthonormal * np.sign(triangle.diagonal())).T
    return basis, centres


def _rows(stored: bytes, width: int) -> Floats:
    _require_fit(len(stored) % (2 * width) == 0)
    rows = np.frombuffer(stored, "<f2").reshape(-1, width).astype(np.float32)
    _require_fit(bool(np.isfinite(rows).all()))
    return rows


def _require_fit(fits: bool) -> None:
    if not fits:
        raise ModelError("The model's context does not fit it. Run `stainshift context` again.")
