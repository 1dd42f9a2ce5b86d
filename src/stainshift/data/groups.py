"""Which images share one stain fit."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from stainshift.core.errors import require_choice
from stainshift.data.headers import read_header
from stainshift.data.items import Item

GROUPINGS = ("slide", "folder", "image")


def fitted_together(items: Sequence[Item], per: str = "slide") -> list[list[Item]]:
    """Tiles that name no slide are taken as one slide, whatever their sub-folder: those are often
    classes, and a fit per class would put the label in the colour. A broken file stands alone."""
    require_choice("grouping", per, GROUPINGS)
    if len(items) == 1:
        return [list(items)]
    groups = defaultdict(list)
    for item in items:
        groups[_key(item, per)].append(item)
    return list(groups.values())


def _key(item: Item, per: str) -> Hashable:
    is_grouped = item.slide or per == "folder"
    if per == "image" or not (read_header(item.path) if is_grouped else item.is_tile()):
        return item.path
    return item.path.parent if per == "folder" else item.origin or item.site
