"""From cached patches to a network's features and logits."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar, cast

import numpy as np
import torch
from torch import Tensor, nn

from stainshift.data.patch_sets import Indices, PatchSet
from stainshift.inference.cached import cached_features
from stainshift.models.classifier import Classifier
from stainshift.models.config import ModelConfig
from stainshift.models.networks import Backbone, standardised
from stainshift.parallel.devices import choose_device
from stainshift.reports.figures import picture_strips
from stainshift.stains.augment.draws import as_pictures
from stainshift.stains.augment.pipeline import Augmentation
from stainshift.stains.restainer import Restainer

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHOWN_CLASSES, _SHOWN_PATCHES = 10, 6

Network = TypeVar("Network", bound=nn.Module)


class Feeder:
    """Logits have one column for each call, so a model with one output gets two."""

    def __init__(self, config: ModelConfig, device: str) -> None:
        self.config, self.device = config, choose_device(device)
        # bfloat16 has float32's range, so no loss needs scaling.
        self._is_mixed = self.device.type == "cuda" and torch.cuda.is_bf16_supported(False)

    def placed(self, network: Network) -> Network:
        return network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def images(
        self, patches: PatchSet, chosen: Tensor | Indices, augment: Augmentation | None = None
    ) -> Tensor:
        """From 0 to 1, on the device. Larger patches are cropped: at random if augmented."""
        rgb, (height, width) = patches.read(chosen), self.config.input_size
        if patches.size != (height, width):
            spare = patches.size[0] - height
            corners = torch.randint(spare + 1, (len(rgb), 2)) if augment else None
            offsets = [(spare // 2,) * 2] * len(rgb) if corners is None else corners.tolist()
            rgb = np.stack(
                [p[y : y + height, x : x + width] for p, (y, x) in zip(rgb, offsets, strict=True)]
            )
        images = torch.from_numpy(rgb).to(self.device).permute(0, 3, 1, 2) / 255
        if augment is None:
            return images
        augment.reseed(int(torch.randint(2**31, ())))
        return augment(images)

    def forward(
        self, network: nn.Module, images: Tensor, replaced: Mapping[str, Tensor] | None = None
    ) -> tuple[Tensor, Tensor]:
        """What the last layer is given, and the logits, for steps that need gradients.
        `replaced` stands in for some of the network's weights and statistics."""
        given, inputs = [], standardised(images, self.config)
        with (
            torch.autocast("cuda", torch.bfloat16, enabled=self._is_mixed),
            last_layer(network).register_forward_pre_hook(lambda _, x: given.append(x[0])),
        ):
            logits = torch.func.functional_call(network, dict(replaced or {}), inputs)
        features = given[0].mean((2, 3)) if given[0].ndim == 4 else given[0]
        return features.float(), _for_each_call(logits.float())

    def score(
        self, network: nn.Module, patches: PatchSet, restainers: Sequence[Restainer] = ()
    ) -> tuple[Tensor, Tensor]:
        """The features and logits of every patch, on the CPU. The network is left as it was."""
        model = Classifier("in training", self.config, network, "")
        features = cached_features(
            model.predictor(str(self.device), "float32", restainers), patches
        )
        logits = model.head.logits(features)
        return torch.from_numpy(features), _for_each_call(torch.from_numpy(logits))


def _for_each_call(logits: Tensor) -> Tensor:
    return nn.functional.pad(logits, (0, 1)) if logits.shape[1] == 1 else logits


def last_layer(network: nn.Module) -> nn.Module:
    heads = cast(Backbone, network).get_classifier()
    return heads[0] if isinstance(heads, tuple) else heads


def balanced(classes: Tensor) -> Tensor:
    """Chances under which every class that occurs is equally likely."""
    return (1 / torch.bincount(classes))[classes]


def draw(chances: Tensor, count: int) -> Tensor:
    return torch.multinomial(chances, count, replacement=True)


def optimiser_step(optimiser: torch.optim.Optimizer, loss: Tensor) -> float:
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
    return loss.item()


def by_class(images: Tensor, classes: Tensor, names: list[str]) -> "Figure":
    """A figure with a row of these images for each class."""
    rgb = as_pictures(images)
    rows = {}
    for index in classes.unique().tolist()[:_SHOWN_CLASSES]:
        some = list(rgb[(classes == index).cpu().numpy()][:_SHOWN_PATCHES])
        blanks = [np.full_like(some[0], 255)] * (_SHOWN_PATCHES - len(some))
        rows[names[index]] = np.hstack(some + blanks)
    return picture_strips(rows)
