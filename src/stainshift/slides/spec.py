"""The options that narrow work to a part of each slide."""

from shapely import Geometry

from stainshift.core.options import Region
from stainshift.core.spec import Spec
from stainshift.slides.geometry import Box


class InArea(Spec):
    """Both are in level-0 pixels."""

    region: Region = None
    area: Geometry | None = None

    @property
    def chosen_area(self) -> Geometry | None:
        return Box(*self.region).polygon() if self.region else self.area
