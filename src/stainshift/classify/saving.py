"""Writing a model folder."""

from pathlib import Path

import torch
from safetensors.torch import save
from torch import nn

from stainshift.core.model_config import ModelConfig
from stainshift.core.model_folders import CARD, CONFIG, WEIGHTS
from stainshift.core.output import atomic_output


def save_classifier(
    folder: Path,
    config: ModelConfig,
    network: nn.Module,
    card: str,
    *,
    compact: bool = False,
    overwrite: bool = False,
) -> None:
    """`compact` stores weight matrices in 16 bits. They are widened again on loading."""
    tensors = {
        name: value.to("cpu", torch.float16 if compact and value.ndim > 1 else value.dtype)
        for name, value in network.state_dict().items()
    }
    with atomic_output(folder, overwrite) as draft:
        draft.mkdir()
        (draft / WEIGHTS).write_bytes(save({n: t.contiguous() for n, t in tensors.items()}))
        text = config.model_dump_json(indent=2, exclude_none=True)
        (draft / CONFIG).write_text(text + "\n", encoding="utf-8")
        (draft / CARD).write_text(card, encoding="utf-8")
