"""Named ways to train a classifier: ours, and those of the two papers."""

from dataclasses import dataclass
from typing import Literal

DEFAULT_ARCHITECTURE = "mobilenetv3_large_100.ra_in1k"


@dataclass(frozen=True)
class Recipe:
    """`crop` is the share of a patch's side that the network sees, at a random place in training.
    `patch_size` and `patch_mpp` apply to slides; with no `patch_mpp`, they are cut at level 0."""

    arch: str = DEFAULT_ARCHITECTURE
    pretrained: bool = True
    augment: str = "stain-strong"
    erasing: bool = False
    balance: Literal["sample", "weight", "none"] = "sample"
    optimiser: Literal["adamw", "adam", "sgd"] = "adamw"
    schedule: Literal["cosine", "steps", "constant"] = "cosine"
    learning_rate: float = 1e-3
    weight_decay: float = 0.02
    batch_size: int = 32
    passes: int = 6
    most_steps: int = 3000
    smoothing: float = 0.05
    validation: float = 0.0
    patience: int = 20
    patch_size: int = 256
    patch_mpp: float | None = 0.5
    least_tissue: float = 0.25
    crop: float = 1.0
    input_size: int | None = None
    trained_layers: tuple[str, ...] = ()
    is_signed: bool = False  # inputs run from -1 to 1, whatever the backbone was trained on
    has_one_logit: bool = False  # with a positive class


RECIPES = {
    "default": Recipe(),
    "ren": Recipe(
        arch="ren_alexnet",
        pretrained=False,
        augment="none",
        balance="none",
        optimiser="sgd",
        schedule="steps",
        weight_decay=5e-4,
        batch_size=128,
        passes=90,
        most_steps=100_000,
        smoothing=0.0,
        validation=0.2,
        patch_size=2048,
        patch_mpp=None,
        least_tissue=0.5,
        crop=224 / 256,
    ),
    "wagner": Recipe(
        arch="resnet18.a1_in1k",
        augment="histaugan",
        erasing=True,
        balance="weight",
        optimiser="adam",
        schedule="constant",
        learning_rate=1e-5,
        weight_decay=1e-5,
        batch_size=128,
        passes=100,
        most_steps=100_000,
        smoothing=0.0,
        validation=0.2,
        patch_size=512,
        patch_mpp=None,
        input_size=512,
        trained_layers=("layer3", "layer4", "fc"),
        is_signed=True,
        has_one_logit=True,
    ),
}
