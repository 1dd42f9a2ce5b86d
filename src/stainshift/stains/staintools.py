"""The estimators of the staintools package, for labs that must reproduce its numbers."""

import os
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType

import numpy as np
from numpy.typing import NDArray

from stainshift.core.errors import OptionError


def import_staintools() -> ModuleType:
    # The OpenCV build that it brings points Qt at plugins of its own, which breaks any window.
    usual = {
        name: os.environ.get(name) for name in ("QT_QPA_PLATFORM_PLUGIN_PATH", "QT_QPA_FONTDIR")
    }
    try:
        import staintools
    except ImportError as cause:
        raise OptionError('This method needs an extra: pip install ".[staintools]"') from cause
    finally:
        for name, value in usual.items():
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})
    return staintools


def estimate(extractor: str, density: NDArray[np.float32]) -> NDArray[np.float64]:
    """The pixels are already known to be tissue, so its own mask is opened wide."""
    image = np.rint(255 * np.exp(-density.T[None])).astype(np.uint8, order="C")
    extract = getattr(import_staintools(), extractor).get_stain_matrix
    # SPAMS leaves OpenMP threads that belong to its caller's thread, and would wait for them for
    # ever in a forked process. A new thread has none, and takes its own along when it ends.
    with ThreadPoolExecutor(1) as thread:
        return np.asarray(thread.submit(extract, image, luminosity_threshold=1.01).result())
