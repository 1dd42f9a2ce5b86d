"""Running a network on batches of patches, on one device at one precision."""

import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from stainshift.core.errors import ModelError, one_line
from stainshift.models.config import ModelConfig
from stainshift.models.fusion import fused
from stainshift.models.networks import standardised
from stainshift.models.onednn import pack_convolutions
from stainshift.parallel.devices import (
    batch_pixels,
    is_out_of_memory,
    native_reduced_precision,
    release_memory,
)
from stainshift.parallel.threads import core_count, map_ahead, take_cores, torch_threads_kept
from stainshift.slides.pixels import RGB

Job = TypeVar("Job")
Result = TypeVar("Result")

_MAX_WORKERS = 6


class Engine:
    def __init__(
        self,
        name: str,
        network: nn.Module,
        config: ModelConfig,
        device: torch.device,
        precision: str,
    ) -> None:
        self.device, self.precision = device, precision
        self._name, self._config = name, config
        self._dtype = getattr(torch, precision)
        height, width = config.input_size
        budget = batch_pixels(device)
        self.batch_size = min(
            max(1, budget // (height * width)), 32 if device.type == "cpu" else 256
        )
        self._turn = threading.Lock()
        probe = torch.randn(1, 3, height, width, generator=torch.Generator().manual_seed(0))
        try:
            network = fused(network, probe, (device.type, precision) == ("cpu", "float32"))
            self._network = network.to(device, self._dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
            if device.type == "cpu" and precision in ("float32", native_reduced_precision(device)):
                pack_convolutions(self._network)
        except (RuntimeError, AssertionError) as cause:
            raise self._failure(cause) from cause

    def logits(self, patches: RGB) -> NDArray[np.float32]:
        """For (N, H, W, 3) patches of the input size. Running out of memory halves the batch."""
        logits = np.empty((len(patches), self._config.num_classes), np.float32)
        done = 0
        while done < len(patches):
            batch = patches[done : done + self.batch_size]
            try:
                with self._using_device():
                    logits[done : done + len(batch)] = self._forward(batch)
                done += len(batch)
                continue
            except RuntimeError as cause:
                if len(batch) == 1 or not is_out_of_memory(cause):
                    raise self._failure(cause) from cause
            # Only out here has the traceback let go of the failed batch's tensors.
            self.batch_size = min(self.batch_size, len(batch) // 2)
            release_memory(self.device)
        return logits

    def map(
        self, work: Callable[[Job], Result], jobs: Iterable[Job]
    ) -> Generator[Result, None, None]:
        """Run jobs that read and score a batch side by side, so that reading overlaps inference.

        On a CPU, one network per core is faster than one network over all cores.
        """
        workers = min(core_count(), _MAX_WORKERS) + (self.device.type != "cpu")
        take_share = partial(take_cores, max(1, core_count() // workers))
        try:
            with torch_threads_kept():
                yield from map_ahead(work, jobs, workers, take_share)
        finally:
            release_memory(self.device)

    @contextmanager
    def _using_device(self) -> Iterator[None]:
        if self.device.type == "cpu":
            yield
            return
        # Left to itself, CUDA runs float32 convolutions with 10 bits of precision.
        with self._turn, torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            yield

    @torch.inference_mode()
    def _forward(self, patches: RGB) -> NDArray[np.float32]:
        images = torch.tensor(np.ascontiguousarray(patches)).to(self.device).permute(0, 3, 1, 2)
        output = self._network(standardised(images, self._config).to(self._dtype))
        if output.numel() != len(patches) * self._config.num_classes:
            raise RuntimeError(f"it does not give {self._config.num_classes} outputs per patch")
        return np.asarray(output.reshape(len(patches), -1).float().cpu())

    def _failure(self, cause: Exception) -> ModelError:
        return ModelError(f"The model {self._name} fails on {self.device}: {one_line(cause)}.")
