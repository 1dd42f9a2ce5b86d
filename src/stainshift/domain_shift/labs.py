"""How far apart the labs of a cohort are in colour, before and after each augmentation."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from stainshift.core.errors import DataError
from stainshift.core.progress import Progress
from stainshift.core.spacing import evenly
from stainshift.data.items import Item
from stainshift.data.patches import tissue_patches
from stainshift.domain_shift.diversity import (
    NEIGHBOURS,
    Mixing,
    colour_features,
    measured_stride,
    mixing,
)
from stainshift.histaugan.model import GanLike, load_histaugan
from stainshift.histaugan.transform import RandomStyle
from stainshift.methods import augmentation
from stainshift.parallel.threads import map_ahead, take_cores, torch_threads_kept
from stainshift.slides.pixels import RGB
from stainshift.stains.augment.pipeline import Augmentation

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

    def augmented(name: str) -> tuple[NDArray[np.float64], list[RGB]]:
        measured = transform = transforms[name]
        if model and name.startswith("histaugan"):  # Only the pixels that count are restyled.
            is_mix, stride = name.endswith("mix"), measured_stride(TILE_SIDE)
            style = RandomStyle(model.config, model.translator, 1.0, is_mix, stride)
            measured = Augmentation([style], seed)
        batches = (each[at : at + _BATCH] for each in tiles for at in range(0, len(each), _BATCH))
        found = np.concatenate([colour_features(_changed(measured, each)) for each in batches])
        return found, [_changed(transform, each[:_EXAMPLES]) for each in tiles]

    yield Progress("Augmenting", 0, 0, None)
    # The matrices are so small that BLAS's threads would only take the cores from these.
    with torch_threads_kept(), threadpool_limits(1, "blas"):
        results = list(map_ahead(augmented, transforms, prepare_thread=partial(take_cores, 1)))
    for name, (found, examples) in zip(transforms, results, strict=True):
        yield Progress("Measuring", len(labs.variants), len(transforms), None)
        labs.variants[name] = Variant(found, mixing(found, domains, seed), examples)
    return labs


def _changed(transform: Augmentation, tiles: RGB) -> RGB:
    return transform(torch.from_numpy(tiles).permute(0, 3, 1, 2)).permute(0, 2, 3, 1).numpy()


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
