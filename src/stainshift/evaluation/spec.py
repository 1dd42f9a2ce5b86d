"""What a user can choose about scoring a model."""

from pathlib import Path
from typing import Annotated, ClassVar

from stainshift.core.options import Device, Option, Overwrite, Quality, Trust
from stainshift.data.spec import DataArgument, ReadsData, ReadsLabels
from stainshift.models.spec import ModelArgument, ModelLike


class EvaluateSpec(ReadsLabels, ReadsData):
    """Without label rules, the model's own apply."""

    command: ClassVar = "evaluate"

    model: ModelArgument
    data: DataArgument
    against: Annotated[
        ModelLike | None,
        Option("Against", "Compare with this model on the same patches.", metavar="MODEL"),
    ] = None
    out: Annotated[Path | None, Option("Save as", "An .html report; JSON goes beside it.")] = None
    device: Device = "auto"
    quality: Quality = True
    trust: Trust = False
    overwrite: Overwrite = False
