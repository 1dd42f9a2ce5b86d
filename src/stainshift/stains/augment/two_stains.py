"""The batched torch form of `TwoStainMap`, and stain jitter on top of it."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from stainshift.core.errors import NoTissueError, StainError
from stainshift.slides.pixels import Pixels
from stainshift.stains.augment.density import mix_channels
from stainshift.stains.augment.draws import Draws, as_pictures
from stainshift.stains.maps import TwoStainMap
from stainshift.stains.sampling import sample_pixels
from stainshift.stains.unmixing import constrained, unmixing
from stainshift.stains.vectors import HED

_FITTED_PIXELS = 48**2
# Below this total amount, the shift fades out, so that glass stays glass.
_FULL_TISSUE = 0.3


def restain_batch(
    images: Tensor,
    maps: Sequence[TwoStainMap],
    change: Callable[[Tensor], Tensor] = lambda amounts: amounts,
) -> Tensor:
    """One map for each (3, H, W) float image. `change` acts on the (N, 2, H, W) amounts."""

    def stacked(values: Sequence[object]) -> Tensor:
        return images.new_tensor(np.array(values, np.float32))

    matrices, overlaps = map(stacked, zip(*(unmixing(each.source) for each in maps), strict=True))
    white = stacked([each.white for each in maps])[..., None, None] / 255
    density = (white / images.clamp_min(1 / 255)).log().clamp_min(0)
    free = mix_channels(density, matrices[..., :3].mT) + matrices[..., 3, None, None]
    amounts = change(constrained(free, free.flip(1), overlaps.view(-1, 1, 1, 1)))
    kept = stacked([each.kept for each in maps]).view(-1, 1, 1, 1)
    density = mix_channels(amounts, stacked([each.target for each in maps])) + kept * density
    return white * torch.exp(-density) + (images - white).clamp_min(0)


def jitter(method: str, images: Tensor, draws: Draws) -> Tensor:
    """Each image's own stains, with each amount scaled by 0.8 to 1.2 and shifted by up to 0.2."""
    subject = draws.subject(images)
    step = max(1, round(math.sqrt(subject[0, 0].numel() / _FITTED_PIXELS)))
    small = as_pictures(subject[..., ::step, ::step])
    scale, shift = draws.uniform(0.8, 1.2, (2, 1, 1)), draws.uniform(-0.2, 0.2, (2, 1, 1))

    def change(amounts: Tensor) -> Tensor:
        tissue = (amounts.sum(1, keepdim=True) / _FULL_TISSUE).clamp(0, 1)
        return (amounts * scale + shift * tissue.square()).clamp_min(0)

    return restain_batch(images, [_onto_itself(method, Pixels(rgb)) for rgb in small], change)


def _onto_itself(method: str, image: Pixels) -> TwoStainMap:
    sample = sample_pixels("The image", image)
    try:
        vectors = np.array(sample.stains(method).vectors)
    except (NoTissueError, StainError):
        vectors = HED[:2]
    return TwoStainMap(sample.white, vectors, vectors)
