"""The two presets: sizes, loss weights and optimisation."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Preset:
    """Patches of side `patch` are cut from the data, and crops of side `crop` from them."""

    width: int
    patch: int
    crop: int
    patches_per_domain: int
    steps: int
    batch_size: int
    learning_rate: float
    content_critic_steps: int
    weights: dict[str, float]


# The reference sums the adversarial and KL terms over its batch of two, and dilutes the first with
# 20 constant logits in every 36. These weights give the same gradients with means and no padding.
_ADVERSARIAL = 2 * 16 / 36
_PUBLISHED_WEIGHTS = {
    "adversarial": _ADVERSARIAL,
    "domain": 5,
    "self": 10,
    "cycle": 10,
    "latent": 20,
    "kl": 0.02,
    "content_size": 0.01,
    "content_confusion": 1,
    "critic_adversarial": _ADVERSARIAL,
    "critic_domain": 1,
    "critic_content": 1,
}

PRESETS = {
    "fast": Preset(
        width=16,
        patch=96,
        crop=96,
        patches_per_domain=1000,
        steps=2000,
        batch_size=32,
        learning_rate=2e-3,
        content_critic_steps=1,
        weights=_PUBLISHED_WEIGHTS
        | {"domain": 1, "latent": 1, "kl": 0.01, "content_confusion": 0.3},
    ),
    "paper": Preset(
        width=64,
        patch=256,
        crop=216,
        patches_per_domain=4000,
        steps=500_000,
        batch_size=2,
        learning_rate=1e-4,
        content_critic_steps=2,
        weights=_PUBLISHED_WEIGHTS,
    ),
}
