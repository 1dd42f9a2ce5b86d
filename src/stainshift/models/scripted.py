"""A TorchScript model as an ordinary network that gives logits, whatever its last step."""

import hashlib
import warnings
from collections.abc import Iterator
from io import BytesIO
from typing import Literal

import torch
from torch import Tensor, nn

Ending = Literal["logits", "softmax", "sigmoid", "log_sigmoid"]

_LAYERS = ("linear", "conv", "addmm", "matmul")
_SCORE_NAMES = ("logit", "prob", "score", "out", "pred")
_TINY = torch.finfo(torch.float32).tiny
_GAP_BELOW_ONE = 2.0**-25
_ALLOW_TF32 = 12  # Its position among the arguments of aten::_convolution.


class ScriptedNetwork(nn.Module):
    """Gives (N, classes) logits. A pickled or deep copy starts on the CPU, in float32."""

    def __init__(self, archive: bytes, position: int = 0, ending: Ending = "logits") -> None:
        super().__init__()
        self.archive, self.position, self.ending = archive, position, ending
        self.load_on(torch.device("cpu"))
        self.eval()

    def __reduce__(self) -> tuple[type, tuple[bytes, int, Ending]]:
        return ScriptedNetwork, (self.archive, self.position, self.ending)

    def extra_repr(self) -> str:
        """Neither its code nor frozen weights show in a state dict."""
        return f"sha256={hashlib.sha256(self.archive).hexdigest()}, ending={self.ending}"

    def load_on(self, device: torch.device) -> None:
        """Unlike `to`, this also moves the weights that freezing has made constants."""
        with warnings.catch_warnings(action="ignore"):
            self.script = torch.jit.load(BytesIO(self.archive), map_location=device)
        for module in self.script.eval().modules():
            for method in module._c._method_names():
                _forbid_tf32(module._c._get_method(method).graph)

    def forward(self, images: Tensor) -> Tensor:
        _, scores = list(_tensors(self.script(images)))[self.position]
        scores = scores.reshape(len(images), -1).float()
        if self.ending == "logits":  # Those of a log-softmax too, which can be infinite.
            return scores.clamp_min(-1e30)
        chance = scores.exp() if self.ending == "log_sigmoid" else scores
        logits = chance.clamp_min(_TINY).log()
        if self.ending == "softmax":
            return logits
        return logits - (1 - chance).clamp_min(_GAP_BELOW_ONE).log()


@torch.no_grad()
def load_scripted(archive: bytes, input_size: tuple[int, int], classes: int) -> ScriptedNetwork:
    """Finds out once which of the model's outputs holds the classes, and on what scale."""
    network, probes = ScriptedNetwork(archive), _probes(input_size)
    fitting = [
        (not any(word in name.lower() for word in _SCORE_NAMES), position, output)
        for position, (name, output) in enumerate(_tensors(network.script(probes)))
        if output.is_floating_point() and output.numel() == len(probes) * classes
    ]
    if not fitting:
        raise ValueError(f"it does not give {classes} outputs per patch")
    _, network.position, output = min(fitting)
    scores = output.reshape(len(probes), classes).float()
    steps = set(_last_steps(network.script.inlined_graph))
    network.ending = _ending(scores[~scores.isnan().any(1)], steps)
    return network


def _probes(input_size: tuple[int, int]) -> Tensor:
    """Opposite colours, from faint to far beyond any image's, which drive logits far apart."""
    generator = torch.Generator().manual_seed(0)
    images = torch.randn(3, 3, 1, 1, generator=generator)
    images = images + torch.randn(3, 3, *input_size, generator=generator) / 2
    images *= torch.tensor([0.5, 3, 30]).view(3, 1, 1, 1)
    return torch.cat([images, -images])


def _ending(scores: Tensor, last_steps: set[str]) -> Ending:
    """Logits can stay within 0 and 1 by chance, so the graph has to agree with the values."""

    def sums_to_one(chances: Tensor) -> bool:
        return chances.shape[1] > 1 and bool(((chances.sum(1) - 1).abs() < 1e-3).all())

    if ((scores >= 0) & (scores <= 1)).all():
        if sums_to_one(scores):
            return "softmax"
        if last_steps & {"sigmoid", "special_expit", "hardsigmoid", "softmax", "exp"}:
            return "sigmoid"
    is_logarithm = (scores <= 0).all() and last_steps & {"log_sigmoid", "log_softmax", "log"}
    return "log_sigmoid" if is_logarithm and not sums_to_one(scores.exp()) else "logits"


def _last_steps(graph: torch.Graph) -> Iterator[str]:
    """The operators between the last learned layers and the outputs."""
    waiting, seen = list(graph.outputs()), set()
    while waiting:
        if (value := waiting.pop()).unique() in seen:
            continue
        seen.add(value.unique())
        # Operators that work in place, or fill a container, are only among a value's users.
        changes = ("_", "append", "_set_item")
        users = [use.user for use in value.uses() if use.user.kind().endswith(changes)]
        for node in (value.node(), *users):
            name = node.kind().split("::")[1].strip("_")
            if not name.startswith(_LAYERS):
                yield name
                waiting += [*node.inputs(), *(v for b in node.blocks() for v in b.outputs())]


def _tensors(output: object, name: str = "") -> Iterator[tuple[str, Tensor]]:
    if isinstance(output, Tensor):
        yield name, output
    elif isinstance(output, dict):
        for key, value in output.items():
            yield from _tensors(value, str(key))
    elif isinstance(output, tuple | list):
        for value in output:
            yield from _tensors(value, name)


def _forbid_tf32(graph: torch.Graph) -> None:
    """Tracing writes cuDNN's flag into each convolution, where no later setting reaches it."""
    for node in graph.findAllNodes("aten::_convolution"):  # type: ignore[attr-defined]
        if node.inputsSize() > _ALLOW_TF32:
            with graph.insert_point_guard(node):
                node.replaceInput(_ALLOW_TF32, graph.insertConstant(False))  # type: ignore[attr-defined]
