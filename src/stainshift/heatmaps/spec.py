"""What a user can choose about scoring a slide, alone or in a cohort."""

from pathlib import Path
from typing import Annotated, ClassVar

import numpy as np
from pydantic import InstanceOf
from shapely import Geometry

from stainshift.core.options import Option, Overwrite
from stainshift.core.spec import Spec
from stainshift.inference.spec import EncodingSpec
from stainshift.slides.spec import InArea


class ScanSpec(InArea, EncodingSpec):
    """In Python, `mask` may be an array or a geometry."""

    command: ClassVar = "heatmap"

    measures_shift: bool = True
    mask: Annotated[
        Path | Geometry | InstanceOf[np.ndarray] | None,
        Option(
            "Own mask",
            "Score only this: an image that is not black where usable, a file of outlines, or a "
            "folder with one such file for each slide, named as the slide is.",
            unset="None",
        ),
    ] = None


class RegionsSpec(Spec):
    command: ClassVar = "regions"

    results: Annotated[
        Path,
        Option(
            "Heatmaps", "A saved heatmap, or a folder of them.", is_argument=True, metavar="RESULTS"
        ),
    ]
    out: Annotated[Path | None, Option("Save in", "A folder. Default: beside each heatmap.")] = None
    name: Annotated[
        str | None,
        Option("Class", "Only this class. Default: all that are not negative.", flag="class"),
    ] = None
    threshold: Annotated[
        float | None,
        Option(
            "Threshold",
            "The probability, from 0 to 1, that a patch needs. Default: its most likely class.",
        ),
    ] = None
    overwrite: Overwrite = False
