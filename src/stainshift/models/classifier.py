"""A patch classifier: an encoder, a head, and what is known about their training."""

import hashlib
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
from torch import nn

from stainshift.core.errors import ModelError, UntrustedModelError, require_choice
from stainshift.core.identity import digest_of
from stainshift.models.attention import Attention
from stainshift.models.catalogue import find_classifier
from stainshift.models.config import ModelConfig, ModelContext
from stainshift.models.encoder import Encoder, Origin
from stainshift.models.engine import Engine, Features, Standardisation
from stainshift.models.folders import ATTENTION, WEIGHTS
from stainshift.models.head import Head, Probabilities, split_head
from stainshift.models.networks import load_network
from stainshift.models.normalisation import Normalise, fit_restainers
from stainshift.models.probes import LINEAR_PROBE, load_probe, probe_config, probe_network
from stainshift.models.scripted import ScriptedNetwork
from stainshift.parallel.devices import native_reduced_precision
from stainshift.parallel.threads import one_torch_thread
from stainshift.slides.formats import SlideLike
from stainshift.slides.patches import PatchShape
from stainshift.slides.pixels import RGB
from stainshift.stains.restainer import Restainer

PRECISIONS = ("auto", "float32", "bfloat16", "float16")
MAX_PROBABILITY_DRIFT = 0.02


@dataclass(frozen=True, eq=False)
class Predictor:
    """Turns (N, H, W, 3) uint8 patches at the model's scale into (N, classes) probabilities.

    With `restainers`, the logits of each one's version of a patch are averaged (Ren et al. 2019).
    A head is linear, so that is the same as averaging the features.
    """

    encoder: Encoder
    head: Head
    engine: Engine
    restainers: tuple[Restainer, ...] = ()

    @classmethod
    def of_features(
        cls,
        encoder: Encoder,
        device: str = "auto",
        precision: str = "float32",
        restainers: Sequence[Restainer] = (),
    ) -> "Predictor":
        """For features alone: its head says the same of every patch."""
        blank = Head(np.zeros((1, encoder.width), np.float32))
        return cls(encoder, blank, encoder.engine(device, precision), tuple(restainers))

    def __call__(self, patches: RGB) -> Probabilities:
        return self.head(self.features(patches))

    def features(self, patches: RGB) -> Features:
        return self.engine.encode(self.encoder.sized(patches), self.restainers)


class Classifier:
    """A model that gives each patch a class. `network` is its encoder and its head in one. A model
    with `attention` was trained on the labels of whole slides, and gives each slide a class too."""

    def __init__(
        self,
        name: str,
        config: ModelConfig,
        network: nn.Module,
        digest: str,
        folder: Path | None = None,
        attention: Attention | None = None,
    ) -> None:
        self.folder, self.attention = folder, attention
        self.name, self.config, self.network, self.digest = name, config, network, digest
        self._parts: tuple[Encoder, Head] | None = None
        self._splitting = threading.Lock()

    def __repr__(self) -> str:
        return f"Classifier({self.name!r}, classes={self.classes})"

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """With its weights, so that a worker needs no way to the model's folder."""
        parts = self.name, self.config, self.network, self.digest, self.folder, self.attention
        return Classifier, parts

    @property
    def classes(self) -> list[str]:
        """The names, in the order of the probabilities."""
        return list(self.config.class_names)

    @property
    def patch_shape(self) -> PatchShape:
        return PatchShape.of(self.config)

    @property
    def encoder(self) -> Encoder:
        return self._split()[0]

    @property
    def head(self) -> Head:
        return self._split()[1]

    def _split(self) -> tuple[Encoder, Head]:
        """A network that cannot be taken apart is an encoder whose head does nothing."""
        with self._splitting:
            if self._parts is None:
                shape, scaling = self.patch_shape, Standardisation(*self.config.mean_and_std)
                with one_torch_thread():
                    network, head = split_head(self.network, shape.size) or (self.network, Head())
                width = self.config.num_classes if head.weight is None else head.weight.shape[1]
                origin = None if head.weight is None else self._origin()
                name = (
                    self.config.context.encoder.name if self.config.context.encoder else self.name
                )
                self._parts = Encoder(name, network, width, shape, scaling, origin), head
        return self._parts

    def _origin(self) -> Origin:
        if (frozen := self.config.context.encoder) and frozen.source:
            return Origin(frozen.source)
        return Origin(str(self.folder or self.name), self.config.architecture)

    @classmethod
    def on_encoder(
        cls,
        name: str,
        encoder: Encoder,
        head: Head,
        classes: list[str],
        context: ModelContext,
        attention: Attention | None = None,
    ) -> "Classifier":
        """A new head on a frozen encoder. Save its `config` and `network` to keep it."""
        config = probe_config(encoder, classes, context, attention is not None)
        digest = digest_of(
            encoder.digest, np.asarray(head.weight).tolist(), np.asarray(head.bias).tolist()
        )
        network = probe_network(encoder, head, config)
        model = cls(name, config, network, _with(attention, digest), None, attention)
        model._parts = encoder, head
        return model

    def description(self) -> dict[str, str]:
        return {"name": self.name, "sha256": self.digest, "notice": self.config.notice}

    def predictor(
        self,
        device: str = "auto",
        precision: str = "float32",
        restainers: Sequence[Restainer] = (),
        sample: Callable[[], RGB] | None = None,
    ) -> Predictor:
        """With precision "auto", 16 bits are used only on hardware made for them, and only if no
        probability of the `sample` patches moves by more than 0.02."""
        if require_choice("precision", precision, PRECISIONS) != "auto":
            engine = self.encoder.engine(device, precision)
            return Predictor(self.encoder, self.head, engine, tuple(restainers))
        exact = self.predictor(device, "float32", restainers)
        reduced = native_reduced_precision(exact.engine.device)
        # In 16 bits, a model's own softmax or sigmoid rounds 0.999 to 1, and ranks are lost.
        rounds = isinstance(self.network, ScriptedNetwork) and self.network.ending != "logits"
        if rounds or not reduced or sample is None or not len(patches := sample()):
            return exact
        try:
            fast = self.predictor(device, reduced, restainers)
            drift = np.abs(fast(patches) - exact(patches)).max()
        except ModelError:
            return exact
        return fast if drift <= MAX_PROBABILITY_DRIFT else exact

    def for_slide(
        self,
        slide: SlideLike,
        normalise: Normalise = None,
        device: str = "auto",
        precision: str = "float32",
    ) -> Predictor:
        """A function from this slide's patches to probabilities, with any stain maps fitted."""
        return self.predictor(device, precision, fit_restainers(normalise, slide, self))


ClassifierLike = Classifier | str | PathLike[str]


def load_classifier(model: ClassifierLike, trust: bool = False) -> Classifier:
    """Load a bundled name, a folder or a Hugging Face repository.

    `trust` allows a model that exists only as TorchScript, which is program code.
    """
    if isinstance(model, Classifier):
        return model
    files, config = find_classifier(model)
    if config.architecture == LINEAR_PROBE:
        network = load_probe(config, weights := files.require(WEIGHTS))
    else:
        network, weights = load_network(files, config, trust)
    with weights.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    model = Classifier(files.name, config, network, digest, weights.parent)
    if config.context.encoder and config.context.encoder.has_attention:
        model.attention = Attention.read(files.require(ATTENTION), model.encoder.width)
        model.digest = _with(model.attention, digest)
    return model


def _with(attention: Attention | None, digest: str) -> str:
    return (
        hashlib.sha256(digest.encode() + attention.to_bytes()).hexdigest() if attention else digest
    )


def load_plain(model: ClassifierLike) -> Classifier:
    """For work that needs the network's layers, which TorchScript hides."""
    with suppress(UntrustedModelError):
        if (loaded := load_classifier(model)).attention:
            raise ModelError(
                f"{loaded.name} calls whole slides by attention pooling, which cannot be adapted "
                "or exported. Train it again with the new lab's slides, or export its heatmaps."
            )
        if not isinstance(loaded.network, ScriptedNetwork):
            return loaded
    name = getattr(model, "name", model)
    raise ModelError(f"{name} exists only as TorchScript, which cannot be adapted or exported.")
