"""What a user can choose about scoring a slide, alone or in a cohort."""

from pathlib import Path
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, InstanceOf
from shapely import Geometry

from stainshift.core.options import Device, Mpp, Option, Quality, Seed, Trust, titled
from stainshift.models.normalisation import Normalisation, Normalise
from stainshift.slides.spec import InArea
from stainshift.stains.names import NORMALISERS
from stainshift.stains.restainer import Restainer


class ScanSpec(InArea):
    """In Python, `normalise` may be a `Normalisation` or a restainer fitted to the slide, and
    `mask` an array or a geometry."""

    command: ClassVar = "heatmap"

    stride: Annotated[float, Option("Stride", "Step between patches, as a share of a patch.")] = 1.0
    normalise: Annotated[
        str | InstanceOf[Normalisation] | Restainer | None,
        Option("Normalise", "Restain first.", metavar="METHOD", unset="No", choices=NORMALISERS),
    ] = None
    reference: Annotated[
        list[str | Path],
        Option(
            "Reference", "Default: the model's training data. Several are averaged.", metavar="REF"
        ),
    ] = Field(default=[])
    ensemble: Annotated[
        int | None,
        Option("Ensemble size", "Average over N slides drawn from the reference.", metavar="N"),
    ] = None
    seed: Seed = 0
    measures_shift: bool = True
    precision: Annotated[
        str,
        Option(
            "Precision",
            "Of the network's numbers.",
            choices=titled("auto", "float32", "bfloat16", "float16"),
        ),
    ] = "auto"
    device: Device = "auto"
    trust: Trust = False
    mpp: Mpp = None
    quality: Quality = True
    mask: Annotated[
        Path | Geometry | InstanceOf[np.ndarray] | None,
        Option(
            "Own mask",
            "Score only this: an image that is not black where usable, a file of outlines, or a "
            "folder with one such file for each slide, named as the slide is.",
            unset="None",
        ),
    ] = None

    @property
    def normalisation(self) -> Normalise:
        if isinstance(self.normalise, str | None) and (self.reference or self.ensemble is not None):
            method = self.normalise or "macenko"
            return Normalisation(method, self.reference, self.ensemble, self.seed)
        return self.normalise
