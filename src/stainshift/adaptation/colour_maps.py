"""One colour map for a whole lab, from its moments and another lab's."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from stainshift.models.backbones import timm
from stainshift.models.config import ModelConfig
from stainshift.stains.augment.density import mix_channels
from stainshift.stains.maps import StainMap
from stainshift.training.moments import density_of

# About that of 8-bit rounding and JPEG. A colour that varies less is not stretched further.
_NOISE_VARIANCE = 1e-5


def transport(given: Tensor, wanted: Tensor) -> Tensor:
    """The affine map, as (4, 3), that moves colours least while it gives them the `wanted` mean
    and covariance (Pitié and Kokaram 2007). Both are 4 x 4 second moments of (three colours, 1)."""
    (mean, spread), (new_mean, new_spread) = map(_mean_and_covariance, (given, wanted))
    root, inverse = _power(spread, 0.5), _power(spread, -0.5)
    matrix = inverse @ _power(root @ new_spread @ root, 0.5) @ inverse
    return torch.vstack([matrix, new_mean - mean @ matrix]).float()


def _mean_and_covariance(moments: Tensor) -> tuple[Tensor, Tensor]:
    moments = moments.double() / moments[3, 3]
    mean = moments[3, :3]
    return mean, moments[:3, :3] - mean.outer(mean) + _NOISE_VARIANCE * torch.eye(3)


def _power(symmetric: Tensor, exponent: float) -> Tensor:
    values, vectors = torch.linalg.eigh(symmetric)
    return vectors * values.clamp_min(1e-14) ** exponent @ vectors.T


@dataclass(frozen=True, eq=False)
class DensityMap(StainMap):
    """Affine in optical density."""

    affine: Tensor

    def recolour(self, images: Tensor) -> Tensor:
        """(N, 3, H, W), from 0 to 1."""
        affine = self.affine.to(images.device)
        density = mix_channels(density_of(images), affine[:3]) + affine[3].view(3, 1, 1)
        return torch.exp(-density).clamp_max(1)

    def _apply(self, source: NDArray[np.uint8], result: NDArray[np.uint8]) -> None:
        image = torch.from_numpy(source / np.float32(255)).view(1, -1, 1, 3).permute(0, 3, 1, 2)
        result[:] = (255 * self.recolour(image)).round().permute(0, 2, 3, 1).flatten().numpy()


@torch.no_grad()
def fold(network: nn.Module, affine: Tensor, config: ModelConfig) -> None:
    """Make the first layer apply an affine map of RGB, where it is a plain convolution. Without a
    bias it cannot apply the offset, which is left to the batch norm that follows it."""
    first = next((each for each in network.modules() if isinstance(each, nn.Conv2d)), None)
    is_plain = type(first) in (nn.Conv2d, timm.layers.Conv2dSame)
    if first is None or not is_plain or first.weight.shape[1] != 3:
        return
    if first.bias is None and not any(isinstance(m, nn.BatchNorm2d) for m in network.modules()):
        return
    affine, mean, std = (
        torch.as_tensor(x).to(first.weight) for x in (affine, *config.mean_and_std)
    )
    if first.bias is not None:
        first.bias += first.weight.sum((2, 3)) @ ((mean @ affine[:3] + affine[3] - mean) / std)
    first.weight.copy_(torch.einsum("cd,odhw->ochw", std[:, None] * affine[:3] / std, first.weight))
