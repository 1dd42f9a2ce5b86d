"""Small pictures of slides. Another process decodes them, since a bad file can crash it."""

import os
import pickle
import subprocess
import sys
import warnings
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress

from stainshift.core.progress import Progress
from stainshift.parallel.threads import check_stop
from stainshift.slides.formats import open_slide
from stainshift.slides.pixels import RGB, fitted_into

Thumbnails = list[tuple[str, RGB | None]]  # None for a slide that cannot be read

_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as m; m.serve()"


def iter_thumbnails(paths: Sequence[str], side: int) -> Iterator[Progress[Thumbnails]]:
    found: Thumbnails = []
    while rest := paths[len(found) :]:
        with closing(_until_a_failure(rest, side)) as pictures:
            for path, rgb in zip(rest, pictures, strict=False):
                found = [*found, (path, rgb)]
                yield Progress("Reading thumbnails", len(found), len(paths), found)


def _until_a_failure(paths: Sequence[str], side: int) -> Generator[RGB | None, None, None]:
    process = subprocess.Popen(
        [sys.executable, "-c", _PROGRAM, *map(str, sys.path)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )
    with process, ThreadPoolExecutor(1) as reader:
        assert process.stdin and process.stdout
        try:
            with process.stdin:
                pickle.dump((list(paths), side), process.stdin)
            for _ in paths:
                answer = reader.submit(pickle.load, process.stdout)
                while wait([answer], 0.1).not_done:
                    check_stop()
                yield answer.result()
        except (EOFError, OSError, pickle.UnpicklingError):
            yield None
        finally:
            process.kill()


def serve() -> None:
    warnings.simplefilter("ignore")
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Decoders may print.
    paths, side = pickle.load(sys.stdin.buffer)
    for path in paths:
        rgb = None
        with suppress(Exception):
            rgb = fitted_into(open_slide(path).thumbnail(), side)
        pickle.dump(rgb, answers)
        answers.flush()
