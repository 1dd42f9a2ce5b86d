"""Writing a model folder."""

from pathlib import Path

import torch
from pydantic import BaseModel
from safetensors.torch import save
from torch import nn

from stainshift.core.documents import write_document
from stainshift.core.output import atomic_output
from stainshift.models.attention import Attention
from stainshift.models.folders import ATTENTION, CARD, CONFIG, WEIGHTS


def save_model(
    folder: Path,
    config: BaseModel,
    network: nn.Module,
    card: str,
    *,
    compact: bool = False,
    overwrite: bool = False,
    attention: Attention | None = None,
) -> None:
    """`compact` stores weight matrices in 16 bits. They are widened again on loading."""
    tensors = {
        name: value.to("cpu", torch.float16 if compact and value.ndim > 1 else value.dtype)
        for name, value in network.state_dict().items()
    }
    with atomic_output(folder, overwrite) as draft:
        draft.mkdir()
        (draft / WEIGHTS).write_bytes(save({n: t.contiguous() for n, t in tensors.items()}))
        if attention:
            (draft / ATTENTION).write_bytes(attention.to_bytes())
        write_document(draft / CONFIG, config)
        (draft / CARD).write_text(card, encoding="utf-8")
