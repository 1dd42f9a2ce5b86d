"""What a user can choose about scoring a slide, alone or in a cohort."""

from pathlib import Path
from typing import Annotated, ClassVar

import numpy as np
from pydantic import InstanceOf
from shapely import Geometry

from stainshift.core.options import Option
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
