"""Batch-norm statistics from the target (Li et al. 2016). No weight is trained."""

import torch

from stainshift.adaptation.method import Adapted, Method
from stainshift.core.errors import OptionError
from stainshift.training.moments import norms_of

_BATCHES, _BATCH = 20, 48


class BatchNorm(Method):
    @torch.no_grad()
    def result(self) -> Adapted:
        if not (norms := norms_of(self.network)):
            raise OptionError(f"{self.problem.model.name} has no batch-norm layer to adapt.")
        target = self.problem.target
        for done in range(_BATCHES):
            for norm in norms:
                norm.train().momentum = 1 / (done + 1)
            images = self.feeder.images(target, torch.randint(len(target), (_BATCH,)))
            self.feeder.forward(self.network, images)
        return Adapted(self.network.eval())
