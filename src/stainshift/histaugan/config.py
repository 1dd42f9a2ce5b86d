"""A HistAuGAN's `config.json`."""

from os import PathLike
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, model_validator

from stainshift.core.bundled import bundled_gans
from stainshift.core.documents import Version
from stainshift.models.catalogue import find_model
from stainshift.models.folders import ModelFiles

ATTRIBUTES = 8
MAX_DOMAINS = 64


class TissueColour(NamedTuple):
    """The mean of tissue in CIELAB, and the deviation of its lightness."""

    lightness: Annotated[float, Field(ge=0, le=100)]
    a: Annotated[float, Field(ge=-128, le=128)]
    b: Annotated[float, Field(ge=-128, le=128)]
    contrast: Annotated[float, Field(ge=0, le=50)]


class GanConfig(BaseModel):
    """`attribute_mean`, `attribute_deviation` and `tissue_colours` have a row for each domain.
    Without the last, as in 0.1.0 and in the `paper` preset, results are the generator's own."""

    model_config = ConfigDict(allow_inf_nan=False)

    format: Literal["histaugan"]
    version: Version = 1
    preset: Literal["fast", "paper"]
    width: int = Field(ge=4, le=128)
    domains: list[str] = Field(min_length=2, max_length=MAX_DOMAINS)
    mpp: PositiveFloat | None = None
    attribute_mean: list[list[float]]
    attribute_deviation: list[list[PositiveFloat]]
    tissue_colours: list[TissueColour] | None = None
    training: dict[str, Any] = {}  # free-form JSON, for the model card

    @classmethod
    def unmeasured(cls, domains: list[str], **fields: object) -> Self:
        """With the attributes of every domain standard normal, as the paper draws them."""
        zeros, ones = ([[value] * ATTRIBUTES] * len(domains) for value in (0.0, 1.0))
        spread = {"attribute_mean": zeros, "attribute_deviation": ones}
        return cls.model_validate({"format": "histaugan", "domains": domains, **spread, **fields})

    @property
    def usual_pair(self) -> tuple[str, str]:
        """The first and the third domain, between which the paper interpolates."""
        return self.domains[0], self.domains[:3][-1]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(set(self.domains)) != len(self.domains):
            raise ValueError("domains must have different names")
        for table in (self.attribute_mean, self.attribute_deviation):
            if [len(row) for row in table] != [ATTRIBUTES] * len(self.domains):
                raise ValueError(f"attribute tables need {ATTRIBUTES} values for each domain")
        if self.tissue_colours is not None and len(self.tissue_colours) != len(self.domains):
            raise ValueError("tissue_colours needs a row for each domain")
        return self


def find_gan(model: str | PathLike[str]) -> tuple[ModelFiles, GanConfig]:
    return find_model(model, GanConfig, bundled_gans())
