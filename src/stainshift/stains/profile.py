"""A lab's colours in a few numbers. It holds no pixels, so it can go where slides may not."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, SerializerFunctionWrapHandler, model_serializer

from stainshift.core.documents import Version

Share = Annotated[float, Field(ge=0, le=1.001)]
Amount = Annotated[float, Field(gt=0, le=100)]
Coordinate = Annotated[float, Field(ge=-200, le=200)]
Tone = tuple[Amount, Amount, Amount]
# The mean optical density of the tissue's pale, middle and dark pixels.
Tones = tuple[Tone, Tone, Tone]


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Stains(_Frozen):
    """Unit optical densities of haematoxylin and eosin, and the 99th percentile of each amount."""

    vectors: tuple[tuple[Share, Share, Share], tuple[Share, Share, Share]]
    maxima: tuple[Amount, Amount]


class LabColours(_Frozen):
    """Of the tissue, in CIELAB, after its glass has been made white."""

    mean: tuple[Coordinate, Coordinate, Coordinate]
    deviation: tuple[Amount, Amount, Amount]


class StainProfile(_Frozen):
    format: Literal["stain-profile"] = "stain-profile"
    version: Version = 1
    credit: str | None = None
    macenko: Stains
    spcn: Stains
    lab: LabColours
    tones: Tones | None = None

    @model_serializer(mode="wrap")
    def _as_stored(self, serialise: SerializerFunctionWrapHandler) -> dict[str, object]:
        """A model of 0.1.0 keeps its digest, by which its results are recognised."""
        return {k: v for k, v in serialise(self).items() if k != "tones" or self.tones}

    def stains(self, method: str) -> Stains:
        """staintools' estimators need pixels, so they are given our estimate of the same thing."""
        return self.macenko if method.endswith("macenko") else self.spcn
