"""Unlabelled tissue patches from tiles or slides, grouped by the lab that they come from."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from stainshift.core.errors import DataError
from stainshift.data.items import Item
from stainshift.slides.grid import PatchGrid
from stainshift.slides.patches import read_patch
from stainshift.slides.pixels import RGB
from stainshift.slides.slide import Slide


def by_domain(items: Sequence[Item]) -> dict[str, list[Item]]:
    """A table's `site`, or a folder's sub-folders."""
    domains = defaultdict(list)
    for item in items:
        if not (name := item.site or item.folder):
            raise DataError(
                f"{item.path} belongs to no lab. Put each lab's images in a sub-folder of its own, "
                "or fill in the table's 'site' column."
            )
        domains[name].append(item)
    return dict(sorted(domains.items()))


def tissue_patches(slide: Slide, side: int, mpp: float | None, most: int, seed: int = 0) -> RGB:
    """Up to `most` patches that do not overlap, (N, side, side, 3). With no `mpp`, or none in the
    slide, they are cut at the slide's own scale. A smaller image gives none."""
    pixels = round(side * mpp / slide.mpp) if mpp and slide.mpp else side
    patches = []
    if 0 < pixels <= min(slide.width, slide.height):
        grid = PatchGrid(slide.width, slide.height, slide.mpp or 1.0, pixels, pixels)
        cells = np.random.default_rng(abs(seed)).permutation(grid.tissue_cells(slide.tissue))[:most]
        patches = [read_patch(slide, grid.box(*cell), side, (side, side)) for cell in cells]
    whole = [patch for patch in patches if patch is not None]
    return np.array(whole, np.uint8).reshape(-1, side, side, 3)
