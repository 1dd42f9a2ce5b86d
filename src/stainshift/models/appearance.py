"""What a model's training data looks like, in a few numbers that name no slide."""

from typing import Annotated

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PositiveFloat,
    SerializerFunctionWrapHandler,
    model_serializer,
)


class _Numbers(BaseModel):
    model_config = ConfigDict(
        frozen=True, allow_inf_nan=False, ser_json_bytes="base64", val_json_bytes="base64"
    )


class FeatureClusters(_Numbers):
    """Of version 1. `rows` is float16: the mean feature, then the centres of clusters. `usual` and
    `unusual` are the median and 95th percentile of a training patch's cosine distance from its
    nearest."""

    width: int = Field(ge=1)
    rows: bytes
    usual: float
    unusual: float


class FeatureSubspace(_Numbers):
    """Of features scaled to length 1. `basis` is float16: their mean, then their principal
    components. `centres` is float16 too: clusters, in those components. `usual` is each cluster's
    log distance from the subspace, and `spread` the excess over it that counts as 1."""

    width: int = Field(ge=1)
    basis: bytes
    centres: bytes
    usual: Annotated[tuple[float, ...], Field(min_length=1, max_length=100)]
    spread: PositiveFloat


class Tolerance(_Numbers):
    """How many of the conventional units of each change the model bears."""

    stain: PositiveFloat = 1
    blur: PositiveFloat = 1


class Appearance(_Numbers):
    """The tissue's mean CIELAB colour and its sharpness, for each of a few slides."""

    colours: Annotated[list[tuple[float, float, float]], Field(min_length=1, max_length=100)]
    sharpness: Annotated[list[float], Field(max_length=100)]
    mpp: PositiveFloat | None
    features: FeatureSubspace | FeatureClusters | None = None
    tolerance: Tolerance | None = None

    @model_serializer(mode="wrap")
    def _as_it_was_read(self, serialise: SerializerFunctionWrapHandler) -> dict[str, object]:
        """Receipts hold a digest of the config, which a new field must not change."""
        fields = serialise(self)
        return {name: fields[name] for name in fields if name != "tolerance" or self.tolerance}
