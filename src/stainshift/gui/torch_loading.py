"""Importing torch on a worker thread without freezing the window."""

import ctypes
import os
import sys
from collections.abc import Sequence
from pathlib import Path


class _Preloader:
    """Python holds the GIL while it loads an extension and the libraries that it needs, which for
    torch takes half a second. A call through ctypes lets go of it, so that loads them first.

    It does so only as the extension is about to load, when torch has chosen its CUDA libraries.
    """

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> None:
        if name == "torch._C":
            for library in (
                each for root in path or () for each in Path(root).glob("lib/libtorch.*")
            ):
                ctypes.CDLL(None).dlopen(bytes(library), sys.getdlopenflags())


def keep_responsive_while_torch_loads() -> None:
    """On Windows, torch already loads its libraries that way."""
    if os.name == "posix" and _Preloader not in sys.meta_path:
        sys.meta_path.insert(0, _Preloader)
