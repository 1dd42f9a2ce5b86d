"""What a slide can be made to look like: any image, folder, saved profile or model."""

from collections import defaultdict
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, cast

from stainshift.core.bundled import bundled_classifiers, bundled_profiles
from stainshift.core.documents import read_document, write_document
from stainshift.core.errors import NoTissueError, SlideError, StainError
from stainshift.core.spacing import evenly
from stainshift.data.items import Item
from stainshift.data.loading import input_paths, load_data
from stainshift.models.catalogue import find_classifier
from stainshift.models.config import ModelConfig
from stainshift.models.folders import CONFIG
from stainshift.slides.colours import White
from stainshift.stains.profile import StainProfile
from stainshift.stains.references import Between, Reference, StainSource, as_sample
from stainshift.stains.sampling import sample_items

if TYPE_CHECKING:
    from shapely import Geometry

MAX_REFERENCES = 20


class Model(Protocol):
    @property
    def config(self) -> ModelConfig: ...


ReferenceLike = StainSource | Reference | Model


def as_reference(reference: ReferenceLike, white: White | None = None) -> Reference:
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
    return as_sample(cast(StainSource, reference), white)


def reference_paths(reference: object) -> list[Path]:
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


def source_references(reference: ReferenceLike) -> list[StainProfile]:
    """One profile for each slide of a folder or table, or of a model's training data."""
    if config := _model_config(reference):
        model_profile(config, getattr(reference, "name", reference))
        return config.context.stain_references
    path = Path(reference) if isinstance(reference, str | PathLike) else None
    if path and path.exists() and path.suffix.lower() != ".json":
        return profiles_by_slide(load_data(path))
    return [stain_profile(reference)]


def profiles_by_slide(items: Sequence[Item]) -> list[StainProfile]:
    """Tiles that name no slide or patient each stand alone. Those that fail to fit are left out."""
    groups = defaultdict(list)
    for item in items:
        groups[item.origin or item.path].append(item)
    profiles = []
    for name in evenly(list(groups), MAX_REFERENCES):
        try:
            profiles.append(sample_items(str(name), groups[name]).profile())
        except (NoTissueError, SlideError, StainError):
            continue
    return profiles


def stain_profile(source: ReferenceLike, area: "Geometry | None" = None) -> StainProfile:
    """Measure a stain for every method. The result can be saved, and used as a reference."""
    found = (
        as_reference(source) if area is None else as_sample(cast(StainSource, source), area=area)
    )
    stains = {method: found.stains(method) for method in ("macenko", "spcn")}
    return StainProfile.model_validate(stains | {"lab": found.lab, "tones": found.tones})


def save_profile(profile: StainProfile, path: str | PathLike[str], overwrite: bool = False) -> None:
    """Write a stain profile as JSON."""
    if Path(path).suffix.lower() != ".json":
        raise StainError(f"{path}: a stain profile's name must end in .json.")
    write_document(Path(path), profile, overwrite)


def _model_config(reference: object) -> ModelConfig | None:
    if isinstance(config := getattr(reference, "config", None), ModelConfig):
        return config
    if not isinstance(reference, str | PathLike):
        return None
    is_bundled = reference in bundled_classifiers() and not Path(reference).exists()
    return (
        find_classifier(reference)[1] if is_bundled or Path(reference, CONFIG).is_file() else None
    )
