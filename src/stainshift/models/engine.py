"""Running an encoder's network on batches of patches, on one device at one precision."""

import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from stainshift.core.errors import ModelError, one_line
from stainshift.models.fusion import optimised
from stainshift.parallel.devices import batch_pixels, is_out_of_memory, release_memory, using
from stainshift.parallel.threads import check_stop
from stainshift.slides.pixels import RGB
from stainshift.stains.device_tables import restain_on_device
from stainshift.stains.restainer import Restainer

Features = NDArray[np.float32]  # (patches, width)


class Standardisation(NamedTuple):
    """Of each colour, on a scale from 0 to 1."""

    mean: tuple[float, ...]
    std: tuple[float, ...]


class Engine:
    """Any number of threads may call it. A batch that overflows in 16 bits goes to `fallback`."""

    def __init__(
        self,
        name: str,
        network: nn.Module,
        width: int,
        size: tuple[int, int],
        standardisation: Standardisation,
        device: torch.device,
        precision: str,
        fallback: "Callable[[], Engine] | None" = None,
    ) -> None:
        self.device, self.precision = device, precision
        self._name, self._width, self._fallback = name, width, fallback
        self._dtype, self._is_cpu = getattr(torch, precision), device.type == "cpu"
        fitting = batch_pixels(device) // (size[0] * size[1])
        self.batch_size = int(np.clip(fitting, 1, 32 if self._is_cpu else 256))
        # One forward pass at a time holds a GPU's memory. Other threads read and upload meanwhile.
        self._turn: AbstractContextManager[object] = (
            nullcontext() if self._is_cpu else threading.Lock()
        )
        try:
            with using(device):
                # Whole rows, since torch does not vectorise over just three colours.
                mean, std = (
                    torch.tensor(v, device=device).repeat(size[1]) for v in standardisation
                )
                self._scale, self._offset = 1 / (255 * std), -mean / std
                self._network = optimised(network, size, device, self._dtype)
        except (RuntimeError, AssertionError) as cause:
            raise self._failure(cause) from cause

    def encode(self, patches: RGB, restainers: Sequence[Restainer] = ()) -> Features:
        """For (N, H, W, 3) patches of the input size, the mean over the restainers' versions.
        Running out of memory halves the batch."""
        features, done = np.empty((len(patches), self._width), np.float32), 0
        while done < len(patches):
            check_stop()
            batch = patches[done : done + self.batch_size]
            try:
                found = self._forward(batch, restainers)
            except RuntimeError as cause:
                if len(batch) == 1 or not is_out_of_memory(cause):
                    raise self._failure(cause) from cause
                found = None
            if found is None:  # Only here has the traceback let go of the failed batch's tensors.
                self.batch_size = min(self.batch_size, len(batch) // 2)
                release_memory(self.device)
                continue
            if self._fallback and not np.isfinite(found).all():
                found = self._fallback().encode(batch, restainers)
            features[done : (done := done + len(batch))] = found
        return features

    @torch.inference_mode()
    def _forward(self, patches: RGB, restainers: Sequence[Restainer]) -> Features:
        if self._is_cpu:
            versions = (_as_tensor(each(patches)) for each in restainers)
            return np.asarray(self._mean(versions if restainers else [_as_tensor(patches)]))
        images = _as_tensor(patches)
        if self.device.type == "cuda":
            images = _uploaded(images, self.device)
        with using(self.device):
            with self._turn:
                images = images.to(self.device)
                versions = (restain_on_device(each, images) for each in restainers)
                features = self._mean(versions if restainers else [images])
            return np.asarray(features.cpu())

    def _mean(self, versions: Iterable[Tensor]) -> Tensor:
        return torch.stack([self._features(images) for images in versions]).mean(0)

    def _features(self, images: Tensor) -> Tensor:
        rows = images.flatten(2).float()
        torch.addcmul(self._offset, rows, self._scale, out=rows)
        output = self._network(rows.view(images.shape).permute(0, 3, 1, 2).to(self._dtype))
        if output.numel() != len(images) * self._width:
            raise RuntimeError(f"it does not give {self._width} outputs per patch")
        return output.reshape(len(images), -1).float()

    def _failure(self, cause: Exception) -> ModelError:
        return ModelError(f"The model {self._name} fails on {self.device}: {one_line(cause)}.")


def _as_tensor(patches: RGB) -> Tensor:
    return torch.from_numpy(np.require(patches, requirements=["C", "W"]))


def _uploaded(images: Tensor, device: torch.device) -> Tensor:
    """From pinned memory on a stream of its own, so that the copy overlaps another batch's work."""
    with torch.cuda.stream(stream := torch.cuda.Stream(device)):
        images = images.pin_memory().to(device, non_blocking=True)
    stream.synchronize()
    return images
