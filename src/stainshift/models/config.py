"""A classifier's `config.json`: WSInfer's fields, and our context under `stainshift`."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, field_validator, model_validator

from stainshift.core.documents import up_to_version
from stainshift.data.label_rules import LabelRules
from stainshift.data.labelled import LabelledPatches
from stainshift.models.appearance import Appearance
from stainshift.models.class_moments import ClassMoments
from stainshift.stains.profile import StainProfile

MAX_PATCH_SIDE = 8192

Side = Annotated[int, Field(ge=1, le=MAX_PATCH_SIDE)]


class _ResizeArguments(BaseModel, extra="forbid"):
    """WSInfer hands these to torchvision. 2 is Pillow's number for bilinear."""

    size: Side | tuple[Side] | tuple[Side, Side]
    interpolation: Literal[2, "bilinear"] = Field(2, exclude=True)
    antialias: Literal[True] = Field(True, exclude=True)
    max_size: None = Field(None, exclude=True)


class Resize(BaseModel):
    name: Literal["Resize"] = "Resize"
    arguments: _ResizeArguments


class ToTensor(BaseModel):
    name: Literal["ToTensor"] = "ToTensor"


class _NormalizeArguments(BaseModel, extra="forbid", allow_inf_nan=False):
    mean: tuple[float, float, float]
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat]
    inplace: bool = Field(False, exclude=True)

    @field_validator("mean", "std", mode="before")
    @classmethod
    def _for_each_colour(cls, given: object) -> tuple[object, ...]:
        """torchvision applies a single value to all three."""
        values = tuple(given) if isinstance(given, list | tuple) else (given,)
        return values * 3 if len(values) == 1 else values


class Normalize(BaseModel):
    name: Literal["Normalize"] = "Normalize"
    arguments: _NormalizeArguments


class Ensemble(BaseModel):
    """The model sees each patch normalised to every reference, and its logits are averaged."""

    method: Literal["macenko", "spcn"]
    references: list[StainProfile] = Field(min_length=1, max_length=100)


class EncoderReference(BaseModel):
    """The frozen encoder that a head was fitted on. `source` loads it, if the model lacks it."""

    name: str
    sha256: str
    source: str | None = None
    has_attention: bool = False  # which pools the patches into a call for the slide


class ModelContext(BaseModel):
    """What StainShift knows about a model beyond WSInfer's format."""

    version: Annotated[int, up_to_version(2)] = 2
    tissue: str | None = None
    label_level: Literal["patch", "slide"] = "patch"
    stain_profile: StainProfile | None = None
    stain_references: list[StainProfile] = []
    appearance: Appearance | None = None
    class_moments: ClassMoments | None = None
    labels: LabelRules = LabelRules()
    labelled: LabelledPatches = LabelledPatches()
    training_images: list[str] = []  # fingerprints of the files, or of a sample of very many
    ensemble: Ensemble | None = None
    encoder: EncoderReference | None = None
    # Records for people to read, whose fields depend on the method and the release.
    adaptation: dict[str, Any] = {}
    training: dict[str, Any] = {}


_FIELDS_OF_VERSION_1 = {
    "version", "tissue", "label_level", "stain_profile", "stain_references", "appearance",
    "labels", "ensemble", "adaptation", "training",
}  # fmt: skip


class ModelConfig(BaseModel):
    model_config = ConfigDict(extra="allow", allow_inf_nan=False)

    spec_version: Literal["1.0"] = "1.0"
    architecture: str
    num_classes: int = Field(ge=1, le=1000)
    class_names: list[str]
    patch_size_pixels: Side
    spacing_um_px: PositiveFloat
    transform: list[Annotated[Resize | ToTensor | Normalize, Field(discriminator="name")]]
    stainshift: ModelContext | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not len(set(self.class_names)) == len(self.class_names) == self.num_classes:
            raise ValueError(f"class_names must hold {self.num_classes} different names")
        steps = [step.name for step in self.transform]
        if len(set(steps)) != len(steps):
            raise ValueError("transform holds a step twice")
        return self

    @property
    def context(self) -> ModelContext:
        return self.stainshift or ModelContext()

    def as_digested(self) -> dict[str, Any]:
        """For a receipt. A later field, if unused, leaves an older model's digest as it was."""
        unused = {
            name
            for name, field in ModelContext.model_fields.items()
            if name not in _FIELDS_OF_VERSION_1 and getattr(self.context, name) == field.default
        }
        return self.model_dump(mode="json", exclude={"stainshift": unused})

    @property
    def input_size(self) -> tuple[int, int]:
        """Height and width of what the network is given."""
        for step in self.transform:
            if isinstance(step, Resize):
                size = step.arguments.size
                return (size, size) if isinstance(size, int) else (size[0], size[-1])
        return self.patch_size_pixels, self.patch_size_pixels

    @property
    def mean_and_std(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        for step in self.transform:
            if isinstance(step, Normalize):
                return step.arguments.mean, step.arguments.std
        return (0.0, 0.0, 0.0), (1.0, 1.0, 1.0)

    @property
    def notice(self) -> str:
        """What a user must know before believing the model."""
        tissue = self.context.tissue
        return (f"For {tissue} tissue only. " if tissue else "") + (
            "For research only, not for diagnosis."
        )
