"""A network as a graph of its layers.

`torch.fx.symbolic_trace` patches every module of the process while it runs, which breaks networks
that other threads are using. This touches only the network that it is given.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from torch import Tensor, fx, nn
from torch.fx.node import Argument
from torch.fx.proxy import GraphAppendingTracer

from stainshift.models.backbones import timm


class _Tracer(GraphAppendingTracer):
    def __init__(self) -> None:
        super().__init__(fx.Graph())
        self.parts: dict[str, nn.Module | Tensor] = {}

    def create_arg(self, a: object) -> Argument:
        if isinstance(a, Tensor):
            return self.create_node("get_attr", self._name(a), (), {})
        return super().create_arg(a)

    def call(self, layer: nn.Module, *inputs: fx.Proxy, **options: object) -> fx.Proxy:
        if isinstance(layer, nn.Identity | nn.Dropout):
            return inputs[0]
        return self.create_proxy("call_module", self._name(layer), inputs, options)

    def call_norm_and_activation(self, layer: nn.BatchNorm2d, images: fx.Proxy) -> fx.Proxy:
        norm = nn.BatchNorm2d(layer.num_features)
        vars(norm).update({key: vars(layer)[key] for key in vars(norm)}, _modules={})
        return layer.get_submodule("act")(self.call(norm, images))

    def _name(self, part: nn.Module | Tensor) -> str:
        self.parts[name := f"part_{len(self.parts)}"] = part
        return name


def traced_parts(network: nn.Module) -> Iterator[tuple[nn.Module, fx.GraphModule]]:
    """The largest parts that take one tensor and can be traced: usually the whole network."""
    if not list(network.children()):
        return
    graph = None
    with suppress(Exception):  # This runs the network's own code on stand-ins for tensors.
        if len(inspect.signature(network.forward).parameters) == 1:
            graph = _traced(network)
    if graph is not None:
        yield network, graph
        return
    for part in network.children():
        yield from traced_parts(part)


def _traced(network: nn.Module) -> fx.GraphModule:
    """For a network in evaluation mode that no other thread uses. The graph shares its layers."""
    tracer = _Tracer()
    calls: dict[nn.Module, Callable[..., fx.Proxy]] = {}
    for layer in network.modules():
        if type(layer) is timm.layers.BatchNormAct2d:
            calls[layer] = tracer.call_norm_and_activation
        elif not list(layer.children()):
            calls[layer] = tracer.call
    for layer, call in calls.items():
        vars(layer)["forward"] = partial(call, layer)
    try:
        output = network(fx.Proxy(tracer.graph.placeholder("images"), tracer))
    finally:
        for layer in calls:
            del vars(layer)["forward"]
    tracer.graph.output(tracer.create_arg(output))
    return fx.GraphModule(tracer.parts, tracer.graph)
