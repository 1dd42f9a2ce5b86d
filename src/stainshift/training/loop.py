"""The one training loop."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

import numpy as np
import torch

from stainshift.core.errors import ModelError, option
from stainshift.core.progress import Progress
from stainshift.parallel.devices import is_out_of_memory, random_generators, release_memory
from stainshift.training.runs import Losses, RunFolder

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CHECKPOINT_SECONDS = 60
_CURVE_SECONDS = 2
_SAMPLE_GRIDS = 10
_STEPS_BETWEEN_GRIDS = (50, 2000)
_WARM_UP_SHARE = 0.1


class Trainee(ABC):
    """What the loop trains. A step draws only from torch's own generator, which the loop seeds,
    and all that it hands to later steps is in `networks` or `optimisers`."""

    device: torch.device
    networks: torch.nn.ModuleDict
    optimisers: dict[str, torch.optim.Optimizer]

    @abstractmethod
    def step(self, index: int) -> Losses: ...

    def rate_factor(self, share_done: float) -> float:
        """The multiple of each optimiser's first learning rate to use now."""
        return 1

    def is_finished(self) -> bool:
        """Whether to stop early."""
        return False

    def samples(self) -> "Figure | None":
        """A figure of what it can do so far, if there is anything to see."""
        return None


def cosine(share_done: float) -> float:
    return min(1, share_done / _WARM_UP_SHARE) * (1 + math.cos(math.pi * share_done)) / 2


@contextmanager
def seeded(*key: int) -> Iterator[None]:
    """Seed torch for a while, and give the caller's own random state back afterwards."""
    seed = np.random.SeedSequence([part % 2**64 for part in key]).generate_state(1)[0]
    with ExitStack() as restore:
        for generator in random_generators():
            restore.callback(generator.set_state, generator.get_state())
            generator.manual_seed(int(seed))
        yield


def run_steps(
    trainee: Trainee, steps: int, seed: int, run: RunFolder, stage: str = "Training"
) -> Generator[Progress[Losses], None, int]:
    """Returns the number of steps taken. Each depends only on the state, the seed and its index.
    So on a CPU, a resumed run ends with the same weights as an unbroken one."""
    history = run.restore(trainee.networks, trainee.optimisers)
    between_grids = int(np.clip(steps // _SAMPLE_GRIDS, *_STEPS_BETWEEN_GRIDS))
    saved_at = drawn_at = time.monotonic()
    try:
        while (index := len(history)) < steps and not trainee.is_finished():
            factor = trainee.rate_factor((index + 0.5) / steps)
            for optimiser in trainee.optimisers.values():
                for group in optimiser.param_groups:
                    group["lr"] = group.setdefault("initial_lr", group["lr"]) * factor
            with seeded(seed, index):
                losses = trainee.step(index)
            if not all(map(math.isfinite, losses.values())):
                raise ModelError(
                    f"Training diverged at step {index + 1}. Try another {option('seed')}."
                )
            history.append(losses)
            if time.monotonic() - saved_at > CHECKPOINT_SECONDS:
                run.save(trainee.networks, trainee.optimisers, history)
                saved_at = time.monotonic()
            if time.monotonic() - drawn_at > _CURVE_SECONDS:
                run.write_curves(history)
                drawn_at = time.monotonic()
            if len(history) % between_grids == 0 or len(history) == steps:
                with seeded(seed):
                    if figure := trainee.samples():
                        run.save_samples(figure, len(history))
            try:
                yield Progress(stage, len(history), steps, losses)
            except GeneratorExit:
                run.save(trainee.networks, trainee.optimisers, history)
                raise
        run.save(trainee.networks, trainee.optimisers, history)
        run.plot_curves(history)
    except RuntimeError as cause:
        if not is_out_of_memory(cause):
            raise
        raise ModelError(
            f"{trainee.device} ran out of memory. Use a smaller {option('batch_size')}."
        ) from cause
    finally:
        release_memory(trainee.device)
    return len(history)
