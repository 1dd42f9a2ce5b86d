"""How far apart the labs of a cohort are in colour, before and after each augmentation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from stainshift.cohorts.data import Data, load_data
from stainshift.cohorts.items import Item, output_stems
from stainshift.cohorts.patches import by_domain, tissue_patches
from stainshift.core.errors import DataError
from stainshift.core.gan_config import DEFAULT_GAN, MOST_DOMAINS
from stainshift.core.progress import Progress, finish
from stainshift.core.threads import map_ahead
from stainshift.evaluation.diversity import NEIGHBOURS, Mixing, colour_features, mixing
from stainshift.evaluation.reports import require_report_path
from stainshift.evaluation.shift_report import write_shift_report
from stainshift.histaugan.model import GanLike, load_histaugan
from stainshift.methods import SHIFT_AUGMENTATIONS, augmentation
from stainshift.slides.pixels import RGB
from stainshift.stains.sampling import evenly

TILES_PER_DOMAIN = 1000
TILE_SIDE = 96
_MOST_TILES = 10_000
_BATCH = 64
_EXAMPLES = 6


@dataclass(frozen=True)
class Variant:
    """`examples` has a few of the tiles of each domain."""

    features: NDArray[np.float64]
    mixing: Mixing
    examples: list[RGB]


@dataclass(frozen=True)
class Shift:
    """`domains` is each tile's index into `names`; `variants` has "none" and each augmentation."""

    names: list[str]
    domains: NDArray[np.intp]
    gan: str | None
    variants: dict[str, Variant] = field(default_factory=dict)


def iter_shift(
    items: Sequence[Item],
    out: Path | None,
    augmentations: Sequence[str] = SHIFT_AUGMENTATIONS,
    gan: GanLike = DEFAULT_GAN,
    seed: int = 0,
    overwrite: bool = False,
) -> Iterator[Progress[Shift | None]]:
    if out:
        require_report_path(out, overwrite)
    model = (
        load_histaugan(gan) if any(name.startswith("histaugan") for name in augmentations) else None
    )
    options = {"geometric": False, "gan": model, "probability": 1.0}
    transforms = {name: augmentation(name, seed, **options) for name in ("none", *augmentations)}  # type: ignore[arg-type]
    groups, tiles = _groups(items), list[RGB]()
    for name, group in groups.items():
        yield Progress("Reading tiles", len(tiles), len(groups), None)
        tiles.append(
            _tiles_of(name, group, min(TILES_PER_DOMAIN, _MOST_TILES // len(groups)), seed)
        )
    domains = np.repeat(np.arange(len(tiles)), [len(each) for each in tiles])
    shift = Shift(list(groups), domains, model.name if model else None)
    for name, transform in transforms.items():
        yield Progress("Measuring", len(shift.variants), len(transforms), shift)
        features, examples = [], []
        for of_domain in tiles:
            for start in range(0, len(of_domain), _BATCH):
                batch = torch.from_numpy(of_domain[start : start + _BATCH]).permute(0, 3, 1, 2)
                changed = transform(batch).permute(0, 2, 3, 1).numpy()
                features.append(colour_features(changed))
                examples += [changed[:_EXAMPLES]] * (start == 0)
        found = np.concatenate(features)
        shift.variants[name] = Variant(found, mixing(found, domains, seed), examples)
    if out:
        write_shift_report(shift, out, overwrite)
    yield Progress("Measuring", len(transforms), len(transforms), shift)


def shift(data: Data, out: str | PathLike[str] | None = None, **options: Any) -> Shift:
    """Measure the batch effect, and write an HTML report to `out`. The options are `augmentations`,
    `gan`, `seed` and `overwrite`."""
    result = finish(iter_shift(load_data(data), Path(out) if out else None, **options))
    assert result
    return result


def _groups(items: Sequence[Item]) -> dict[str, list[Item]]:
    """Labs or, in data that names none, its slides."""
    if any(item.site or item.folder for item in items):
        groups = by_domain(items)
    else:
        groups = {}
        for item, stem in zip(items, output_stems(items), strict=True):
            groups.setdefault(item.origin or stem, []).append(item)
    if not 2 <= len(groups) <= MOST_DOMAINS:
        raise DataError(
            f"The data with {items[0].path} has {len(groups)} labs or slides, and 2 to "
            f"{MOST_DOMAINS} can be compared. Use a sub-folder, or a 'site', for each lab."
        )
    return groups


def _tiles_of(name: str, items: Sequence[Item], most: int, seed: int) -> RGB:
    chosen = evenly(items, most)
    cut = partial(tissue_patches, side=TILE_SIDE, mpp=None, most=-(-most // len(chosen)), seed=seed)
    tiles = np.concatenate(list(map_ahead(lambda item: cut(item.open()), chosen)))
    if len(tiles) <= NEIGHBOURS:
        raise DataError(
            f"'{name}' has {len(tiles)} tissue tiles of {TILE_SIDE} px, which is too few."
        )
    return np.random.default_rng(abs(seed)).permutation(tiles)[:most]
