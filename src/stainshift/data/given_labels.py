"""A few labels from a new lab, on tiles or in outlines."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from stainshift.core.errors import DataError
from stainshift.data.annotations import annotations_beside
from stainshift.data.items import Item, data_name
from stainshift.data.label_rules import LabelRules, name_key
from stainshift.data.sampling import PatchLocations, find_patches
from stainshift.slides.patches import PatchShape


@dataclass(frozen=True)
class GivenLabels:
    """`locate` gives an item's labelled patches. `unlabelled` counts the cases without a class.
    The patches of a `study` were drawn without regard to their labels."""

    items: Sequence[Item]
    locate: Callable[[Item], PatchLocations]
    unlabelled: int
    study: str | None = None


def labels_in(
    items: Sequence[Item],
    shape: PatchShape,
    rules: LabelRules,
    quality: bool,
    no_class: Collection[str],
) -> GivenLabels:
    """Items without a label or outlines, or whose label is one of `no_class`, are passed over."""
    blank, kept = {name_key(word) for word in ("", *no_class)}, []
    for item in items:
        label = None if name_key(item.label or "") in blank else item.label
        outlines = item.annotations
        if not (outlines or rules.slide_labels or (label and item.is_tile())):
            outlines = annotations_beside(item.path)
        if label or (outlines and not rules.slide_labels):
            kept.append(replace(item, label=label, annotations=outlines))
    if not kept:
        raise DataError(
            f"{data_name(items)} has no label. Put each class in its own sub-folder, "
            "fill in the table's 'label' column, or keep each slide's outlines beside it."
        )

    def locate(item: Item) -> PatchLocations:
        found = find_patches(item, shape, rules, quality=quality)
        names = enumerate(found.labels)
        return found.only([row for row, name in names if name_key(name or "") not in blank])

    return GivenLabels(kept, locate, len(items) - len(kept))
