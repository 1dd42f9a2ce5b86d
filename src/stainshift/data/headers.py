"""An image's size and resolution, which a run needs before its workers start.

Opening a slide runs native decoders, so a process of its own does that, and may crash.
"""

import atexit
import json
import os
import subprocess
import sys
import threading
import warnings
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from stainshift.core.errors import JobError, StainShiftError
from stainshift.slides.formats import PICTURE_SUFFIXES, open_slide

_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as m; m.serve()"
_REPLY = b"stainshift header "  # Libraries print too.


class Header(NamedTuple):
    longest_side: int
    mpp: float | None


def read_header(path: Path) -> Header | None:
    """None for a file that cannot be opened. That fails by name when its pixels are wanted."""
    if path.suffix.lower() in PICTURE_SUFFIXES:  # Pillow reads their headers in Python.
        return _opened(path)
    return _reader(os.getpid()).read(path.absolute())


def _opened(path: Path) -> Header | None:
    with suppress(StainShiftError):
        slide = open_slide(path)
        return Header(int(max(slide.width, slide.height)), slide.mpp and float(slide.mpp))
    return None


class _Reader:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def read(self, path: Path) -> Header | None:
        with self._lock:
            reply = None
            try:
                if not self._process or self._process.poll() is not None:
                    self._start()
                assert self._process and self._process.stdin
                self._process.stdin.write(json.dumps(str(path)).encode() + b"\n")
                self._process.stdin.flush()
                reply = self._reply()
            finally:
                if not reply:  # After an interruption, it would answer the wrong question.
                    self.close()
        fields = json.loads(reply) if reply else None
        return Header(*fields) if fields else None

    def close(self) -> None:
        if process := self._process:
            self._process = None
            with suppress(OSError), process:
                process.kill()

    def _start(self) -> None:
        self.close()
        command = [sys.executable, "-c", _PROGRAM, *map(os.path.abspath, sys.path)]
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        if not self._reply():
            raise JobError("A process that reads the slides’ sizes cannot be started.")

    def _reply(self) -> bytes | None:
        assert self._process and self._process.stdout
        return next(
            (each.split(_REPLY)[1] for each in self._process.stdout if _REPLY in each), None
        )


@cache
def _reader(process: int) -> _Reader:
    """A forked process must not share its parent's pipes."""
    atexit.register((reader := _Reader()).close)
    return reader


def serve() -> None:
    warnings.simplefilter("ignore")
    print(f"{_REPLY.decode()}ready", flush=True)
    for line in sys.stdin.buffer:
        print(_REPLY.decode() + json.dumps(_opened(Path(json.loads(line)))), flush=True)
