"""Augmentations that change how much of each stain there is, and its colour."""

import numpy as np
import torch
from torch import Tensor

from stainshift.stains.augment.draws import Draws
from stainshift.stains.vectors import HED

_UNMIX_HED = np.linalg.inv(HED)


def mix_channels(images: Tensor, matrices: Tensor) -> Tensor:
    """Multiply each pixel, as a row, by its image's matrix."""
    return (matrices.transpose(-1, -2) @ images.flatten(2)).unflatten(2, images.shape[2:])


def another_lab(images: Tensor, draws: Draws) -> Tensor:
    """Redraw each stain's amount and colour, then the scanner's tone curve, colour and white.

    Amounts lean to the pale side: models fail most on slides paler than their own.
    """
    amounts = draws.log_uniform(0.35, 1.35, (1, 1)) * draws.log_uniform(0.65, 1.5, (3, 1))
    colours = images.new_tensor(HED) + draws.uniform(-0.15, 0.15, (3, 3))
    restain = images.new_tensor(_UNMIX_HED) @ (amounts * colours)
    density = mix_channels(-images.clamp_min(1 / 255).log(), restain).clamp_min(1e-6)
    density = (density.log() * draws.log_uniform(0.8, 1.25)).exp()
    density = density.mean(1, keepdim=True).lerp(density, draws.uniform(0.6, 1.4))
    white = draws.uniform(0.9, 1.04) + draws.uniform(-0.02, 0.02, (3, 1, 1))
    return (white * torch.exp(-density)).clamp(0, 1)


def hed(spread: float, images: Tensor, draws: Draws) -> Tensor:
    """Tellez et al. 2019, in their convention: the transform is -ln(rgb + 2), not true density."""
    mixed = mix_channels(-(images + 2).log(), images.new_tensor(_UNMIX_HED))
    mixed = mixed * (1 + draws.uniform(-spread, spread, (3, 1, 1)))
    mixed = mixed + draws.uniform(-spread, spread, (3, 1, 1))
    changed = (torch.exp(-mix_channels(mixed, images.new_tensor(HED))) - 2).clamp(0, 1)
    mean = draws.subject(images).mean((1, 2, 3), keepdim=True)
    return torch.where((mean > 0.15) & (mean < 0.85), changed, images)
