"""What a user can choose about measuring a cohort's shift."""

from pathlib import Path
from typing import Annotated, ClassVar

from pydantic import Field

from stainshift.core.options import Device, Option, Overwrite, Quality, Seed, Trust
from stainshift.data.spec import DataArgument, ReadsData
from stainshift.histaugan.spec import DEFAULT_GAN_NAME, Gan
from stainshift.methods import SHIFT_AUGMENTATIONS
from stainshift.models.spec import ENCODER_OPTION, EncoderLike, ModelLike
from stainshift.parallel.spec import OnCluster
from stainshift.stains.names import NORMALISERS

RESTAININGS = {"none": "Nothing", **NORMALISERS, "histaugan": "HistAuGAN"}


class ShiftSpec(ReadsData, OnCluster):
    """Labs are compared if `augmentations` are given, or else if there is no model or encoder
    and there are enough of them."""

    command: ClassVar = "shift"

    data: DataArgument
    out: Annotated[Path | None, Option("Save as", "An .html file.")]
    model: Annotated[
        ModelLike | None,
        Option(
            "Model",
            "Rank slides by their distance from this model's training data.",
            metavar="MODEL",
        ),
    ] = None
    encoders: Annotated[
        list[EncoderLike],
        Option(
            "Encoders",
            f"Measure how far this encoder separates the labs. {ENCODER_OPTION.help}",
            flag="encoder",
            metavar="ENCODER",
        ),
    ] = Field(default=[])
    methods: Annotated[
        list[str],
        Option(
            "Restain",
            "A restaining method to try before each encoder.",
            flag="method",
            metavar="METHOD",
            choices=RESTAININGS,
        ),
    ] = Field(default=["macenko", "spcn", "reinhard", "histaugan"])
    patches: Annotated[
        int, Option("Patches", "How many patches to compare encoders on.", minimum=40, maximum=5000)
    ] = 1000
    augmentations: Annotated[
        list[str] | None,
        Option(
            "Augment",
            "An augmentation to compare the labs after. "
            f"Default without a model: {', '.join(SHIFT_AUGMENTATIONS)}.",
            flag="augment",
        ),
    ] = None
    gan: Gan = DEFAULT_GAN_NAME
    seed: Seed = 0
    quality: Quality = True
    device: Device = "auto"
    trust: Trust = False
    overwrite: Overwrite = False
