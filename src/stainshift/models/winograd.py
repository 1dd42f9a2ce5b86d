"""3 x 3 convolutions with a quarter of the multiplications, for float32 on a CPU.

This is F(4 x 4, 3 x 3) of Lavin and Gray, "Fast algorithms for convolutional neural networks"
(2016): each 6 x 6 input tile is transformed, multiplied by the transformed weights, and turned
into 4 x 4 outputs.
"""

import numpy as np
import torch
from torch import Tensor, nn

from stainshift.models.onednn import PackedConv, can_pack, pointwise

_MIN_CHANNELS = 64
# Transformed weights are four times as large. Wider layers would cost more than they save.
_MAX_WEIGHTS = 512 * 512
_TILES_AT_ONCE = 200

_WEIGHT_TRANSFORM = (
    np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
)


class WinogradConv(nn.Module):
    def __init__(self, convolution: nn.Conv2d) -> None:
        super().__init__()
        g = torch.from_numpy(_WEIGHT_TRANSFORM).float()
        weights = torch.kron(g, g) @ convolution.weight.detach().permute(2, 3, 1, 0).reshape(9, -1)
        weights = weights.view(36, convolution.in_channels, -1).mT.flatten(0, 1)
        # The 36 products as one grouped convolution: torch.bmm is far slower on some CPUs.
        multiply = pointwise(weights, groups=36)
        self._multiply = PackedConv(multiply) if can_pack(multiply) else multiply
        bias = (
            torch.zeros(convolution.out_channels) if convolution.bias is None else convolution.bias
        )
        self._reflects = convolution.padding_mode == "reflect"
        self._bias = bias.detach().numpy()

    def forward(self, images: Tensor) -> Tensor:
        from stainshift.models.winograd_kernels import transform_inputs, transform_outputs

        inputs = images.permute(0, 2, 3, 1).contiguous()
        count, height, width, channels = inputs.shape
        outputs = torch.empty(count, height, width, len(self._bias))
        rows, across = count * -(-height // 4), -(-width // 4)
        step = -(-rows // -(-rows * across // _TILES_AT_ONCE))
        for first in range(0, rows, step):
            tiles = torch.empty(min(step, rows - first) * across, 36, channels)
            transform_inputs(inputs.numpy(), tiles.numpy(), first, self._reflects)
            products = self._multiply(tiles.view(1, 1, len(tiles), -1).permute(0, 3, 1, 2))
            products = products.permute(0, 2, 3, 1).contiguous().view(len(tiles), 36, -1)
            transform_outputs(products.numpy(), self._bias, outputs.numpy(), first)
        return outputs.permute(0, 3, 1, 2)


def use_winograd(network: nn.Module) -> None:
    """Replace each convolution that gains by it. The network is then bound to float32 on a CPU."""
    for name, module in list(network.named_modules()):
        if (
            type(module) is nn.Conv2d
            and (module.kernel_size, module.stride, module.padding) == ((3, 3), (1, 1), (1, 1))
            and (module.dilation, module.groups) == ((1, 1), 1)
            and module.padding_mode in ("zeros", "reflect")
            and min(module.in_channels, module.out_channels) >= _MIN_CHANNELS
            and module.in_channels * module.out_channels <= _MAX_WEIGHTS
        ):
            network.set_submodule(name, WinogradConv(module))
