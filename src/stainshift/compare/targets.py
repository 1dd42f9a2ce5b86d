"""The one look that every pane of a comparison aims at, and the pane that shows it."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from stainshift.core.bundled import bundled_profiles
from stainshift.data.loading import load_data
from stainshift.histaugan.styles import Domain
from stainshift.models.references import ReferenceLike, as_reference
from stainshift.slides.geometry import Box
from stainshift.slides.levels import Level
from stainshift.slides.pixels import RGB, Pixels
from stainshift.slides.pyramid import best_level
from stainshift.slides.resampling import ResampledLevel, array_slide
from stainshift.slides.slide import Slide
from stainshift.stains.arrays import as_rgb
from stainshift.stains.references import Reference
from stainshift.stains.restainer import Restainer
from stainshift.stains.sample import StainSample
from stainshift.stains.sampling import sample_slide

if TYPE_CHECKING:
    from shapely import Geometry

Point = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Target:
    """It has a `reference`, a HistAuGAN `domain`, or both; a comparison derives one from the other.
    `picture` shows it, best at `centre`."""

    name: str
    reference: Reference | None = None
    domain: Domain | None = None
    picture: Slide | None = None
    centre: Point = (0, 0)

    @property
    def short_name(self) -> str:
        """For a pane's caption, which a slide's whole name would overflow."""
        return self.name if len(self.name) <= 17 else f"{self.name[:8]}…{self.name[-8:]}"

    @classmethod
    def of(cls, source: ReferenceLike, area: "Geometry | None" = None) -> "Target":
        """`area` is a part of `source`, which is then a slide."""
        if isinstance(source, Slide) and area is not None:
            centre = area.representative_point().coords[0]
            return cls(f"part of {source.name}", sample_slide(source, area), None, source, centre)
        reference, picture = as_reference(source), None
        name = str(getattr(source, "name", "the reference"))
        if isinstance(source, str | PathLike):
            name = Path(source).stem if Path(source).is_file() else Path(source).name
            if isinstance(reference, StainSample):
                items = load_data(source)
                picture = items[len(items) // 2].open()
            elif source in bundled_profiles():
                return cls(name, reference, domain=name)
        elif isinstance(source, Slide):
            picture = source
        elif isinstance(source, np.ndarray) and source.ndim == 3:
            picture = array_slide(as_rgb(source), None)
        return cls(name, reference, None, picture, tissue_centre(picture) if picture else (0, 0))


def tissue_centre(slide: Slide) -> Point:
    """The level-0 x and y that lie deepest inside the tissue."""
    depth = ndimage.distance_transform_cdt(np.pad(slide.tissue.mask, 1))[1:-1, 1:-1]
    row, column = np.unravel_index(depth.argmax(), depth.shape)
    step = slide.tissue.downsample
    return (int(column) + 0.5) * step, (int(row) + 0.5) * step


@dataclass(frozen=True)
class ReferenceView(Restainer):
    """A target's own pixels in place of the slide's. Its pixel (x, y) lies on the slide's
    `origin + scale * (x, y)`."""

    picture: Slide
    scale: float
    origin: Point
    remark: str

    @classmethod
    def of(cls, target: Target, mpp: float | None, view: Box) -> "ReferenceView":
        """With its tissue in `view`, at the slide's magnification unless it would be a speck."""
        picture = target.picture
        assert picture
        size, field = np.array([picture.width, picture.height]), np.array([view.width, view.height])
        scale, remark = 1.0, "magnification unknown"
        if picture.mpp and mpp:
            scale, remark = picture.mpp / mpp, "at the same magnification"
        if (fitting := (field / size).min()) > 3 * scale:
            scale, remark = fitting, "enlarged"
        half = np.minimum(field / scale, size) / 2
        x, y = field / 2 + (view.x, view.y) - scale * np.clip(target.centre, half, size - half)
        return cls(picture, float(scale), (float(x), float(y)), remark)

    def __call__(self, rgb: ArrayLike) -> RGB:
        raise TypeError("A reference's pixels depend on the place, not on the slide's colours.")

    def read(self, level: Level, box: Box) -> Pixels:
        shrink = level.downsample / self.scale
        size = (max(1, round(side / shrink)) for side in (self.picture.width, self.picture.height))
        x, y = (round(at / level.downsample) for at in self.origin)
        source = ResampledLevel(best_level(self.picture.pyramid, shrink), *size)
        return Pixels(source.read(Box(box.x - x, box.y - y, box.width, box.height)).rgb)
