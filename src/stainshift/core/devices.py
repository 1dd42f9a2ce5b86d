"""Choosing where torch computes."""

import torch

from stainshift.core.errors import OptionError, one_line


def choose_device(name: str = "auto") -> torch.device:
    if name == "auto":
        has_mps = torch.backends.mps.is_available()
        return torch.device("cuda" if torch.cuda.is_available() else "mps" if has_mps else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as cause:
        raise OptionError(f"The device '{name}' cannot be used: {one_line(cause)}.") from cause


def native_reduced_precision(device: torch.device) -> str | None:
    """The 16-bit type that this hardware has units for. Emulated, it would only be slower."""
    if device.type == "cuda":
        return "float16" if torch.cuda.get_device_capability(device)[0] >= 7 else None
    if device.type == "mps":
        return "float16"
    return "bfloat16" if torch.cpu._is_avx512_bf16_supported() else None


def is_out_of_memory(error: RuntimeError) -> bool:
    # MPS raises a plain RuntimeError.
    return isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)


def release_memory(device: torch.device) -> None:
    if device.type in ("cuda", "mps"):
        getattr(torch, device.type).empty_cache()
