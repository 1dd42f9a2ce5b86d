"""Small pictures of a cohort's slides. A worker decodes them, since a bad file can crash it."""

from collections.abc import Iterator, Sequence

import numpy as np

from stainshift.core.errors import StainShiftError
from stainshift.core.progress import Progress
from stainshift.parallel.workers import open_workers
from stainshift.slides.formats import open_slide
from stainshift.slides.pixels import RGB, fitted_into


def iter_thumbnails(paths: Sequence[str], side: int) -> Iterator[Progress[list[tuple[str, RGB]]]]:
    """Grey for a slide that cannot be read."""
    found, grey = [], np.full((side, side, 3), 128, np.uint8)
    with open_workers(side, None, jobs=2) as workers:
        for ended in workers.as_completed(_thumbnail, paths):
            found += [(p, grey if isinstance(rgb, StainShiftError) else rgb) for p, rgb in ended]
            yield Progress("Reading thumbnails", len(found), len(paths), found)


def _thumbnail(side: int, path: str) -> RGB:
    return fitted_into(open_slide(path).thumbnail(), side)
