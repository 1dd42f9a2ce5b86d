"""Convolutions for inference on a CPU, through the operators that torch's own compiler uses.

Unlike the public ones, they keep the weights' layout between calls, and apply an activation while
the result is still in registers. They are private, so all use of them is behind `is_available`.
"""

from functools import cache, lru_cache

import torch
from torch import Tensor, nn

from stainshift.parallel.devices import native_reduced_precision

_REMEMBERED_SIZES = 256
_NEGLIGIBLE_WEIGHT = 1e-15
_ACTIVATIONS: dict[type[nn.Module], tuple[str, list[float], str]] = {
    nn.Identity: ("none", [], ""),
    nn.ReLU: ("relu", [], ""),
    nn.ReLU6: ("hardtanh", [0, 6], ""),
    nn.Hardswish: ("hardswish", [], ""),
    nn.Hardsigmoid: ("hardsigmoid", [], ""),
    nn.SiLU: ("swish", [], ""),
    nn.Sigmoid: ("sigmoid", [], ""),
}


class PackedConv(nn.Module):
    """A convolution and its activation. It cannot be trained, copied or moved."""

    def __init__(self, convolution: nn.Conv2d, activation: nn.Module | None = None) -> None:
        super().__init__()
        weight, layouts = without_denormals(convolution.weight.detach()), dict[bytes, Tensor]()
        shape = convolution.padding, convolution.stride, convolution.dilation, convolution.groups

        @lru_cache(_REMEMBERED_SIZES)
        def packed(size: torch.Size) -> Tensor:
            """The best layout depends on the input's size, and a wrong one is ten times slower."""
            found = torch.ops.mkldnn._reorder_convolution_weight(weight, *shape, size)
            layout = torch.ops.mkldnn._get_mkldnn_serialized_md(found).numpy().tobytes()
            return layouts.setdefault(layout, found)

        self._packed, self._settings = packed, (convolution.bias, *shape)
        self._is_pointwise = (convolution.kernel_size, *shape[:2]) == ((1, 1), (0, 0), (1, 1))
        self._activation = _ACTIVATIONS[type(activation or nn.Identity())]

    def forward(self, images: Tensor) -> Tensor:
        if self._is_pointwise and images.shape[2:] == (1, 1) and len(images) > 1:
            # As pixels of one image, pooled features share one pass over the weights.
            return self.forward(images.transpose(0, 2)).transpose(0, 2)
        return torch.ops.mkldnn._convolution_pointwise.default(
            images, self._packed(images.shape), *self._settings, *self._activation
        )


def can_pack(layer: object) -> bool:
    return (
        type(layer) is nn.Conv2d
        and layer.padding_mode == "zeros"
        and not isinstance(layer.padding, str)
        and is_available(layer.weight.dtype)
    )


def can_absorb(activation: object) -> bool:
    return type(activation) in _ACTIVATIONS


@cache
def is_available(dtype: torch.dtype) -> bool:
    """Whether the operators are there, fast for this type, and right."""
    try:
        native = "torch.float32", f"torch.{native_reduced_precision(torch.device('cpu'))}"
        is_fast = str(dtype) in native and "AVX" in torch.backends.cpu.get_cpu_capability()
        return is_fast and _gives_right_answers(dtype)
    except Exception:  # What is private can change in any way.
        return False


@torch.no_grad()
def _gives_right_answers(dtype: torch.dtype) -> bool:
    images = torch.arange(256).sin().view(1, 4, 8, 8).to(dtype, memory_format=torch.channels_last)
    plain = pointwise(images.reshape(-1)[:16].view(4, 4))
    return torch.allclose(PackedConv(plain, nn.ReLU())(images), plain(images).relu(), atol=0.05)


def without_denormals(weights: Tensor) -> Tensor:
    """A dead channel's tiny weights lead to denormal numbers, on which a CPU is very slow."""
    return nn.functional.hardshrink(weights, _NEGLIGIBLE_WEIGHT)


def pointwise(weight: Tensor, groups: int = 1) -> nn.Conv2d:
    """The 1 x 1 convolution with these (outputs, inputs of a group) weights."""
    layer = nn.Conv2d(
        groups * weight.shape[1], len(weight), 1, groups=groups, bias=False, device="meta"
    )
    layer.weight = nn.Parameter(weight[..., None, None], requires_grad=False)
    return layer
