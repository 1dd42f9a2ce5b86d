"""Rewriting a network so that it gives the same answers sooner."""

import copy
import operator
from collections.abc import Callable, Iterator
from contextlib import suppress

import torch
from torch import Tensor, fx, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from stainshift.models.backbones import timm
from stainshift.models.onednn import PackedConv, can_absorb, can_pack
from stainshift.models.scripted import ScriptedNetwork
from stainshift.models.tracing import traced_parts
from stainshift.models.winograd import use_winograd
from stainshift.parallel.devices import using
from stainshift.parallel.threads import one_torch_thread

Network = Callable[[Tensor], Tensor]

# As shares of the largest output. 16 bits are checked for mistakes, not for their rounding.
_FLOAT32_TOLERANCE, _REDUCED_TOLERANCE = 1e-4, 0.25


@torch.no_grad()
@one_torch_thread()
def optimised(
    network: nn.Module, input_size: tuple[int, int], device: torch.device, dtype: torch.dtype
) -> Network:
    """A copy for inference alone, which takes channels-last images of that device and type.

    It is a plain copy if rewriting would change the answers.
    """
    with using(device):
        plain = _moved(_copied(network, device, dtype), device, dtype)
        if not any(isinstance(layer, nn.Conv2d) for layer in network.modules()):
            return plain
        probe = torch.randn(1, 3, *input_size, generator=torch.Generator().manual_seed(0))
        probe = probe.to(device, dtype, memory_format=torch.channels_last)
        tolerance = _FLOAT32_TOLERANCE if dtype == torch.float32 else _REDUCED_TOLERANCE
        with suppress(Exception):  # A network's own code can fail on the rewritten layers.
            expected, fast = plain(probe), _rewritten(network, device, dtype)
            if (fast(probe) - expected).abs().max() <= tolerance * expected.abs().max():
                return fast
        return plain


def _copied(network: nn.Module, device: torch.device, dtype: torch.dtype) -> nn.Module:
    """Linear layers that stay as they are share their weights: a transformer's take gigabytes."""
    linear = (each.weight for each in network.modules() if type(each) is nn.Linear)
    shared = {id(each): each for each in linear if (each.device, each.dtype) == (device, dtype)}
    return copy.deepcopy(network, shared).eval()


def _moved(network: nn.Module, device: torch.device, dtype: torch.dtype) -> nn.Module:
    for module in list(network.modules()):
        if isinstance(module, ScriptedNetwork) and device.type != "cpu":
            module.load_on(device)
    return network.to(device, dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]


def _rewritten(network: nn.Module, device: torch.device, dtype: torch.dtype) -> Network:
    network = _copied(network, device, dtype)
    uses_own_kernels = (device.type, dtype) == ("cpu", torch.float32)
    if uses_own_kernels:
        from stainshift.models.mobile_blocks import use_mobile_blocks  # numba is slow to start.

        use_mobile_blocks(network)
    graphs = dict(traced_parts(network))
    for graph in graphs.values():
        _fold_norms(graph)
        _add_in_place(graph)
        graph.delete_all_unused_submodules()
    _moved(nn.ModuleList([network, *graphs.values()]), device, dtype)
    for part, graph in graphs.items():
        if uses_own_kernels:
            use_winograd(graph)
        if device.type == "cpu":
            _pack_convolutions(graph)
        graph.recompile()
        vars(part)["forward"] = graph.forward
    return graphs[network].forward if network in graphs else network


def _fold_norms(graph: fx.GraphModule) -> None:
    for node, layer, user, following in _layers(graph):
        is_linear = type(layer) in (nn.Conv2d, timm.layers.Conv2dSame)
        if user and is_linear and type(following) is nn.BatchNorm2d:
            setattr(graph, str(node.target), fuse_conv_bn_eval(layer, following))
            _merge(user, node)


def _add_in_place(graph: fx.GraphModule) -> None:
    """Tracing reads a skip connection's `+=` as `+`, which costs a new array."""
    for node, _, user, _ in _layers(graph):
        if user and user.target is operator.add and len(user.all_input_nodes) == 2:
            user.op, user.target = "call_method", "add_"
            user.args = (node, *(each for each in user.all_input_nodes if each is not node))


def _pack_convolutions(graph: fx.GraphModule) -> None:
    for node, layer, user, following in _layers(graph):
        if not can_pack(layer):
            continue
        activation = following if can_absorb(following) else None
        setattr(graph, str(node.target), PackedConv(layer, activation))
        if user and activation:
            _merge(user, node)


def _layers(
    graph: fx.GraphModule,
) -> Iterator[tuple[fx.Node, nn.Conv2d, fx.Node | None, nn.Module | None]]:
    """Each convolution, with the step and the layer that alone take its output, if there are."""

    def layer_of(node: fx.Node | None) -> nn.Module | None:
        return getattr(graph, str(node.target)) if node and node.op == "call_module" else None

    for node in list(graph.graph.nodes):
        if isinstance(layer := layer_of(node), nn.Conv2d):
            user = next(iter(node.users)) if len(node.users) == 1 else None
            yield node, layer, user, layer_of(user)


def _merge(step: fx.Node, into: fx.Node) -> None:
    step.replace_all_uses_with(into)
    step.graph.erase_node(step)
