"""timm, imported safely. Other modules take it from here."""

import logging
import sys
from pathlib import Path

# timm imports torchvision, which imports Triton if it is installed. Triton carries an LLVM of its
# own, and crashes the process if Mesa's OpenGL has already loaded another. torch does without it.
_LOADED = Path("/proc/self/maps")
if "triton" not in sys.modules and _LOADED.exists() and b"/libLLVM" in _LOADED.read_bytes():
    sys.modules["triton"] = None  # type: ignore[assignment]
    logging.getLogger("torch.utils.flop_counter").setLevel(logging.ERROR)  # It would miss Triton.

import timm  # noqa: E402

__all__ = ["timm"]
