"""What a model's training data looks like, in a few numbers that name no slide."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat


class _Numbers(BaseModel):
    model_config = ConfigDict(
        frozen=True, allow_inf_nan=False, ser_json_bytes="base64", val_json_bytes="base64"
    )


class FeatureClusters(_Numbers):
    """`rows` is float16: the mean feature, then the centres of clusters. `usual` and `unusual` are
    the median and 95th percentile of a training patch's cosine distance from its nearest."""

    width: int = Field(ge=1)
    rows: bytes
    usual: float
    unusual: float


class Appearance(_Numbers):
    """The tissue's mean CIELAB colour and its sharpness, for each of a few slides."""

    colours: Annotated[list[tuple[float, float, float]], Field(min_length=1, max_length=100)]
    sharpness: Annotated[list[float], Field(max_length=100)]
    mpp: PositiveFloat | None
    features: FeatureClusters | None = None
