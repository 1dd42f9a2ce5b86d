"""A seeded sequence of augmentation steps, for our training loop and for users' own."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from stainshift.core.errors import OptionError
from stainshift.stains.augment.draws import Draws, Step


class Augmentation(torch.nn.Module):
    """Augments (N, 3, H, W) or (3, H, W) images, uint8 or float from 0 to 1, on any device.

    The result has the input's shape and type. Each image gets its own draw, and the same seed
    gives the same sequence. DataLoader workers get different sequences.
    """

    def __init__(self, steps: Sequence[Step], seed: int = 0) -> None:
        super().__init__()
        self._steps = tuple(steps)
        self.reseed(seed)

    def reseed(self, seed: int) -> None:
        self._seed, self._calls = seed, 0

    @torch.no_grad()
    def forward(self, images: Tensor, subject_rows: int | None = None) -> Tensor:
        batch = _as_unit_floats(images if images.ndim == 4 else images[None])
        draws = Draws(self._next_generator(), batch, subject_rows)
        with torch.autocast(batch.device.type, enabled=False):
            for step in self._steps if len(batch) else ():
                batch = step(batch, draws)
        if images.dtype == torch.uint8:
            batch = (batch * 255).round()
        return (batch if images.ndim == 4 else batch[0]).to(images.dtype)

    def _next_generator(self) -> torch.Generator:
        worker = torch.utils.data.get_worker_info()
        key = [self._seed % 2**64, self._calls, worker.seed if worker else 0]
        self._calls += 1
        return torch.Generator().manual_seed(int(np.random.SeedSequence(key).generate_state(1)[0]))


def _as_unit_floats(batch: Tensor) -> Tensor:
    if batch.ndim != 4 or batch.shape[1] != 3:
        raise OptionError(f"Images must have shape (N, 3, H, W), not {tuple(batch.shape)}.")
    if batch.dtype == torch.uint8:
        return batch.contiguous() / 255
    if not batch.is_floating_point() or not bool(((batch >= -1e-3) & (batch <= 1.001)).all()):
        raise OptionError(
            f"Images must be uint8, or floats from 0 to 1; these {batch.dtype} ones are not. "
            "Augment before normalising."
        )
    return batch.to(torch.float32, memory_format=torch.contiguous_format, copy=True)
