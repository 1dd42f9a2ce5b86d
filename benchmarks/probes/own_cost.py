"""What one action costs in a process that lives on. It needs Linux."""

import os
import re
import time
from pathlib import Path


def cost_of(action):
    """Wall seconds, CPU seconds with the workers that have ended, and this process's peak in GB."""
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    start, cpu = time.perf_counter(), sum(os.times()[:4])
    action()
    seconds, cpu = time.perf_counter() - start, sum(os.times()[:4]) - cpu
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    return seconds, cpu, int(peak) / 1e6
