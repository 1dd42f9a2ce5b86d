"""Whether a patch's nearest neighbours in an encoder's features share its tissue or its lab."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.preprocessing import normalize

NEIGHBOURS = 10
_RESAMPLES = 500

Codes = NDArray[np.intp]


@dataclass(frozen=True)
class Design:
    """Each patch's lab, case and, if there are labels, class, as numbers from 0."""

    labs: Codes
    cases: Codes
    classes: Codes | None = None

    def __getitem__(self, rows: Codes) -> "Design":
        classes = None if self.classes is None else self.classes[rows]
        return Design(self.labs[rows], self.cases[rows], classes)

    def balanced(self, limit: int, seed: int) -> Codes:
        """Up to `limit` rows, as many of every class in every lab, with its cases taking turns."""
        cells = self.labs if self.classes is None else self.classes * len(self.labs) + self.labs
        kinds, counts = np.unique(cells, return_counts=True)
        rng, chosen = np.random.default_rng(abs(seed)), []
        for kind in kinds:
            rows = rng.permutation(np.flatnonzero(cells == kind))
            rows = rows[np.argsort(self.cases[rows], kind="stable")]
            turns = np.arange(len(rows)) - np.searchsorted(self.cases[rows], self.cases[rows])
            order = np.lexsort((rng.random(len(rows)), turns))
            chosen.append(rows[order[: min(counts.min(), max(1, limit // len(kinds)))]])
        return np.sort(np.concatenate(chosen))


@dataclass(frozen=True)
class Share:
    """`interval` holds 95 % of resamples of the cases. Random neighbours would give `chance`."""

    value: float
    interval: tuple[float, float]
    chance: float


@dataclass(frozen=True)
class Robustness:
    """`own_lab` is the share of neighbours from a patch's own lab. With labels, `index` is that of
    PathoROB (Kömen et al. 2026), and `across_labs` how often the other labs' patches vote for the
    right class."""

    own_lab: Share
    index: Share | None = None
    across_labs: float | None = None

    @property
    def score(self) -> float:
        """1 if the lab does not count and 0 if only the lab does, whatever the number of labs and
        classes. With labels, 0.5 is where lab and tissue count alike."""
        if self.index is None:
            return min(1, (1 - self.own_lab.value) / (1 - self.own_lab.chance))
        by_tissue = self.index.value * (1 - self.index.chance)
        return by_tissue / (by_tissue + (1 - self.index.value) * self.index.chance)


def robustness(features: NDArray[np.float32], design: Design) -> Robustness:
    """By cosine distance. A patch's own case never counts among its neighbours."""
    directions = normalize(features)
    similarity = directions @ directions.T
    is_other_case, is_own_lab = ~_same(design.cases), _same(design.labs)
    is_near = _nearest(similarity, is_other_case)

    def share(hits: NDArray[np.bool_], misses: NDArray[np.bool_]) -> Share:
        by_case = [np.bincount(design.cases, (is_near & x).sum(1)) for x in (hits, misses)]
        counts = np.stack(by_case)[:, np.unique(design.cases)]
        drawn = np.random.default_rng(0).choice(counts, (_RESAMPLES, counts.shape[1]), axis=1)
        low, high = np.quantile(_ratio(drawn.sum(-1)), (0.025, 0.975)).tolist()
        possible = np.array([(is_other_case & x).sum() for x in (hits, misses)])
        return Share(float(_ratio(counts.sum(-1))), (low, high), float(_ratio(possible)))

    own_lab = share(is_own_lab, ~is_own_lab)
    if design.classes is None:
        return Robustness(own_lab)
    is_own_class = _same(design.classes)
    one_hot = np.eye(design.classes.max() + 1, dtype=np.float32)[design.classes]
    votes = _nearest(similarity, is_other_case & ~is_own_lab) @ one_hot
    winners = votes == votes.max(axis=1, keepdims=True)
    accuracy = float(((winners * one_hot).sum(axis=1) / winners.sum(axis=1)).mean())
    index = share(is_own_class & ~is_own_lab, is_own_lab & ~is_own_class)
    return Robustness(own_lab, index, accuracy)


def _same(codes: Codes) -> NDArray[np.bool_]:
    return np.equal.outer(codes, codes)


def _nearest(similarity: NDArray[np.float32], is_allowed: NDArray[np.bool_]) -> NDArray[np.bool_]:
    count = min(NEIGHBOURS, len(similarity) - 1)
    columns = np.argpartition(np.where(is_allowed, -similarity, np.inf), count, axis=1)[:, :count]
    is_near = np.zeros_like(is_allowed)
    np.put_along_axis(is_near, columns, True, axis=1)
    return is_near & is_allowed


def _ratio(counts: NDArray[np.number]) -> NDArray[np.float64]:
    """Of hits among hits and misses. Where every neighbour shares both lab and class, neither has
    won."""
    hits, misses = counts + 1e-9
    return np.asarray(hits / (hits + misses), np.float64)
