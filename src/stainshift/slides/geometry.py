"""Rectangles of whole pixels."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from shapely import Geometry


class Box(NamedTuple):
    x: int
    y: int
    width: int
    height: int

    @property
    def right(self) -> int:
        return self.x + self.width

    @property
    def bottom(self) -> int:
        return self.y + self.height

    @property
    def is_empty(self) -> bool:
        return self.width <= 0 or self.height <= 0

    def overlap(self, other: "Box") -> "Box":
        x, y = max(self.x, other.x), max(self.y, other.y)
        right, bottom = min(self.right, other.right), min(self.bottom, other.bottom)
        return Box(x, y, max(0, right - x), max(0, bottom - y))

    def grown(self, margin: int) -> "Box":
        return Box(
            self.x - margin, self.y - margin, self.width + 2 * margin, self.height + 2 * margin
        )

    def scaled(self, factor: float) -> "Box":
        x, y = round(self.x * factor), round(self.y * factor)
        return Box(x, y, round(self.right * factor) - x, round(self.bottom * factor) - y)

    def polygon(self) -> "Geometry":
        import shapely

        return shapely.box(self.x, self.y, self.right, self.bottom)

    def within(self, outer: "Box") -> tuple[slice, slice]:
        """The rows and columns that this box takes in an array that covers `outer`."""
        top, left = self.y - outer.y, self.x - outer.x
        return slice(top, top + self.height), slice(left, left + self.width)

    def split(self, width: int, height: int) -> Iterator["Box"]:
        """The parts of this box, row by row, on a grid that starts at (0, 0)."""
        if self.is_empty:
            return
        for y in range(self.y // height * height, self.bottom, height):
            for x in range(self.x // width * width, self.right, width):
                yield self.overlap(Box(x, y, width, height))
