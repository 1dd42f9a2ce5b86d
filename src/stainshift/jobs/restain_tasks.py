"""Restaining one slide or its tiles, as a worker does it."""

import hashlib
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from stainshift.core.errors import OutputError, SlideError, StainShiftError
from stainshift.core.identity import file_of
from stainshift.core.progress import Progress, finish
from stainshift.data.items import Item
from stainshift.parallel.threads import check_stop, map_ahead
from stainshift.samples.cohort import sample_slide
from stainshift.slides.formats import PICTURE_SUFFIXES, open_slide
from stainshift.slides.geometry import Box
from stainshift.slides.levels import Level
from stainshift.slides.pixels import RGB, Pixels
from stainshift.slides.restain_record import Damage, RestainRecord, fingerprint
from stainshift.slides.slide import Slide
from stainshift.slides.write import Block, BlockWork, Spread, write_pyramid
from stainshift.slides.write_picture import UPRIGHT, UprightLevel, exif_orientation, write_picture
from stainshift.stains.fitter import Fitter
from stainshift.stains.restainer import Restainer

# For each item, what could not be read, or why it has no result.
Outcomes = list[Damage | StainShiftError]
SpreadOf = Callable[[Item, Restainer], Spread]


def _probe() -> RGB:
    return open_slide(sample_slide("lab-c")).read(900, 700, 160, 160)


@dataclass(frozen=True)
class RestainTasks:
    """The run has checked what may be replaced, and a task may be repeated after a kill."""

    fit: Fitter
    quality: int | None

    def identity(self) -> str:
        """Whatever its method, reference and options, it is known by what it makes of a probe."""
        probe = _probe()
        return hashlib.sha256(self.fit.on_cpu()(probe)(probe).tobytes()).hexdigest()

    def is_pointwise(self) -> bool:
        """Only such a fit is small enough to go with each part of a slide."""
        return self.fit.on_cpu()(_probe()).is_pointwise

    def steps(
        self, items: list[Item], targets: list[Path], spread: SpreadOf | None = None
    ) -> Generator[Progress[Outcomes], None, None]:
        restainer, outcomes = self.fit(items), Outcomes()

        def write_tile(job: tuple[Item, Path]) -> Damage | StainShiftError:
            try:
                return finish(self._write(*job, restainer))
            except (SlideError, OutputError) as error:
                return error

        if len(items) == 1:
            how = spread(items[0], restainer) if spread else None
            for step in self._write(items[0], targets[0], restainer, how):
                yield Progress(step.stage, step.done, step.total, [step.result])
            return
        with closing(map_ahead(write_tile, zip(items, targets, strict=True))) as tiles:
            for outcome in tiles:
                outcomes.append(outcome)
                yield Progress("Writing", len(outcomes), len(items), outcomes)

    def write(self, items: list[Item], targets: list[Path]) -> Outcomes:
        for step in self.steps(items, targets):  # noqa: B007
            check_stop()
        return step.result

    def blocks(self, job: tuple[Item, Restainer, BlockWork, list[Box]]) -> list[Block]:
        item, restainer, work, boxes = job
        level = _pyramid_base(self._open(item), restainer)
        return [work(level, box) for box in boxes]

    def _write(
        self, item: Item, target: Path, restainer: Restainer, spread: Spread | None = None
    ) -> Iterator[Progress[Damage]]:
        """No ICC profile is kept: it describes the scanner's colours, which are now another's."""
        slide, record = item.open(), RestainRecord(fingerprint(file_of(item.path)))
        if target.suffix.lower() in PICTURE_SUFFIXES:
            level, orientation = _ScannedPart(slide, restainer), exif_orientation(slide.path)
            damage = write_picture(level, target, slide.mpp, self.quality, record, orientation)
            yield Progress("Writing", 1, 1, _with_tissue(damage, slide))
        else:
            steps = write_pyramid(
                _pyramid_base(slide, restainer),
                target,
                slide.mpp,
                quality=self.quality,
                overwrite=True,
                spread=spread,
                record=record,
            )
            for step in steps:
                yield Progress(step.stage, step.done, step.total, _with_tissue(step.result, slide))

    @cached_property
    def _open(self) -> Callable[[Item], Slide]:
        return lru_cache(1)(Item.open)


def _with_tissue(damage: Damage, slide: Slide) -> Damage:
    return damage._replace(tissue_pixels=slide.tissue.pixels) if damage.boxes else damage


class _ScannedPart(Level):
    """Level 0, restained and cut to the bounds, from whose corner QuPath measures outlines."""

    def __init__(self, slide: Slide, restainer: Restainer) -> None:
        self._source, self._restainer = slide.levels[0], restainer
        self._bounds = slide.bounds.overlap(self._source.extent)
        super().__init__(self._bounds.width, self._bounds.height, 1.0)

    def _read_inside(self, box: Box) -> Pixels:
        moved = box._replace(x=box.x + self._bounds.x, y=box.y + self._bounds.y)
        return self._restainer.read(self._source, moved)


def _pyramid_base(slide: Slide, restainer: Restainer) -> Level:
    level, orientation = _ScannedPart(slide, restainer), exif_orientation(slide.path)
    return level if orientation == UPRIGHT else UprightLevel(level, orientation)
