"""The one training loop."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from stainshift.core.devices import is_out_of_memory, release_memory
from stainshift.core.errors import ModelError
from stainshift.core.progress import Progress
from stainshift.training.runs import Losses, RunFolder

_CHECKPOINT_SECONDS = 60
_SAMPLE_GRIDS = 10
_MOST_STEPS_BETWEEN_GRIDS = 2000


class Trainee(ABC):
    """What the loop trains. A step draws only from torch's own generator, which the loop seeds."""

    device: torch.device
    networks: torch.nn.Module
    optimisers: dict[str, torch.optim.Optimizer]

    @abstractmethod
    def step(self, index: int) -> Losses: ...

    @abstractmethod
    def rate_factor(self, share_done: float) -> float:
        """The multiple of each optimiser's first learning rate to use now."""

    def samples(self) -> Any:
        """A matplotlib figure of what it can do so far, if there is anything to see."""
        return None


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


def run_steps(
    trainee: Trainee, steps: int, seed: int, run: RunFolder | None = None
) -> Iterator[Progress[Losses]]:
    """Each step depends only on the weights, the seed and its index. So on a CPU, a resumed run
    ends with the same weights as an unbroken one."""
    history = run.restore(trainee.networks, trainee.optimisers) if run else []
    between_grids = min(max(1, steps // _SAMPLE_GRIDS), _MOST_STEPS_BETWEEN_GRIDS)
    saved_at = time.monotonic()
    try:
        for index in range(len(history), steps):
            factor = trainee.rate_factor((index + 0.5) / steps)
            for optimiser in trainee.optimisers.values():
                for group in optimiser.param_groups:
                    group["lr"] = group.setdefault("initial_lr", group["lr"]) * factor
            with seeded(seed, index):
                losses = trainee.step(index)
            if not all(map(math.isfinite, losses.values())):
                raise ModelError(f"Training diverged at step {index + 1}. Try another --seed.")
            history.append(losses)
            wants_grid = (index + 1) % between_grids == 0 or index + 1 == steps
            if run and (wants_grid or time.monotonic() - saved_at > _CHECKPOINT_SECONDS):
                run.save(trainee.networks, trainee.optimisers, history)
                saved_at = time.monotonic()
            if run and wants_grid:
                with seeded(seed):
                    if figure := trainee.samples():
                        run.save_samples(figure, index + 1)
            yield Progress("Training", index + 1, steps, losses)
    except RuntimeError as cause:
        if not is_out_of_memory(cause):
            raise
        raise ModelError(
            f"{trainee.device} ran out of memory. Use a smaller --batch-size."
        ) from cause
    finally:
        release_memory(trainee.device)
