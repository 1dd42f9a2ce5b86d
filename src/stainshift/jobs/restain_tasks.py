"""Restaining one slide or its tiles, as a worker does it."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from stainshift.core.errors import SlideError
from stainshift.core.progress import Progress
from stainshift.data.items import Item
from stainshift.parallel.threads import check_stop, map_ahead
from stainshift.samples.cohort import sample_slide
from stainshift.slides.formats import open_slide
from stainshift.slides.geometry import Box
from stainshift.slides.write import Block, Spread, write_image
from stainshift.stains.restainer import RestainedSlide, Restainer

Errors = list[SlideError | None]


def _probe() -> Any:
    return open_slide(sample_slide("lab-c")).read(900, 700, 160, 160)


@dataclass(frozen=True)
class RestainTasks:
    """The run has checked what may be replaced, and a task may be repeated after a kill."""

    fit: Callable[[Any], Restainer]
    quality: int | None

    def identity(self) -> str:
        """Whatever its method, reference and options, it is known by what it makes of a probe."""
        probe = _probe()
        return hashlib.sha256(self.fit(probe)(probe).tobytes()).hexdigest()

    def is_pointwise(self) -> bool:
        """Only such a fit is small enough to go with each part of a slide."""
        return self.fit(_probe()).is_pointwise

    def steps(
        self, items: list[Item], targets: list[Path], spread: Any = None
    ) -> Iterator[Progress[Errors]]:
        """The result has an entry for each item. `spread(item, restainer)` gives a `Spread`."""
        restainer, errors = self.fit(items), Errors()

        def write(item: Item, target: Path, how: Spread | None) -> Iterator[Progress[Path]]:
            level = RestainedSlide(slide := item.open(), restainer).levels[0]
            return write_image(level, target, slide.mpp, self.quality, True, how)

        def write_tile(job: tuple[Item, Path]) -> SlideError | None:
            try:
                list(write(*job, None))
            except SlideError as error:
                return error
            return None

        if len(items) == 1:
            for step in write(items[0], targets[0], spread and spread(items[0], restainer)):
                yield Progress(step.stage, step.done, step.total, [None])
            return
        with closing(map_ahead(write_tile, zip(items, targets, strict=True))) as tiles:
            for error in tiles:
                errors.append(error)
                yield Progress("Writing", len(errors), len(items), errors)

    def write(self, items: list[Item], targets: list[Path]) -> Errors:
        for step in self.steps(items, targets):  # noqa: B007
            check_stop()
        return step.result

    def blocks(self, job: tuple[Item, Restainer, Any, list[Box]]) -> list[Block]:
        item, restainer, work, boxes = job
        level = RestainedSlide(self._open(item), restainer).levels[0]
        return [work(level, box) for box in boxes]

    @cached_property
    def _open(self) -> Any:
        return lru_cache(1)(Item.open)
