"""The one place where the names of augmentations resolve."""

from typing import TYPE_CHECKING

from stainshift.core.errors import require_choice

if TYPE_CHECKING:
    from stainshift.stains.augment.pipeline import Augmentation

AUGMENTATIONS = ("none", "geometric", "stain-strong")


def augmentation(name: str, seed: int = 0) -> "Augmentation":
    """A seeded, batched torch transform."""
    from stainshift.stains.augment import density, spatial
    from stainshift.stains.augment.pipeline import Augmentation

    steps = {
        "none": [],
        "geometric": [spatial.flip_and_turn],
        "stain-strong": [
            *(spatial.flip_and_turn, spatial.zoom_and_shift),
            *(density.another_lab, spatial.refocus),
        ],
    }
    return Augmentation(steps[require_choice("augmentation", name, AUGMENTATIONS)], seed)
