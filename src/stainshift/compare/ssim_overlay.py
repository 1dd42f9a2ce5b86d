"""Where in the current view a pane's structure differs from the original's."""

from collections.abc import Iterator, Mapping

import numpy as np
from PIL import Image

from stainshift.core.progress import Progress
from stainshift.evaluation.ssim import MIN_SIDE, local_similarity
from stainshift.heatmaps.overlays import Overlay
from stainshift.slides.geometry import Box
from stainshift.slides.grid import PatchGrid
from stainshift.slides.pyramid import level_near
from stainshift.slides.slide import Slide
from stainshift.stains.restainer import Restainer

MIN_CHANGE = 0.1
_MEASURED_SIDE, _CELL_PIXELS, _MAX_CELLS_ACROSS = 768, 8, 2048
_COLOURS = ["#b6ff00", "#00c853", "#004d1f"]  # which no stain has


def iter_structure_changes(
    slide: Slide, restainers: Mapping[str, Restainer], view: Box
) -> Iterator[Progress[dict[str, Overlay]]]:
    """1 − SSIM in small squares, at about the resolution of the view. Slight change is clear."""
    level = level_near(slide.pyramid, max(view.width, view.height) / _MEASURED_SIDE)
    longest, shortest = max(slide.width, slide.height), min(slide.width, slide.height)
    cell = min(shortest, round(max(_CELL_PIXELS * level.downsample, longest / _MAX_CELLS_ACROSS)))
    grid = PatchGrid(slide.width, slide.height, slide.mpp or 1.0, cell, cell)
    whole = Box(0, 0, *grid.shape[::-1])
    cells = view.scaled(1 / cell).grown(1).overlap(whole)
    part = cells.scaled(cell / level.downsample).overlap(level.extent)
    overlays: dict[str, Overlay] = {}
    yield Progress("Comparing structure", 0, len(restainers), {})
    if min(part.width, part.height) < MIN_SIDE:
        return
    original = level.read(part).rgb
    for pane, restainer in restainers.items():
        change = Image.fromarray(1 - local_similarity(original, restainer.read(level, part).rgb))
        means = np.asarray(change.resize((cells.width, cells.height), Image.Resampling.BOX))
        values = np.full(grid.shape, np.nan, np.float32)
        values[cells.within(whole)] = np.where(means < MIN_CHANGE, np.nan, means.clip(0, 1))
        overlays[pane] = Overlay(
            grid, values, _COLOURS, "Change of structure", threshold=MIN_CHANGE, is_outlined=False
        )
        yield Progress("Comparing structure", len(overlays), len(restainers), dict(overlays))
