"""Convolutions whose weights are laid out once for the CPU, and not anew at every call.

These are the operators that torch's own compiler uses. Its public ones cannot keep the layout.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn

_REMEMBERED_SIZES = 256
_IS_AVAILABLE = (
    torch.backends.mkldnn.is_available() and "AVX" in torch.backends.cpu.get_cpu_capability()
)


def convolver(weight: Tensor, bias: Tensor | None, *shape: Any) -> Callable[[Tensor], Tensor]:
    """`shape` is the padding, stride, dilation and groups. Images are channels-last."""
    padding, stride, *rest = shape
    if not _IS_AVAILABLE:
        return lambda images: nn.functional.conv2d(images, weight, bias, stride, padding, *rest)
    ops, layouts = torch.ops.mkldnn, dict[bytes, Tensor]()

    @lru_cache(_REMEMBERED_SIZES)
    def packed(size: torch.Size) -> Tensor:
        """The best layout depends on the input's size, and a wrong one is ten times slower."""
        found = ops._reorder_convolution_weight(weight, *shape, size)
        return layouts.setdefault(ops._get_mkldnn_serialized_md(found).numpy().tobytes(), found)

    return lambda images: ops._convolution_pointwise(
        images, packed(images.shape), bias, *shape, "none", [], ""
    )


def pack_convolutions(network: nn.Module) -> None:
    """For inference only. The network can then no longer be copied or moved."""
    for each in network.modules():
        if type(each) is nn.Conv2d and each.padding_mode == "zeros" and type(each.padding) is tuple:
            shape = each.padding, each.stride, each.dilation, each.groups
            each.forward = convolver(each.weight.detach(), each.bias, *shape)  # type: ignore[assignment, method-assign]
