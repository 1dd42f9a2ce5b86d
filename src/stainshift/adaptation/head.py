"""Adapting the last layer alone, on features that are computed once."""

import torch
from torch import Tensor, nn

from stainshift.adaptation.alignment import Alignment
from stainshift.adaptation.method import Problem
from stainshift.adaptation.pseudo_labels import PseudoLabels, propagated, trust
from stainshift.training.batches import last_layer

_RIDGE = 0.03  # as shares of the features' total variance
_ANCHOR = 0.003
_ROUNDS, _ITERATIONS = 3, 30


def fit_head(network: nn.Module, problem: Problem, alignment: Alignment) -> None:
    """First it is made to answer as the aligned teacher does. That compares each patch with
    itself, so the classes' shares play no part. Then it is self-trained, but held near to that."""
    features, logits = problem.feeder.score(network, problem.target)
    teacher_features, teacher_logits = alignment.teacher_scores(problem.target)
    centre = features.mean(0)
    scale = (features - centre).square().sum(1).mean().sqrt().clamp_min(1e-6)
    inputs = nn.functional.pad((features - centre) / scale, (0, 1), value=1)
    penalty = torch.diag(nn.functional.pad(torch.ones(len(centre)), (0, 1)))
    covariance = inputs.T @ inputs / len(inputs) + _RIDGE * penalty
    change = torch.linalg.solve(covariance, inputs.T @ (teacher_logits - logits) / len(inputs))
    probabilities = propagated(teacher_features, teacher_logits)
    weight = trust(probabilities)
    distilled, extra = logits + inputs @ change, torch.zeros_like(change)
    for _ in range(_ROUNDS):
        extra = weight * _self_trained(inputs, distilled, PseudoLabels.of(probabilities))
        probabilities = propagated(teacher_features, distilled + inputs @ extra)
    change += extra
    _add(last_layer(network), change[:-1].T / scale, change[-1] - centre / scale @ change[:-1])


def _self_trained(inputs: Tensor, logits: Tensor, pseudo_labels: PseudoLabels) -> Tensor:
    change = torch.zeros(inputs.shape[1], logits.shape[1], requires_grad=True)
    weights = pseudo_labels.chances / pseudo_labels.chances.sum()
    optimiser = torch.optim.LBFGS([change], max_iter=_ITERATIONS, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        total = weights @ pseudo_labels.losses(logits + inputs @ change, slice(None))
        (total := total + _ANCHOR * change.square().sum()).backward()
        return total.detach()

    optimiser.step(loss)
    return change.detach()


@torch.no_grad()
def _add(layer: nn.Module, weight: Tensor, bias: Tensor) -> None:
    """A layer with one output holds the difference between its two calls."""
    for name, change in (("weight", weight), ("bias", bias)):
        values = layer.get_parameter(name)
        change = change[:1] - change[1:] if len(values) == 1 else change
        values.add_(change.view_as(values).to(values))
