"""What both presets are. Images are (N, 3, H, W) from -1 to 1; `domain` is (N, K) weights."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

_LOG_VARIANCE_RANGE = (-12.0, 6.0)


class Translator(nn.Module, ABC):
    """The content encoder, the attribute encoder and the generator."""

    @abstractmethod
    def content(self, images: Tensor) -> Tensor: ...

    @abstractmethod
    def _attribute_outputs(self, images: Tensor, domain: Tensor) -> Tensor: ...

    @abstractmethod
    def generate(self, content: Tensor, attribute: Tensor, domain: Tensor) -> Tensor: ...

    def compared(self, content: Tensor) -> Tensor:
        """The part of the content that must not reveal the domain."""
        return content

    def attribute(self, images: Tensor, domain: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the log variance."""
        mean, log_variance = self._attribute_outputs(images, domain).chunk(2, dim=1)
        return mean, log_variance.clamp(*_LOG_VARIANCE_RANGE)


class Critics(nn.Module):
    """`swapped` and `random` judge images, and return real-or-fake and domain logits. `content`
    returns the domain logits of a content code."""

    def __init__(self, swapped: nn.Module, random: nn.Module, content: nn.Module) -> None:
        super().__init__()
        self.swapped, self.random, self.content = swapped, random, content


def beside(features: Tensor, *vectors: Tensor) -> Tensor:
    """Each (N, C) vector tiled over the image, as further channels."""
    tiled = (
        each[..., None, None].expand(len(features), -1, *features.shape[2:]) for each in vectors
    )
    joined = torch.cat([part.permute(0, 2, 3, 1) for part in (features, *tiled)], dim=-1)
    return joined.permute(0, 3, 1, 2)
