"""From cached patches to a network's features and logits."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from stainshift.data.patch_sets import PatchSet
from stainshift.models.config import ModelConfig
from stainshift.models.networks import features_and_logits, standardised
from stainshift.parallel.devices import batch_pixels, choose_device
from stainshift.parallel.threads import check_stop
from stainshift.reports.figures import picture_strips
from stainshift.stains.augment.draws import as_pictures
from stainshift.stains.augment.pipeline import Augmentation

_SHOWN_CLASSES, _SHOWN_PATCHES = 10, 6

Change = Callable[[Tensor], Tensor]


class Feeder:
    """Logits have one column for each call, so a model with one output gets two."""

    def __init__(self, config: ModelConfig, device: str) -> None:
        self.config, self.device = config, choose_device(device)
        # bfloat16 has float32's range, so no loss needs scaling.
        self._is_mixed = self.device.type == "cuda" and torch.cuda.is_bf16_supported(False)

    def placed(self, network: nn.Module) -> Any:
        return network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def images(self, patches: PatchSet, chosen: Any, augment: Augmentation | None = None) -> Tensor:
        """From 0 to 1, on the device. Larger patches are cropped: at random if augmented."""
        rgb, (height, width) = patches.read(chosen), self.config.input_size
        if patches.size != (height, width):
            spare = patches.size[0] - height
            corners = torch.randint(spare + 1, (len(rgb), 2)) if augment else None
            places = [(spare // 2,) * 2] * len(rgb) if corners is None else corners.tolist()
            rgb = np.stack(
                [p[y : y + height, x : x + width] for p, (y, x) in zip(rgb, places, strict=True)]
            )
        images = torch.from_numpy(rgb).to(self.device).permute(0, 3, 1, 2) / 255
        if augment is None:
            return images
        augment.reseed(int(torch.randint(2**31, ())))
        return augment(images)

    def forward(self, network: nn.Module, images: Tensor) -> tuple[Tensor, Tensor]:
        with torch.autocast("cuda", torch.bfloat16, enabled=self._is_mixed):
            features, logits = features_and_logits(network, standardised(images, self.config))
        if logits.shape[1] == 1:
            logits = nn.functional.pad(logits, (0, 1))
        return features.float(), logits.float()

    @torch.no_grad()
    def score(
        self, network: nn.Module, patches: PatchSet, change: Change = lambda images: images
    ) -> tuple[Tensor, Tensor]:
        """The features and logits of every patch, on the CPU. The network is left as it was."""
        modes = {module: module.training for module in network.modules()}
        network.eval()
        parts = [self.forward(network, change(images)) for images in self._in_order(patches)]
        for module, mode in modes.items():
            module.training = mode
        features, logits = (torch.cat(each).cpu() for each in zip(*parts, strict=True))
        return features, logits

    def _in_order(self, patches: PatchSet) -> Iterator[Tensor]:
        size = max(1, batch_pixels(self.device) // int(np.prod(self.config.input_size)))
        for start in range(0, len(patches), size):
            check_stop()
            yield self.images(patches, np.arange(start, min(start + size, len(patches))))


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


def by_class(images: Tensor, classes: Tensor, names: list[str]) -> Any:
    """A figure with a row of these images for each class."""
    rgb = as_pictures(images)
    rows = {}
    for index in classes.unique().tolist()[:_SHOWN_CLASSES]:
        some = list(rgb[(classes == index).cpu().numpy()][:_SHOWN_PATCHES])
        blanks = [np.full_like(some[0], 255)] * (_SHOWN_PATCHES - len(some))
        rows[names[index]] = np.hstack(some + blanks)
    return picture_strips(rows)
