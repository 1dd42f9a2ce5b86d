"""Unlabelled tissue patches from tiles or slides, grouped by the lab that they come from."""

from collections import defaultdict
from collections.abc import Sequence

from stainshift.core.errors import DataError
from stainshift.data.items import Item
from stainshift.data.sampling import usable_patches
from stainshift.slides.patches import PatchShape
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


def tissue_patches(
    slide: Slide, side: int, mpp: float | None, limit: int, seed: int = 0, quality: bool = True
) -> RGB:
    """Up to `limit` of them, (N, side, side, 3). With no `mpp`, or none in the slide, they are cut
    at the slide's own scale. A smaller image gives none."""
    scale = (mpp or slide.mpp) if slide.mpp else None
    shape = PatchShape(side * (scale or 1.0), side, (side, side))
    return usable_patches(slide, shape, quality).sample(limit, seed).read(shape).usable
