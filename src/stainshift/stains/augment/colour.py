"""Augmentations in HSV and of brightness and contrast."""

import torch
from torch import Tensor

from stainshift.stains.augment.draws import Draws

_GREY = (0.299, 0.587, 0.114)


def _shift_hue_and_saturation(images: Tensor, turns: Tensor, factor: Tensor) -> Tensor:
    red, green, blue = images.split(1, dim=1)
    value = images.amax(1, keepdim=True)
    chroma = value - images.amin(1, keepdim=True)
    by_green = torch.where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma)
    sixths = torch.where(value == red, green - blue, by_green) / chroma.clamp_min(1e-9) + 6 * turns
    sector = (sixths + images.new_tensor([5, 3, 1]).view(3, 1, 1)) % 6
    return value - torch.minimum(chroma * factor, value) * torch.minimum(sector, 4 - sector).clamp(
        0, 1
    )


def hue_and_saturation(hue: float, saturation: float, images: Tensor, draws: Draws) -> Tensor:
    """Hue moves by up to `hue` turns, and saturation is scaled by up to 1 ± `saturation`."""
    factor = draws.uniform(1 - saturation, 1 + saturation)
    return _shift_hue_and_saturation(images, draws.uniform(-hue, hue), factor)


def brightness_and_contrast(images: Tensor, draws: Draws) -> Tensor:
    """Both scaled by 0.9 to 1.1, as in Wagner et al. 2021."""
    images = (images * draws.uniform(0.9, 1.1)).clamp(0, 1)
    grey = draws.subject(images).mean((2, 3)) @ images.new_tensor(_GREY)
    return grey.view(-1, 1, 1, 1).lerp(images, draws.uniform(0.9, 1.1)).clamp(0, 1)


def liu(images: Tensor, draws: Draws) -> Tensor:
    """Liu et al. 2017: brightness is added, and contrast scales about each channel's mean."""
    images = (images + draws.uniform(-64 / 255, 64 / 255)).clamp(0, 1)
    images = hue_and_saturation(0.04, 0.25, images, draws)
    mean = draws.subject(images).mean((2, 3), keepdim=True)
    return mean.lerp(images, draws.uniform(0.25, 1.75)).clamp(0, 1)
