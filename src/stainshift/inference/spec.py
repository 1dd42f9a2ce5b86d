"""What a user can choose about how a slide's patches are encoded."""

from pathlib import Path
from typing import Annotated, ClassVar

from pydantic import Field, InstanceOf

from stainshift.core.bundled import DEFAULT_ENCODER
from stainshift.core.options import (
    Device,
    EncoderName,
    Mpp,
    Option,
    Overwrite,
    Quality,
    Seed,
    Trust,
    titled,
)
from stainshift.core.spec import Spec
from stainshift.data.spec import DataLike, ReadsData
from stainshift.models.normalisation import Normalisation, Normalise
from stainshift.models.spec import ENCODER_OPTION, EncoderLike
from stainshift.slides.slide import Slide
from stainshift.stains.names import NORMALISERS
from stainshift.stains.restainer import Restainer


class EncodingSpec(Spec):
    """In Python, `normalise` may be a `Normalisation` or a restainer fitted to the slide."""

    command: ClassVar = "features"

    stride: Annotated[float, Option("Stride", "Step between patches, as a share of a patch.")] = 1.0
    normalise: Annotated[
        str | InstanceOf[Normalisation] | Restainer | None,
        Option(
            "Normalise",
            "Restain each slide first.",
            metavar="METHOD",
            unset="No",
            choices=NORMALISERS,
        ),
    ] = None
    reference: Annotated[
        list[str | Path],
        Option(
            "Reference",
            "The stain to aim for. With a model, the default is its own.",
            metavar="REF",
        ),
    ] = Field(default=[])
    ensemble: Annotated[
        int | None,
        Option("Ensemble size", "Average over N slides drawn from the reference.", metavar="N"),
    ] = None
    seed: Seed = 0
    precision: Annotated[
        str,
        Option(
            "Precision",
            "The precision that the network computes in.",
            choices=titled("auto", "float32", "bfloat16", "float16"),
        ),
    ] = "auto"
    device: Device = "auto"
    trust: Trust = False
    mpp: Mpp = None
    quality: Quality = True

    @property
    def normalisation(self) -> Normalise:
        if isinstance(self.normalise, str | None) and (self.reference or self.ensemble is not None):
            method = self.normalise or "macenko"
            return Normalisation(method, self.reference, self.ensemble, self.seed)
        return self.normalise


class FeatureSpec(EncodingSpec):
    """Of one slide's features."""

    patch_size: Annotated[
        int | None,
        Option(
            "Patch size",
            "Side of a patch, in pixels at the encoder's scale. Default: the encoder's own.",
            minimum=16,
            maximum=8192,
        ),
    ] = None


class SimilarSpec(FeatureSpec, ReadsData):
    command: ClassVar = "similar"

    slide: Annotated[
        Path | InstanceOf[Slide], Option("Slide", "A slide.", is_argument=True, metavar="SLIDE")
    ]
    at: Annotated[
        tuple[float, float], Option("At", "A point in the patch, in level-0 pixels.", metavar="X Y")
    ]
    encoder: Annotated[EncoderLike, ENCODER_OPTION] = EncoderName(DEFAULT_ENCODER)
    among: Annotated[
        DataLike | None,
        Option("Among", "Also search these slides, if their features are stored.", metavar="DATA"),
    ] = None
    count: Annotated[int, Option("Count", "How many patches to find.", minimum=1, maximum=200)] = 11
    out: Annotated[Path | None, Option("Save as", "A figure of the patches, such as a PNG.")] = None
    overwrite: Overwrite = False
