"""Settings for the processes that are ours alone: commands and their workers."""

import atexit
import gc

_YOUNG_COLLECTIONS_PER_FULL = 200


def shorten_start_and_exit() -> None:
    """Importing torch and timm makes a million lasting objects. Python would search them all for
    garbage several times while they load, and again as it exits."""
    gc.set_threshold(*gc.get_threshold()[:2], _YOUNG_COLLECTIONS_PER_FULL)
    atexit.register(gc.freeze)
