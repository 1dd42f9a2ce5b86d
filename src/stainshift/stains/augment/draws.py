"""Per-image random numbers that are the same on every device."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from stainshift.slides.pixels import RGB


class Draws:
    """Random values for one batch, shaped to broadcast over (N, C, H, W) unless told otherwise."""

    def __init__(self, generator: torch.Generator, images: Tensor, rows: int | None = None) -> None:
        self._rows = rows
        self._generator = generator
        self._count = len(images)
        self._device = images.device

    def subject(self, images: Tensor) -> Tensor:
        """The rows that a step may take statistics from. The others are only along for the ride."""
        return images[:, :, : self._rows]

    def uniform(self, low: float, high: float, shape: tuple[int, ...] = (1, 1, 1)) -> Tensor:
        unit = torch.rand(self._count, *shape, generator=self._generator)
        return (low + (high - low) * unit).to(self._device)

    def log_uniform(self, low: float, high: float, shape: tuple[int, ...] = (1, 1, 1)) -> Tensor:
        return self.uniform(math.log(low), math.log(high), shape).exp()

    def normal(self, shape: tuple[int, ...]) -> Tensor:
        return torch.randn(self._count, *shape, generator=self._generator).to(self._device)

    def chance(self, probability: float) -> Tensor:
        return self.uniform(0, 1) < probability


# Takes and returns float images of shape (N, 3, H, W) between 0 and 1.
Step = Callable[[Tensor, Draws], Tensor]


def sometimes(probability: float, step: Step) -> Step:
    """Apply `step` to each image with the given probability."""
    return partial(_sometimes, probability, step)


def _sometimes(probability: float, step: Step, images: Tensor, draws: Draws) -> Tensor:
    return torch.where(draws.chance(probability), step(images, draws), images)


def as_pictures(images: Tensor) -> RGB:
    """(N, 3, H, W) from 0 to 1, as a uint8 array of shape (N, H, W, 3)."""
    return (images * 255).round().byte().permute(0, 2, 3, 1).cpu().numpy()
