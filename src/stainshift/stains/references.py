"""What a slide can be made to look like: any image, folder, saved profile or model."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from stainshift.cohorts.data import input_paths, load_data
from stainshift.cohorts.items import Item
from stainshift.core.bundled import bundled_classifiers, bundled_profiles
from stainshift.core.catalogue import find_classifier
from stainshift.core.documents import read_document, write_document
from stainshift.core.errors import NoTissueError, SlideError, StainError
from stainshift.core.model_config import ModelConfig
from stainshift.core.model_folders import CONFIG
from stainshift.core.spacing import evenly
from stainshift.core.stain_profile import LabColours, StainProfile, Stains
from stainshift.slides.colours import White
from stainshift.slides.formats import open_slide
from stainshift.slides.pixels import Pixels
from stainshift.slides.slide import Slide
from stainshift.stains.arrays import as_rgb
from stainshift.stains.sample import StainSample
from stainshift.stains.sampling import sample_items, sample_pixels, sample_slide
from stainshift.stains.vectors import unit_rows

if TYPE_CHECKING:
    from shapely import Geometry

MOST_REFERENCES = 20


@dataclass(frozen=True)
class Between:
    """A reference at `position` on the way from `first` (0) to `second` (1)."""

    first: "Reference"
    second: "Reference"
    position: float

    def _mixed(self, first: Any, second: Any) -> Any:
        return (1 - self.position) * np.array(first) + self.position * np.array(second)

    def stains(self, method: str) -> Stains:
        a, b = self.first.stains(method), self.second.stains(method)
        vectors = unit_rows(self._mixed(a.vectors, b.vectors))
        return Stains(vectors=vectors.tolist(), maxima=self._mixed(a.maxima, b.maxima).tolist())

    @property
    def lab(self) -> LabColours:
        a, b = self.first.lab, self.second.lab
        mean, deviation = self._mixed([a.mean, a.deviation], [b.mean, b.deviation]).tolist()
        return LabColours(mean=mean, deviation=deviation)


Reference = StainSample | StainProfile | Between


def as_sample(
    source: Any, white: White | None = None, area: "Geometry | None" = None
) -> StainSample:
    """From a Slide, an array, or the path of an image, a folder or a table."""
    if isinstance(source, StainSample):
        return source
    if isinstance(source, list) and source and isinstance(source[0], Item):
        return sample_items(f"The set of tiles with {source[0].path}", source, white)
    if isinstance(source, str | PathLike):
        items = load_data(source)
        if area is None:
            return sample_items(str(source), items, white)
        source = open_slide(source)
    if isinstance(source, Slide):
        return sample_slide(source, area, white)
    rgb = as_rgb(source)
    return sample_pixels("The image", Pixels(rgb.reshape(-1, max(1, rgb.shape[-2]), 3)), white)


def as_reference(reference: Any, white: White | None = None) -> Reference:
    """Also from a saved or bundled profile, or from a model, for its training data's profile."""
    if isinstance(reference, StainProfile | Between):
        return reference
    if config := _model_config(reference):
        return model_profile(config, getattr(reference, "name", reference))
    if isinstance(reference, str | PathLike):
        path = Path(reference)
        if (
            not path.exists()
            and not (path := bundled_profiles().get(str(reference), path)).exists()
        ):
            names = ", ".join([*bundled_profiles(), *bundled_classifiers()])
            raise StainError(
                f"The reference '{reference}' is not a file, a folder or one of: {names}."
            )
        if path.suffix.lower() == ".json":
            return read_document(path, StainProfile, StainError)
    return as_sample(reference, white)


def reference_paths(reference: Any) -> list[Path]:
    """The files that a reference is read from, which no result may replace."""
    if not isinstance(reference, str | PathLike) or not Path(reference).exists():
        return []
    is_data = Path(reference).suffix.lower() != ".json" and not _model_config(reference)
    return input_paths(reference, load_data(reference) if is_data else [])


def model_profile(config: ModelConfig, name: object) -> StainProfile:
    if config.context.stain_profile is None:
        raise StainError(
            f"The model {name} does not record the stain of its training data. Choose another "
            "reference, or add the record with `stainshift context`."
        )
    return config.context.stain_profile


def source_references(reference: Any) -> list[StainProfile]:
    """One profile for each slide of a folder or table, or of a model's training data."""
    if config := _model_config(reference):
        model_profile(config, getattr(reference, "name", reference))
        return config.context.stain_references
    is_data = isinstance(reference, str | PathLike) and Path(reference).exists()
    if is_data and Path(reference).suffix.lower() != ".json":
        return profiles_by_slide(load_data(reference))
    return [stain_profile(reference)]


def profiles_by_slide(items: Sequence[Item]) -> list[StainProfile]:
    """Tiles that name no slide or patient each stand alone. Those that fail to fit are left out."""
    groups = defaultdict(list)
    for item in items:
        groups[item.origin or item.path].append(item)
    profiles = []
    for name in evenly(list(groups), MOST_REFERENCES):
        try:
            profiles.append(sample_items(str(name), groups[name]).profile())
        except (NoTissueError, SlideError, StainError):
            continue
    return profiles


def stain_profile(source: Any, area: "Geometry | None" = None) -> StainProfile:
    """Fit every method once. The result can be saved, and is the quickest kind of reference."""
    found = as_reference(source) if area is None else as_sample(source, area=area)
    return StainProfile(macenko=found.stains("macenko"), spcn=found.stains("spcn"), lab=found.lab)


def save_profile(profile: StainProfile, path: str | PathLike[str], overwrite: bool = False) -> None:
    if Path(path).suffix.lower() != ".json":
        raise StainError(f"{path}: a stain profile's name must end in .json.")
    write_document(Path(path), profile, overwrite)


def _model_config(reference: Any) -> ModelConfig | None:
    if isinstance(config := getattr(reference, "config", None), ModelConfig):
        return config
    if not isinstance(reference, str | PathLike):
        return None
    is_bundled = reference in bundled_classifiers() and not Path(reference).exists()
    return (
        find_classifier(reference)[1] if is_bundled or Path(reference, CONFIG).is_file() else None
    )
