"""A model folder that WSInfer, and its QuPath extension, can run."""

import json
import warnings
from os import PathLike
from pathlib import Path

import torch
from torch import Tensor, nn

from stainshift.core.errors import ModelError, one_line
from stainshift.core.output import atomic_output, require_not_input
from stainshift.models.calls import call_names
from stainshift.models.classifier import ClassifierLike, load_plain
from stainshift.models.folders import CONFIG
from stainshift.models.networks import TORCHSCRIPT


class _TwoOutputs(nn.Module):
    """A softmax over these equals the one output's sigmoid, whichever of the two a host applies."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        return nn.functional.pad(self.network(images), (0, 1))


def export_model(model: ClassifierLike, out: str | PathLike[str], overwrite: bool = False) -> None:
    """Write a model for WSInfer, or refuse one that its format cannot express."""
    model = load_plain(model)
    config, (height, width) = model.config, model.config.input_size
    require_not_input([Path(out)], [model.folder] if model.folder else [])
    if config.context.ensemble:
        raise ModelError(
            f"{model.name} fits stain maps on each slide, which WSInfer's format cannot express. "
            "Export a model adapted by another method, or take its heatmaps' GeoJSON to QuPath."
        )
    if height != width:
        raise ModelError(f"{model.name} resizes patches to an oblong, which QuPath cannot express.")
    network = _TwoOutputs(model.network) if config.num_classes == 1 else model.network
    names, (mean, std) = call_names(model.classes), config.mean_and_std
    fields = config.model_dump(mode="json", exclude={"stainshift"}) | {
        "num_classes": len(names),
        "class_names": names,
        "transform": [
            {"name": "Resize", "arguments": {"size": height}},
            {"name": "ToTensor"},
            {"name": "Normalize", "arguments": {"mean": mean, "std": std}},
        ],
    }
    probe = torch.randn(3, 3, height, width, generator=torch.Generator().manual_seed(0))
    with atomic_output(Path(out), overwrite) as draft, warnings.catch_warnings(action="ignore"):
        draft.mkdir()
        try:
            with torch.no_grad():
                traced = torch.jit.trace(network.eval(), probe[:2], check_trace=False)
                # At another batch size, which tracing can fix by mistake.
                torch.testing.assert_close(traced(probe), network(probe), rtol=1e-3, atol=1e-3)
        except (AssertionError, RuntimeError) as cause:
            raise ModelError(
                f"TorchScript cannot express {model.name}: {one_line(cause)}."
            ) from cause
        (draft / TORCHSCRIPT).write_bytes(traced.save_to_buffer())
        (draft / CONFIG).write_text(json.dumps(fields, indent=2) + "\n", encoding="utf-8")
