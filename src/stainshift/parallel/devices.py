"""Choosing where torch computes."""

import itertools
import logging
import os
import re
import socket
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from operator import attrgetter

import torch
from filelock import FileLock, Timeout

from stainshift.core.errors import OptionError, one_line
from stainshift.core.identity import digest_of
from stainshift.core.user_folders import claims_folder

_claiming = threading.Lock()
_mps_turn = threading.RLock()


def choose_device(name: str = "auto") -> torch.device:
    if name == "auto":
        return torch.device(_best_device())
    if not re.fullmatch(r"(cpu|cuda|mps|xpu)(:\d+)?", name):
        raise OptionError(f"Unknown device '{name}'. Choose from: auto, cpu, cuda, cuda:N, mps.")
    if fault := _fault(name):
        raise OptionError(f"The device '{name}' cannot be used: {fault}.")
    return torch.empty(0, device=name).device


@cache
def _best_device() -> str:
    has_mps = torch.backends.mps.is_available()
    name = "cuda" if torch.cuda.is_available() else "mps" if has_mps else "cpu"
    if fault := _fault(name):
        logging.getLogger(__name__).warning("Using the CPU. The GPU cannot be used: %s.", fault)
        return "cpu"
    return name


@cache
def _fault(name: str) -> str | None:
    """torch calls a card available even when it has no kernels for it."""
    try:
        if (device := torch.device(name)).type == "cpu":
            return None
        with warnings.catch_warnings(action="ignore"):  # torch's own, about the same thing
            if device.type == "cuda" and (fault := _too_old(device)):
                return fault
            with using(device):
                _try_kernels(device)
    except (RuntimeError, AssertionError, ImportError) as cause:
        return one_line(cause)
    return None


def _too_old(device: torch.device) -> str | None:
    major, minor = torch.cuda.get_device_capability(device)
    built_for = re.findall(r"(?:sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))
    if 10 * major + minor >= (oldest := min(map(int, built_for), default=0)):
        return None
    return (
        f"{torch.cuda.get_device_name(device)} has compute capability {major}.{minor}, and torch "
        f"{torch.__version__} needs {oldest / 10} or more. A build for an older CUDA may run on it"
    )


def _try_kernels(device: torch.device) -> None:
    ones = torch.ones(2, 2, 4, 4, device=device)
    (torch.conv2d(ones, ones).flatten(1) @ ones[..., 0, 0]).sum().item()


class _FullPrecision:
    """Keeps float32 from being computed in fewer bits, as CUDA's convolutions are by default.

    The flags belong to the process, so the first thread in sets them and the last out restores.
    """

    def __init__(self) -> None:
        self._lock, self._users, self._restore = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                for owner, flag, exact in _precision_flags():
                    if (usual := getattr(owner, flag)) not in (exact, "none"):
                        self._restore.callback(setattr, owner, flag, usual)
                        setattr(owner, flag, exact)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._restore.close()


def _precision_flags() -> list[tuple[object, str, str | bool]]:
    backends = torch.backends
    if not hasattr(backends, "fp32_precision"):  # before torch 2.9
        return [(each, "allow_tf32", False) for each in (backends.cudnn, backends.cuda.matmul)]
    operators = attrgetter("cudnn.conv", "cuda.matmul", "mkldnn.conv", "mkldnn.matmul")(backends)
    return [(each, "fp32_precision", "ieee") for each in operators]


_full_precision = _FullPrecision()


@contextmanager
def using(device: torch.device) -> Iterator[None]:
    """Wrap each use of a device, copies to and from it included. Only on MPS do threads wait."""
    with _mps_turn if device.type == "mps" else _full_precision:
        yield


def random_generators() -> list[torch.Generator]:
    """The CPU's and each GPU's, also of a GPU that has not been used yet."""
    generators = [torch.default_generator]
    if torch.cuda.is_available():
        with suppress(RuntimeError):  # A forked process cannot start CUDA, or draw from it.
            torch.cuda.init()
            generators += torch.cuda.default_generators
    if torch.backends.mps.is_available():
        generators.append(torch.mps._get_default_mps_generator())
    return generators


def native_reduced_precision(device: torch.device) -> str | None:
    """The 16-bit type that this hardware has units for. Emulated, it would only be slower."""
    if device.type == "cuda":
        return "float16" if torch.cuda.get_device_capability(device)[0] >= 7 else None
    if device.type == "mps":
        return "float16"
    with suppress(AttributeError, RuntimeError):  # This is private, and may go.
        return "bfloat16" if torch.cpu._is_avx512_bf16_supported() else None
    return None


def batch_pixels(device: torch.device) -> int:
    """On a CPU few enough to stay near the caches, and on a GPU enough to fill it."""
    return (8 if device.type == "cpu" else 128) * 224**2


def is_out_of_memory(error: RuntimeError) -> bool:
    # MPS raises a plain RuntimeError.
    return isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)


def release_memory(device: torch.device) -> None:
    if device.type in ("cuda", "mps"):
        with using(device):
            getattr(torch, device.type).empty_cache()


def gpu_count(name: str) -> int:
    """How many GPUs this choice of device leaves open."""
    is_cuda = name in ("auto", "cuda") and torch.cuda.is_available()
    return torch.cuda.device_count() if is_cuda and choose_device(name).type == "cuda" else 0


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
