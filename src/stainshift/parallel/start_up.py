"""Settings for the processes that are ours alone: commands and their workers."""

import atexit
import ctypes
import gc
import os
import platform

from stainshift.parallel.threads import ALLOCATOR

_YOUNG_COLLECTIONS_PER_FULL = 200
_MALLOPT = {"MALLOC_TRIM_THRESHOLD_": -1, "MALLOC_MMAP_THRESHOLD_": -3}


def shorten_start_and_exit() -> None:
    """Importing torch and timm makes a million lasting objects. Python would search them all for
    garbage several times while they load, and again as it exits."""
    gc.set_threshold(*gc.get_threshold()[:2], _YOUNG_COLLECTIONS_PER_FULL)
    atexit.register(gc.freeze)


def keep_freed_memory() -> None:
    """For adapting in a terminal, whose process did not start with `ALLOCATOR` as a job's does."""
    if platform.libc_ver()[0] == "glibc":
        for name, value in ALLOCATOR.items():
            if name not in os.environ:
                ctypes.CDLL(None).mallopt(_MALLOPT[name], int(value))
