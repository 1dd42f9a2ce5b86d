"""Rewriting a network so that it gives the same answers sooner."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from stainshift.models.backbones import timm
from stainshift.models.onednn import pack_convolutions
from stainshift.models.scripted import ScriptedNetwork
from stainshift.models.winograd import use_winograd
from stainshift.parallel.devices import native_reduced_precision


def optimised(
    network: nn.Module, input_size: tuple[int, int], device: torch.device, dtype: torch.dtype
) -> Callable[[Tensor], Tensor]:
    """A copy for inference alone, which takes channels-last images of that device and type."""
    probe = torch.randn(1, 3, *input_size, generator=torch.Generator().manual_seed(0))
    is_cpu = device.type == "cpu"
    result = fused(network, probe, is_cpu and dtype == torch.float32)
    for module in list(result.modules()):
        if isinstance(module, ScriptedNetwork) and not is_cpu:
            module.load_on(device)
    result.to(device, dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
    if is_cpu and str(dtype) in ("torch.float32", f"torch.{native_reduced_precision(device)}"):
        pack_convolutions(result)
    return result


def fused(network: nn.Module, probe: Tensor, winograd: bool = False) -> nn.Module:
    """A copy with batch norms folded into their convolutions, if that leaves its answers alone.

    Which layer feeds which is seen by running `probe`, so any backbone will do. `winograd`
    binds the copy to float32 on a CPU.
    """
    if any(isinstance(module, torch.jit.ScriptModule) for module in network.modules()):
        return copy.deepcopy(network)
    folded = copy.deepcopy(network)
    with torch.no_grad():
        expected, pairs = _trace_pairs(folded, probe)
        for convolution, name in pairs:
            _fold(folded, convolution, name)
        if winograd:
            use_winograd(folded)
        # A skip connection that leaves between a convolution and its norm would be changed.
        is_same = torch.allclose(folded(probe), expected, rtol=1e-3, atol=1e-3)
    return folded if is_same else copy.deepcopy(network)


def _trace_pairs(network: nn.Module, probe: Tensor) -> tuple[Tensor, list[tuple[nn.Conv2d, str]]]:
    names = {module: name for name, module in network.named_modules()}
    last: list[Any] = [None, None]
    pairs: dict[str, nn.Conv2d] = {}

    def remember(convolution: nn.Module, _: Any, output: Tensor) -> None:
        last[:] = convolution, output

    def match(norm: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        if inputs[0] is last[1]:
            pairs[names[norm]] = last[0]

    hooks = [m.register_forward_hook(remember) for m in names if isinstance(m, nn.Conv2d)]
    norms = [m for m in names if type(m) in (nn.BatchNorm2d, timm.layers.BatchNormAct2d)]
    hooks += [norm.register_forward_pre_hook(match) for norm in norms]
    output = network(probe)
    for hook in hooks:
        hook.remove()
    return output, [(convolution, name) for name, convolution in pairs.items()]


def _fold(network: nn.Module, convolution: nn.Conv2d, name: str) -> None:
    norm: Any = network.get_submodule(name)
    convolution.weight, convolution.bias = fuse_conv_bn_weights(
        *(convolution.weight, convolution.bias),
        *(norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias),
    )
    network.set_submodule(name, getattr(norm, "act", nn.Identity()))
