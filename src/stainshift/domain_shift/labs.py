"""How far apart the labs of a cohort are in colour, before and after each augmentation."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

from stainshift.core.errors import DataError
from stainshift.core.progress import Progress
from stainshift.core.spacing import evenly
from stainshift.data.items import Item
from stainshift.data.patches import tissue_patches
from stainshift.domain_shift.diversity import NEIGHBOURS, Mixing, colour_features, mixing
from stainshift.histaugan.model import GanLike, load_histaugan
from stainshift.methods import augmentation
from stainshift.parallel.threads import map_ahead
from stainshift.slides.pixels import RGB

TILES_PER_DOMAIN = 1000
TILE_SIDE = 96
_MAX_TILES = 10_000
_BATCH = 64
_EXAMPLES = 6


@dataclass(frozen=True)
class Variant:
    """`examples` has a few of the tiles of each domain."""

    features: NDArray[np.float64]
    mixing: Mixing
    examples: list[RGB]


@dataclass(frozen=True)
class Labs:
    """`domains` is each tile's index into `names`; `variants` has "none" and each augmentation."""

    names: list[str]
    domains: NDArray[np.intp]
    gan: str | None
    variants: dict[str, Variant] = field(default_factory=dict)


def iter_labs(
    groups: dict[str, list[Item]], augmentations: Sequence[str], gan: GanLike, seed: int
) -> Generator[Progress[None], None, Labs]:
    model = (
        load_histaugan(gan) if any(name.startswith("histaugan") for name in augmentations) else None
    )
    options = {"geometric": False, "gan": model, "probability": 1.0}
    transforms = {name: augmentation(name, seed, **options) for name in ("none", *augmentations)}  # type: ignore[arg-type]
    tiles = list[RGB]()
    for name, group in groups.items():
        yield Progress("Reading tiles", len(tiles), len(groups), None)
        tiles.append(_tiles_of(name, group, min(TILES_PER_DOMAIN, _MAX_TILES // len(groups)), seed))
    domains = np.repeat(np.arange(len(tiles)), [len(each) for each in tiles])
    labs = Labs(list(groups), domains, model.name if model else None)
    for name, transform in transforms.items():
        yield Progress("Measuring", len(labs.variants), len(transforms), None)
        features, examples = [], []
        for of_domain in tiles:
            for start in range(0, len(of_domain), _BATCH):
                batch = torch.from_numpy(of_domain[start : start + _BATCH]).permute(0, 3, 1, 2)
                changed = transform(batch).permute(0, 2, 3, 1).numpy()
                features.append(colour_features(changed))
                examples += [changed[:_EXAMPLES]] * (start == 0)
        found = np.concatenate(features)
        labs.variants[name] = Variant(found, mixing(found, domains, seed), examples)
    return labs


def _tiles_of(name: str, items: Sequence[Item], limit: int, seed: int) -> RGB:
    chosen = evenly(items, limit)
    cut = partial(
        tissue_patches, side=TILE_SIDE, mpp=None, limit=-(-limit // len(chosen)), seed=seed
    )
    tiles = np.concatenate(list(map_ahead(lambda item: cut(item.open()), chosen)))
    if len(tiles) <= NEIGHBOURS:
        raise DataError(
            f"'{name}' has {len(tiles)} tissue tiles of {TILE_SIDE} px, which is too few."
        )
    return np.random.default_rng(abs(seed)).permutation(tiles)[:limit]
