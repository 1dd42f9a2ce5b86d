"""An encoder turns patches into features, and owns its preprocessing."""

import hashlib
import threading
from functools import cached_property

import numpy as np
from torch import nn

from stainshift.core.errors import ModelError
from stainshift.models.engine import Engine, Features, Standardisation
from stainshift.parallel.devices import choose_device
from stainshift.slides.patches import PatchShape, resized_patches
from stainshift.slides.pixels import RGB


class Encoder:
    """`network` takes standardised images of `shape.size`, and gives `width` features for each."""

    def __init__(
        self,
        name: str,
        network: nn.Module,
        width: int,
        shape: PatchShape,
        standardisation: Standardisation,
    ) -> None:
        self.name, self.network, self.width = name, network, width
        self.shape, self.standardisation = shape, standardisation
        self._engines: dict[tuple[str, str], Engine] = {}
        self._building = threading.Lock()

    def __repr__(self) -> str:
        return f"Encoder({self.name!r}, width={self.width})"

    def __call__(self, patches: RGB, device: str = "auto") -> Features:
        """(N, H, W, 3) uint8 patches at the encoder's scale, to (N, width) features."""
        return self.engine(device).encode(self.sized(patches))

    def sized(self, patches: RGB) -> RGB:
        patches = np.asarray(patches)
        if patches.dtype != np.uint8 or patches.ndim != 4 or patches.shape[-1] != 3:
            raise ModelError(
                f"Patches must be uint8 of shape (N, H, W, 3), not {patches.dtype} {patches.shape}."
            )
        return resized_patches(patches, self.shape.size)

    @cached_property
    def digest(self) -> str:
        """Equal for encoders that give the same features, whichever model they came from."""
        facts = type(self.network), self.network, self.shape, self.standardisation
        digest = hashlib.sha256(repr(facts).encode())
        for values in self.network.state_dict().values():
            digest.update(values.cpu().contiguous().numpy())
        return digest.hexdigest()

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
