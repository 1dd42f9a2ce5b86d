"""How large a training's patches are, and how many each class has. Nothing here imports torch."""

import statistics
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from stainshift.core.progress import Progress
from stainshift.data.annotations import read_annotations
from stainshift.data.items import LARGEST_TILE, Item
from stainshift.data.label_rules import LabelRules, name_key
from stainshift.data.sampling import find_patches
from stainshift.data.tiles import typical_tile
from stainshift.slides.patches import PatchShape
from stainshift.training.spec import TrainSpec

FEW_PATCHES = 32
_SMALLEST_SIDE = 64


def patch_field(items: Sequence[Item], spec: TrainSpec) -> PatchShape:
    """Tiles are patches as they are. Slides are cut as the recipe says, but never enlarged.
    By default, outlines that hold too few patches are cut into smaller ones."""
    recipe, (side, mpp) = spec.resolved(), typical_tile(items)
    is_outlined = not spec.rules.slide_labels and any(item.annotations for item in items)
    if is_outlined or side > max(LARGEST_TILE, recipe.patch_size):
        side, mpp = recipe.patch_size, max(recipe.patch_mpp or mpp, mpp)
    if spec.patch_mpp:
        side = side if side == recipe.patch_size else round(side * mpp / spec.patch_mpp)
    side, mpp = spec.patch_size or side, spec.patch_mpp or mpp
    can_shrink = is_outlined and spec.recipe == "default" and not spec.patch_size
    while True:
        shape = PatchShape(side * mpp, side, (side, side), recipe.least_tissue)
        steps = iter_patch_counts(items, shape, spec.rules, spec.quality)
        if not can_shrink or side <= _SMALLEST_SIDE or any(_suffice(s.result) for s in steps):
            return shape
        side //= 2


def iter_patch_counts(
    items: Sequence[Item], shape: PatchShape, rules: LabelRules, quality: bool = True
) -> Iterator[Progress[dict[str, int]]]:
    """A class whose outlines hold no patch counts 0."""
    counts, spellings = Counter[str](), dict[str, str]()
    for done, item in enumerate(items, 1):
        found = Counter(
            filter(None, (at := find_patches(item, shape, rules, None, quality)).labels)
        )
        if item.annotations and not rules.slide_labels:
            found.update(
                {rules.class_of(n): 0 for n in read_annotations(item.annotations, at.slide)}
            )
        for name, count in found.items():
            counts[spellings.setdefault(name_key(name), name)] += count
        yield Progress("Counting patches", done, len(items), dict(counts))


def count_lines(counts: Mapping[str, int], microns: float) -> list[str]:
    listed = ", ".join(f"{name} {count:,}" for name, count in sorted(counts.items()))
    return [f"Patches of {microns:.0f} µm to learn from: {listed}.", *shortage_lines(counts)]


def shortage_lines(counts: Mapping[str, int]) -> list[str]:
    if len(counts) < 2:
        return ["A model needs two classes or more. Outline or label another class."]
    few = ", ".join(name for name, count in sorted(counts.items()) if count < FEW_PATCHES)
    advice = f"Outline or label more, until each class has {FEW_PATCHES} and better hundreds."
    return [f"Too few to learn {few} well. {advice}"] * bool(few)


def _suffice(counts: Mapping[str, int]) -> bool:
    """One rare class among many does not make the patches of all the others smaller."""
    return len(counts) > 1 and statistics.median_low(counts.values()) >= FEW_PATCHES
