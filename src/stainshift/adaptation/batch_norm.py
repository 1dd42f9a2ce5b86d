"""Batch-norm statistics from the target (Li et al. 2016). No weight is trained."""

import copy

import torch
from torch import Tensor, nn

from stainshift.adaptation.method import Adapted, Method, Problem
from stainshift.core.errors import OptionError
from stainshift.training.batches import draw

_BATCH = 48


def norms_of(network: nn.Module) -> list[nn.BatchNorm2d]:
    return [module for module in network.modules() if isinstance(module, nn.BatchNorm2d)]


@torch.no_grad()
def renormalised(network: nn.Module, problem: Problem, chances: Tensor, batches: int) -> nn.Module:
    """A copy with the statistics of target patches that are drawn with these chances."""
    network = copy.deepcopy(network).eval()
    norms = {norm: norm.momentum for norm in norms_of(network)}
    for norm in norms:
        norm.train().reset_running_stats()
    for done in range(batches * bool(norms)):
        for norm in norms:
            norm.momentum = 1 / (done + 1)
        problem.feeder.forward(
            network, problem.feeder.images(problem.target, draw(chances, _BATCH))
        )
    for norm, momentum in norms.items():
        norm.momentum = momentum
    return network.eval()


class BatchNorm(Method):
    def result(self) -> Adapted:
        if not norms_of(self.network):
            raise OptionError(f"{self.problem.model.name} has no batch-norm layer to adapt.")
        chances = torch.ones(len(self.problem.target))
        return Adapted(renormalised(self.network, self.problem, chances, batches=20))
