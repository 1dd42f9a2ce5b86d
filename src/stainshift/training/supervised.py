"""Training a classifier on labelled tiles."""

import math
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from stainshift.classify.classifier import Classifier, load_classifier
from stainshift.classify.networks import (
    create_network,
    fixed_input_side,
    standardised,
)
from stainshift.cohorts.data import Data, load_data, require_labels
from stainshift.cohorts.items import Item
from stainshift.cohorts.tiles import read_tile, typical_tile
from stainshift.core.devices import choose_device
from stainshift.core.errors import DataError
from stainshift.core.model_config import ModelConfig, ModelContext
from stainshift.core.output import require_free
from stainshift.core.progress import Progress, finish
from stainshift.core.provenance import provenance
from stainshift.core.saving import save_model
from stainshift.core.threads import map_ahead
from stainshift.methods import augmentation
from stainshift.slides.pixels import RGB
from stainshift.training.cards import classifier_card
from stainshift.training.context import stain_context
from stainshift.training.loop import Losses, Trainee, run_steps, seeded
from stainshift.training.settings import DEFAULT_ARCHITECTURE, TrainSettings

_WARM_UP_SHARE = 0.1


class Supervised(Trainee):
    """Cross-entropy on batches in which every class is equally likely."""

    def __init__(
        self,
        network: nn.Module,
        config: ModelConfig,
        patches: RGB,
        labels: Sequence[str],
        settings: TrainSettings,
    ) -> None:
        self.device = choose_device(settings.device)
        self.networks = network.to(self.device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self._config, self._patches, self._batch_size = config, patches, settings.batch_size
        self._targets = torch.tensor([config.class_names.index(label) for label in labels])
        self._chances = (1 / torch.bincount(self._targets))[self._targets]
        self._augment = augmentation(settings.augment, gan=settings.gan)
        optimiser = torch.optim.AdamW(
            network.parameters(), settings.learning_rate, weight_decay=0.02, fused=True
        )
        self.optimisers = {"network": optimiser}

    def rate_factor(self, share_done: float) -> float:
        return min(1, share_done / _WARM_UP_SHARE) * (1 + math.cos(math.pi * share_done)) / 2

    def step(self, index: int) -> Losses:
        chosen = torch.multinomial(self._chances, self._batch_size, replacement=True)
        images = torch.from_numpy(self._patches[chosen.numpy()]).to(self.device)
        self._augment.reseed(int(torch.randint(2**31, ())))
        images = self._augment(images.permute(0, 3, 1, 2) / 255)
        logits = self.networks(standardised(images, self._config))
        targets = self._targets[chosen].to(self.device)
        loss = nn.functional.cross_entropy(logits, targets, label_smoothing=0.05)
        self.optimisers["network"].zero_grad()
        loss.backward()
        self.optimisers["network"].step()
        return {"loss": loss.item()}


def iter_train(
    items: Sequence[Item], out: Path, settings: TrainSettings, overwrite: bool = False
) -> Iterator[Progress[Losses]]:
    require_free(out, overwrite)
    augmentation(settings.augment, gan=settings.gan)
    labels = require_labels(items)
    if len(set(labels)) < 2:
        raise DataError(f"Training needs two classes or more, but every tile is '{labels[0]}'.")
    side, mpp = typical_tile(items)
    with seeded(settings.seed):
        network = _new_network(settings, len(set(labels)))
    settings = replace(settings, steps=settings.steps_for(len(items)))
    config = _configure(network, items, side, mpp, settings)
    # On disk, so that memory does not grow with the number of tiles.
    with tempfile.TemporaryFile() as file:
        for done, patch in enumerate(
            map_ahead(lambda item: read_tile(item, side * mpp, config.input_size), items), 1
        ):
            file.write(patch.tobytes())
            yield Progress("Reading tiles", done, len(items), {})
        patches = np.memmap(file, np.uint8, "r", shape=(len(items), *config.input_size, 3))
        trainee = Supervised(network, config, patches, labels, settings)
        yield from run_steps(trainee, settings.steps_for(len(items)), settings.seed)
    save_model(out, config, network, classifier_card(out.name, config), overwrite=overwrite)


def train(
    data: Data,
    out: str | PathLike[str],
    *,
    mpp: float | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> Classifier:
    """Train on labelled tiles and write a model folder. `settings` are `TrainSettings`' fields."""
    finish(iter_train(load_data(data, mpp), Path(out), TrainSettings(**settings), overwrite))
    return load_classifier(Path(out))


def _new_network(settings: TrainSettings, classes: int) -> Any:
    network: Any = create_network(settings.arch, classes, settings.pretrained)
    # A random head would push large, meaningless gradients into the pretrained layers.
    if isinstance(head := network.get_classifier(), nn.Linear):
        nn.init.zeros_(head.weight)
    return network


def _configure(
    network: Any, items: Sequence[Item], side: int, mpp: float, settings: TrainSettings
) -> ModelConfig:
    usual = network.pretrained_cfg
    largest = 128 if settings.arch == DEFAULT_ARCHITECTURE else usual["input_size"][-1]
    size = fixed_input_side(settings.arch) or settings.input_size or min(side, largest)
    tiles = dict(sorted(Counter(str(item.label) for item in items).items()))
    tissues = sorted({item.tissue for item in items if item.tissue})
    patients = len({item.patient for item in items if item.patient}) or None
    facts = provenance(
        settings=asdict(settings) | {"gan": settings.gan and Path(settings.gan).name},
        tiles=tiles,
        patients=patients,
    )
    return ModelConfig.model_validate(
        {
            "architecture": settings.arch.partition(".")[0],
            "num_classes": len(tiles),
            "class_names": list(tiles),
            "patch_size_pixels": side,
            "spacing_um_px": mpp,
            "transform": [
                {"name": "Resize", "arguments": {"size": size}},
                {"name": "ToTensor"},
                {"name": "Normalize", "arguments": {"mean": usual["mean"], "std": usual["std"]}},
            ],
            "stainshift": ModelContext(
                **stain_context(items),
                label_level=settings.label_level,
                tissue=settings.tissue or " and ".join(tissues) or None,
                training=facts,
            ),
        }
    )
