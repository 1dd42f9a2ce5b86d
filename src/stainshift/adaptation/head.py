"""Adapting the last layer alone, on features that are computed once."""

import torch
from torch import Tensor, nn

from stainshift.training.batches import last_layer

_RIDGE = 0.03  # as a share of the features' total variance


@torch.no_grad()
def distil_head(network: nn.Module, features: Tensor, logit_change: Tensor) -> None:
    """Change the logits of these features by about so much, by ridge regression. If that compares
    each patch with itself in other colours, the shares of the classes play no part."""
    centre, offset = features.mean(0), logit_change.mean(0)
    centred = features - centre
    covariance = centred.T @ centred
    covariance += (_RIDGE * covariance.trace() + 1e-9) * torch.eye(len(centre))
    weight = torch.linalg.solve(covariance, centred.T @ (logit_change - offset))
    for name, change in (("weight", weight.T), ("bias", offset - centre @ weight)):
        values = last_layer(network).get_parameter(name)
        if len(values) == 1:  # It holds the difference between the two calls.
            change = change[:1] - change[1:]
        values.add_(change.reshape(values.shape).to(values))
