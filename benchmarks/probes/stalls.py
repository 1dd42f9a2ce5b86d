"""How long a window goes without answering."""

import itertools
import time

from qtpy.QtCore import QEventLoop, QTimer


def wait(is_ready, every_ms=5):
    """Returns the longest time for which the window did not answer."""
    loop, timer, ticks = QEventLoop(), QTimer(interval=every_ms), [time.perf_counter()]
    timer.timeout.connect(lambda: (ticks.append(time.perf_counter()), is_ready() and loop.quit()))
    timer.start()
    loop.exec()
    timer.stop()
    return max(after - before for before, after in itertools.pairwise(ticks))


def measure(action, is_done=lambda: True, linger=0.3):
    """The seconds from `action` until it is done, and the longest stall then and just after."""
    start = time.perf_counter()
    action()
    stall = time.perf_counter() - start
    stall = max(stall, wait(is_done))
    done = time.perf_counter()
    stall = max(stall, wait(lambda: time.perf_counter() > done + linger))
    return {"seconds": done - start, "stall": stall}
