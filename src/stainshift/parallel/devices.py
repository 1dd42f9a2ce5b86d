"""Choosing where torch computes."""

import itertools
import os
import socket
import threading
from contextlib import suppress
from functools import cache

import torch
from filelock import FileLock, Timeout

from stainshift.core.errors import OptionError, one_line
from stainshift.core.identity import digest_of
from stainshift.core.user_folders import claims_folder

_claiming = threading.Lock()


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


def batch_pixels(device: torch.device) -> int:
    """On a CPU few enough to stay near the caches, and on a GPU enough to fill it."""
    return (8 if device.type == "cpu" else 128) * 224**2


def is_out_of_memory(error: RuntimeError) -> bool:
    # MPS raises a plain RuntimeError.
    return isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)


def release_memory(device: torch.device) -> None:
    if device.type in ("cuda", "mps"):
        getattr(torch, device.type).empty_cache()


def gpu_count(name: str) -> int:
    """How many GPUs this choice of device leaves open."""
    return torch.cuda.device_count() if name in ("auto", "cuda") else 0


def own_device(name: str) -> str:
    """For a worker: where there are several GPUs, the one that its process keeps to."""
    with _claiming:
        return f"cuda:{_claim(count)[0]}" if (count := gpu_count(name)) > 1 else name


@cache
def _claim(count: int) -> tuple[int, FileLock]:
    """The first GPU that has fewest workers. A claim ends with its process, however that ends."""
    machine = digest_of(socket.gethostname(), os.environ.get("CUDA_VISIBLE_DEVICES"))[:8]
    for turn in itertools.count():
        lock = FileLock(claims_folder() / f"{machine}-{turn}", timeout=0, thread_local=False)
        with suppress(Timeout):
            lock.acquire()
            break
    return turn % count, lock
