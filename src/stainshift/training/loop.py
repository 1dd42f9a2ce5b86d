"""The one training loop."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from stainshift.core.devices import release_memory
from stainshift.core.errors import ModelError
from stainshift.core.progress import Progress

Losses = dict[str, float]


class Trainee(ABC):
    """What the loop trains. A step draws only from torch's own generator, which the loop seeds."""

    device: torch.device
    optimisers: dict[str, torch.optim.Optimizer]

    @abstractmethod
    def step(self, index: int) -> Losses: ...

    @abstractmethod
    def rate_factor(self, share_done: float) -> float:
        """The multiple of each optimiser's first learning rate to use now."""


@contextmanager
def seeded(*key: int) -> Iterator[None]:
    """Seed torch for a while, and give the caller's own random state back afterwards."""
    seed = np.random.SeedSequence([part % 2**64 for part in key]).generate_state(1)[0]
    devices = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    with torch.random.fork_rng(devices):
        torch.default_generator.manual_seed(int(seed))
        if devices:
            torch.cuda.manual_seed_all(int(seed))
        yield


def run_steps(trainee: Trainee, steps: int, seed: int) -> Iterator[Progress[Losses]]:
    """Each step depends only on the weights, the seed and its index."""
    try:
        for index in range(steps):
            factor = trainee.rate_factor((index + 0.5) / steps)
            for optimiser in trainee.optimisers.values():
                for group in optimiser.param_groups:
                    group["lr"] = group.setdefault("initial_lr", group["lr"]) * factor
            with seeded(seed, index):
                losses = trainee.step(index)
            if not all(map(math.isfinite, losses.values())):
                raise ModelError(f"Training diverged at step {index + 1}. Try another --seed.")
            yield Progress("Training", index + 1, steps, losses)
    finally:
        release_memory(trainee.device)
