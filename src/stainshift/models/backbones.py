"""timm, imported safely. Other modules take it from here."""

import logging
import sys
from collections.abc import Callable
from pathlib import Path

from torch import nn

from stainshift.core.errors import option

# timm imports torchvision, which imports Triton if it is installed. Triton carries an LLVM of its
# own, and crashes the process if Mesa's OpenGL has already loaded another. torch does without it.
_LOADED = Path("/proc/self/maps")
if "triton" not in sys.modules and _LOADED.exists() and b"/libLLVM" in _LOADED.read_bytes():
    sys.modules["triton"] = None  # type: ignore[assignment]
    logging.getLogger("torch.utils.flop_counter").setLevel(logging.ERROR)  # It would miss Triton.

import timm  # noqa: E402

__all__ = ["register_untrained", "timm"]

default_cfgs: dict[str, object] = {}  # timm looks for it in the module of what it registers.


def register_untrained(
    name: str, build: Callable[[int], nn.Module], side: int, is_side_fixed: bool = False
) -> None:
    """Add a backbone to timm. `build` takes the number of classes."""
    usual = {"input_size": (3, side, side), "mean": (0.5,) * 3, "std": (0.5,) * 3}
    usual_input = usual | {"fixed_input_size": is_side_fixed}
    default_cfgs.update(timm.models.generate_default_cfgs({f"{name}.untrained": usual_input}))

    def create(pretrained: bool = False, num_classes: int = 2, **_: object) -> nn.Module:
        if pretrained:
            raise ValueError(f"it has no pretrained weights; use {option('no_pretrained')}")
        network = build(num_classes)
        network.pretrained_cfg = timm.models.get_pretrained_cfg(name).to_dict()
        return network

    create.__name__ = name
    timm.models.register_model(create)
