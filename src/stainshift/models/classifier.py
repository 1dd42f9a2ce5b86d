"""A patch classifier, loaded from a model folder."""

import hashlib
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import expit, softmax
from torch import nn

from stainshift.core.errors import ModelError, UntrustedModelError, require_choice
from stainshift.models.catalogue import find_classifier
from stainshift.models.config import ModelConfig
from stainshift.models.engine import Engine
from stainshift.models.networks import load_network, load_script
from stainshift.models.normalisation import Normalise, fit_restainers
from stainshift.parallel.devices import choose_device, native_reduced_precision
from stainshift.slides.formats import SlideLike
from stainshift.slides.pixels import RGB, resized

PRECISIONS = ("auto", "float32", "bfloat16", "float16")
MAX_PROBABILITY_DRIFT = 0.02


@dataclass(frozen=True)
class Predictor:
    """Turns (N, H, W, 3) uint8 patches at the model's scale into (N, classes) probabilities.

    With `restainers`, the logits of each one's version of a patch are averaged (Ren et al. 2019).
    """

    config: ModelConfig
    engine: Engine
    restainers: Sequence[Callable[[RGB], RGB]] = ()

    def __call__(self, patches: RGB) -> NDArray[np.float32]:
        patches = np.asarray(patches)
        if patches.dtype != np.uint8 or patches.ndim != 4 or patches.shape[-1] != 3:
            raise ModelError(
                f"Patches must be uint8 of shape (N, H, W, 3), not {patches.dtype} {patches.shape}."
            )
        if len(patches) and patches.shape[1:3] != self.config.input_size:
            patches = np.stack([resized(patch, *self.config.input_size) for patch in patches])
        versions = [restain(patches) for restain in self.restainers] or [patches]
        logits = np.mean([self.engine.logits(version) for version in versions], axis=0)
        return np.asarray(expit(logits) if logits.shape[1] == 1 else softmax(logits, axis=1))


class Classifier:
    def __init__(
        self,
        name: str,
        config: ModelConfig,
        network: nn.Module,
        digest: str,
        folder: Path | None = None,
    ) -> None:
        self.folder = folder
        self.name, self.config, self.network, self.digest = name, config, network, digest
        self._engines: dict[tuple[str, str], Engine] = {}
        self.network_turn = threading.Lock()  # for copying the network, or hooking into it

    def __repr__(self) -> str:
        return f"Classifier({self.name!r}, classes={self.classes})"

    def __reduce__(self) -> tuple[Any, ...]:
        """With its weights, so that a worker needs no way to the model's folder."""
        network: Any = self.network
        if isinstance(network, torch.jit.ScriptModule):
            network = network.save_to_buffer()
        return _unpickled, (self.name, self.config, network, self.digest, self.folder)

    @property
    def classes(self) -> list[str]:
        return list(self.config.class_names)

    @property
    def patch_microns(self) -> float:
        return self.config.patch_size_pixels * self.config.spacing_um_px

    def description(self) -> dict[str, Any]:
        return {"name": self.name, "sha256": self.digest, "notice": self.config.notice}

    def predictor(
        self,
        device: str = "auto",
        precision: str = "float32",
        restainers: Sequence[Callable[[RGB], RGB]] = (),
        sample: Callable[[], RGB] | None = None,
    ) -> Predictor:
        """With precision "auto", 16 bits are used only on hardware made for them, and only if no
        probability of the `sample` patches moves by more than 0.02."""
        if require_choice("precision", precision, PRECISIONS) != "auto":
            return Predictor(self.config, self._engine(device, precision), restainers)
        exact = self.predictor(device, "float32", restainers)
        reduced = native_reduced_precision(exact.engine.device)
        if not reduced or sample is None or not len(patches := sample()):
            return exact
        try:
            fast = self.predictor(device, reduced, restainers)
            drift = np.abs(fast(patches) - exact(patches)).max()
        except ModelError:
            return exact
        return fast if drift <= MAX_PROBABILITY_DRIFT else exact

    def _engine(self, device: str, precision: str) -> Engine:
        """One that is built is handed out without the lock, so that scoring never waits."""
        if (key := (device, precision)) not in self._engines:
            with self.network_turn:
                if key not in self._engines:
                    self._engines[key] = Engine(
                        self.name, self.network, self.config, choose_device(device), precision
                    )
        return self._engines[key]

    def for_slide(
        self,
        slide: SlideLike,
        normalise: Normalise = None,
        device: str = "auto",
        precision: str = "float32",
    ) -> Predictor:
        """A function from this slide's patches to probabilities, with any stain maps fitted."""
        return self.predictor(device, precision, fit_restainers(normalise, slide, self))


def _unpickled(name: str, config: ModelConfig, network: Any, *rest: Any) -> Classifier:
    is_script = isinstance(network, bytes)
    return Classifier(name, config, load_script(BytesIO(network)) if is_script else network, *rest)


ClassifierLike = Classifier | str | PathLike[str]


def load_classifier(model: ClassifierLike, trust: bool = False) -> Classifier:
    """Load a bundled name, a folder or a Hugging Face repository.

    `trust` allows a model that exists only as TorchScript, which is program code.
    """
    if isinstance(model, Classifier):
        return model
    files, config = find_classifier(model)
    network, weights = load_network(files, config, trust)
    with weights.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return Classifier(files.name, config, network, digest, weights.parent)


def load_plain(model: ClassifierLike) -> Classifier:
    """For work that needs the network's layers, which TorchScript hides."""
    with suppress(UntrustedModelError):
        if not isinstance((loaded := load_classifier(model)).network, torch.jit.ScriptModule):
            return loaded
    name = getattr(model, "name", model)
    raise ModelError(f"{name} exists only as TorchScript, which cannot be adapted or exported.")
