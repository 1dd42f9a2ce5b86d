"""An encoder turns patches into features, and owns its preprocessing."""

import copy
import hashlib
import threading
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
from torch import nn

from stainshift.core.errors import ModelError
from stainshift.core.identity import digest_of
from stainshift.models.engine import Engine, Features, Standardisation
from stainshift.parallel.devices import choose_device
from stainshift.slides.patches import PatchShape, resized_patches
from stainshift.slides.pixels import RGB


class Origin(NamedTuple):
    """`source` loads the encoder again. `architecture` is set if it is a plain timm backbone."""

    source: str
    architecture: str | None = None
    licence: str | None = None


class Encoder:
    """Call it to turn (N, H, W, 3) uint8 patches into (N, width) features.

    `network` takes standardised images of `shape.size`, and gives `width` features for each.
    One without an `origin` hides its layers."""

    def __init__(
        self,
        name: str,
        network: nn.Module,
        width: int,
        shape: PatchShape,
        standardisation: Standardisation,
        origin: Origin | None = None,
        interpolation: str = "bilinear",
    ) -> None:
        self.name, self.network, self.width = name, network, width
        self.shape, self.standardisation = shape, standardisation
        self.origin, self.interpolation = origin, interpolation
        self._engines: dict[tuple[str, str], Engine] = {}
        self._building = threading.Lock()

    def __repr__(self) -> str:
        return f"Encoder({self.name!r}, width={self.width})"

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Encoder, (
            self.name,
            self.network,
            self.width,
            self.shape,
            self.standardisation,
            self.origin,
            self.interpolation,
        )

    def __call__(self, patches: RGB, device: str = "auto") -> Features:
        """(N, H, W, 3) uint8 patches at the encoder's scale, to (N, width) features."""
        return self.engine(device).encode(self.sized(patches))

    def sized(self, patches: RGB) -> RGB:
        patches = np.asarray(patches)
        if patches.dtype != np.uint8 or patches.ndim != 4 or patches.shape[-1] != 3:
            raise ModelError(
                f"Patches must be uint8 of shape (N, H, W, 3), not {patches.dtype} {patches.shape}."
            )
        return resized_patches(patches, self.shape.size, self.interpolation)

    def with_field(self, side: int, mpp: float) -> "Encoder":
        """The same network, for patches of `side` pixels at `mpp`."""
        other = copy.copy(self)
        other.shape = PatchShape(side * mpp, side, self.shape.size)
        return other

    @cached_property
    def weights_digest(self) -> str:
        digest = hashlib.sha256()
        for values in chain(self.network.parameters(), self.network.buffers()):
            digest.update(values.detach().cpu().contiguous().numpy().data)
        return digest.hexdigest()

    @property
    def digest(self) -> str | None:
        """Equal for encoders that give the same features, whichever model they came from. None
        for TorchScript, which can hold weights where no digest sees them."""
        if self.origin is None:
            return None
        patch = round(self.shape.microns, 6), self.shape.detail, self.shape.size
        return digest_of(self.weights_digest, self.width, patch, self.standardisation)

    def engine(self, device: str = "auto", precision: str = "float32") -> Engine:
        """One that is built is handed out without the lock, so that scoring never waits."""
        if (key := (device, precision)) not in self._engines:
            with self._building:
                if key not in self._engines:
                    self._engines[key] = Engine(
                        *(self.name, self.network, self.width, self.shape.size),
                        *(self.standardisation, choose_device(device), precision),
                        fallback=None if precision == "float32" else lambda: self.engine(device),
                    )
        return self._engines[key]
