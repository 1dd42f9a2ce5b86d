"""Building a classifier's network, and loading its weights without running any of its code."""

import re
from pathlib import Path
from typing import Protocol, TypedDict, cast

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from stainshift.core.errors import ModelError, UntrustedModelError, one_line, option
from stainshift.models import alexnet, stage_pooling, zoo_backbones  # noqa: F401 (they join timm)
from stainshift.models.backbones import timm
from stainshift.models.config import ModelConfig
from stainshift.models.folders import WEIGHTS, ModelFiles
from stainshift.models.scripted import load_scripted

TORCHSCRIPT = "torchscript_model.pt"
_WRAPPERS = re.compile(r"(?<![^.])(module|model|_orig_mod)\.")


class Backbone(Protocol):
    def get_classifier(self) -> nn.Module | tuple[nn.Module, ...]: ...


class UsualInput(TypedDict):
    """From timm's record of a backbone."""

    input_size: tuple[int, int, int]
    fixed_input_size: bool
    mean: tuple[float, float, float]
    std: tuple[float, float, float]


def is_backbone(architecture: str) -> bool:
    # timm takes "hf-hub:..." as an order to download.
    return ":" not in architecture and bool(timm.is_model(architecture))


def usual_input(architecture: str) -> UsualInput:
    try:
        known = timm.models.get_pretrained_cfg(architecture) if is_backbone(architecture) else None
    except RuntimeError as cause:
        raise ModelError(f"'{architecture}' cannot be set up: {one_line(cause)}.") from cause
    if known is None:
        raise ModelError(f"'{architecture}' is not the name of a timm backbone.")
    return cast(UsualInput, known.to_dict())


def fixed_input_side(architecture: str) -> int | None:
    """The only input size that this backbone takes, if it is bound to one."""
    usual = usual_input(architecture)
    return usual["input_size"][-1] if usual["fixed_input_size"] else None


def create_network(architecture: str, classes: int, pretrained: bool = False) -> nn.Module:
    usual_input(architecture)
    try:
        return timm.create_model(architecture, pretrained=pretrained, num_classes=classes)
    except Exception as cause:  # The hub's client passes on its HTTP library's errors.
        raise ModelError(f"'{architecture}' cannot be set up: {one_line(cause)}.") from cause


def load_network(files: ModelFiles, config: ModelConfig, trust: bool) -> tuple[nn.Module, Path]:
    """The network in evaluation mode, and the file that it came from."""
    problem = f"timm has no '{config.architecture}'"
    if is_backbone(config.architecture):
        problem = f"it has no {WEIGHTS} (pickled weights are never loaded)"
        if weights := files.find(WEIGHTS):
            with torch.random.fork_rng([]):
                network = create_network(config.architecture, config.num_classes)
            try:
                network.load_state_dict(_without_prefixes(load_file(weights), network))
                return network.eval(), weights
            except (RuntimeError, SafetensorError, OSError) as cause:
                problem = f"{WEIGHTS} does not fit '{config.architecture}': {one_line(cause)}"
    if not (script := files.find(TORCHSCRIPT)):
        raise ModelError(f"{files.location} cannot be loaded: {problem}.")
    if not trust:
        raise UntrustedModelError(
            f"{files.location} can only be run from its {TORCHSCRIPT}, which is program code: "
            f"{problem}. If you trust its source, use {option('trust')}."
        )
    try:
        return load_scripted(script.read_bytes(), config.input_size, config.num_classes), script
    except (RuntimeError, ValueError, OSError, torch.jit.Error) as cause:
        raise ModelError(f"{script} cannot be loaded: {one_line(cause)}.") from cause


def _without_prefixes(weights: dict[str, Tensor], network: nn.Module) -> dict[str, Tensor]:
    """DataParallel, Lightning and torch.compile put their own names into each key."""

    def bare(key: str) -> str:
        return _WRAPPERS.sub("", key)

    # A backbone may have a layer of such a name itself.
    own = {bare(key): key for key in network.state_dict()}
    renamed = {own.get(bare(key), key): value for key, value in weights.items()}
    return renamed if len(renamed) == len(weights) else weights


def standardised(images: Tensor, config: ModelConfig) -> Tensor:
    """(N, 3, H, W) images, uint8 or from 0 to 1, as the network expects them."""
    mean, std = (torch.tensor(v, device=images.device).view(3, 1, 1) for v in config.mean_and_std)
    top = 255 if images.dtype == torch.uint8 else 1
    scaled = images.float().sub(mean * top).div_(std * top)
    return scaled.contiguous(memory_format=torch.channels_last)
