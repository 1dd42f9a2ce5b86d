"""Adversarial adaptation of the features (Ren et al. 2019, section 4.4.1)."""

import torch
from torch import Tensor, nn

from stainshift.adaptation.method import Method, Problem
from stainshift.histaugan.losses import judged
from stainshift.methods import augmentation
from stainshift.training.batches import optimiser_step
from stainshift.training.loop import Losses

_HIDDEN = 512
_SOURCE_FEATURES = 8192


class Adversarial(Method):
    """The source network is frozen, so its features are computed once."""

    needs_source = True

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        settings, source = problem.settings, problem.required_source().sample(_SOURCE_FEATURES)
        self.steps, self.batch_size = settings.steps or 200, settings.batch_size or 32
        self.augment, self.rate = augmentation("geometric"), settings.learning_rate or 1e-5
        self._source_features = self.feeder.score(self.network, source)[0]
        self.width = self._source_features.shape[1]
        self._judge = self.networks["discriminator"] = nn.Sequential(
            *(nn.Linear(self.width, _HIDDEN), nn.BatchNorm1d(_HIDDEN), nn.ReLU()),
            *(nn.Linear(_HIDDEN, _HIDDEN), nn.BatchNorm1d(_HIDDEN), nn.ReLU()),
            nn.Linear(_HIDDEN, 1),
        )
        self.networks.to(self.device).train()
        self.optimisers = {
            name: torch.optim.Adam(part.parameters(), self.rate, fused=True)
            for name, part in self.networks.items()
        }

    def target_features(self, chosen: Tensor) -> Tensor:
        images = self.feeder.images(self.problem.target, chosen, self.augment)
        return self.feeder.forward(self.network, images)[0]

    def step(self, index: int) -> Losses:
        size = (self.batch_size,)
        source = self._source_features[torch.randint(len(self._source_features), size)]
        target = self.target_features(torch.randint(len(self.problem.target), size))
        # One mixed batch: apart, the discriminator's batch norm would hide the shift.
        mixed = torch.cat([source.to(self.device), target])
        of_source, of_target = self._judge(mixed.detach()).chunk(2)
        loss = judged(of_source, True) + judged(of_target, False)
        losses = {"discriminator": optimiser_step(self.optimisers["discriminator"], loss)}
        loss = judged(self._judge(mixed).chunk(2)[1], True)
        return losses | {"adversarial": optimiser_step(self.optimisers["network"], loss)}
