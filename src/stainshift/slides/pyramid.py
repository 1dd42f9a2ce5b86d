"""Completing a slide's pyramid, so that every zoom has a level near it."""

from collections.abc import Sequence
from typing import TypeVar

from stainshift.slides.levels import KEPT_SIDE, KeptLevel, Level, ReducedLevel

OVERVIEW_SIDE = 1024
_LARGEST_STEP = 4.5
# Scanners round level sizes, which turns a downsample of 4 into 4.0001.
_DOWNSAMPLE_SLACK = 1.01

L = TypeVar("L", bound=Level)


def best_level(levels: Sequence[L], downsample: float) -> L:
    """The coarsest level that still has the detail asked for."""
    fine_enough = [level for level in levels if level.downsample <= downsample * _DOWNSAMPLE_SLACK]
    return fine_enough[-1] if fine_enough else levels[0]


def complete_pyramid(stored: Sequence[Level]) -> list[Level]:
    """The stored levels, with computed ones in wide gaps and above a large coarsest level."""
    pyramid: list[Level] = []
    for index, base in enumerate(stored):
        pyramid.append(base)
        while _needs_coarser(pyramid[-1], stored[index + 1 :]):
            level: Level = ReducedLevel(base, round(2 * pyramid[-1].downsample / base.downsample))
            if max(level.width, level.height) <= KEPT_SIDE:
                level = base = KeptLevel(level)
            pyramid.append(level)
    return pyramid


def computed_like(stored: Sequence[Level]) -> list[Level]:
    """The first level, and computed ones in place of the others."""
    levels = [stored[0]]
    for each in stored[1:]:
        level = ReducedLevel(levels[-1], max(2, round(each.downsample / levels[-1].downsample)))
        levels.append(KeptLevel(level) if max(level.width, level.height) <= KEPT_SIDE else level)
    return levels


def _needs_coarser(level: Level, coarser: Sequence[Level]) -> bool:
    if coarser:
        return coarser[0].downsample > _LARGEST_STEP * level.downsample
    return max(level.width, level.height) > OVERVIEW_SIDE


def level_near(pyramid: Sequence[Level], downsample: float) -> Level:
    """A level within a factor of 1.5 of `downsample`, from the cheapest source."""
    level = best_level(pyramid, downsample * 1.4)
    factor = round(downsample / level.downsample)
    return ReducedLevel(level, factor) if factor > 1 else level
