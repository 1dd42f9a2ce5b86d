"""What a user can choose about a cohort's heatmaps, and about restaining one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, ClassVar

from pydantic import Field

from stainshift.core.errors import OptionError, option
from stainshift.core.options import Device, Domains, Option, OutputPath, Overwrite, titled
from stainshift.data.groups import GROUPINGS
from stainshift.data.spec import DATA_OPTION, DataArgument, DataLike, ReadsData
from stainshift.heatmaps.spec import ScanSpec
from stainshift.histaugan.spec import DEFAULT_GAN_NAME, Gan
from stainshift.methods import NORMALISERS, MethodOptions, fitter
from stainshift.models.spec import REFERENCE_HELP, ModelOption, ReferenceLike
from stainshift.parallel.spec import OnCluster
from stainshift.stains.fitter import Fitter
from stainshift.stains.spec import Dosed


class HeatmapSpec(ScanSpec, ReadsData, OnCluster):
    command: ClassVar = "heatmap"

    data: Annotated[DataLike, replace(DATA_OPTION, title="Slides")]
    model: ModelOption
    out: Annotated[OutputPath, Option("Save as", "Folder for the results.")]
    shown_class: Annotated[
        str | None,
        Option("Shown class", "The class whose probability the picture shows.", flag="class"),
    ] = None
    overwrite: Overwrite = False


def _one_reference(texts: Sequence[str]) -> str:
    if len(texts) > 1:
        raise OptionError(
            f"An image is restained to one {option('reference')}. To pool several, give a folder."
        )
    return texts[0]


class RestainSpec(Dosed, ReadsData, OnCluster):
    command: ClassVar = "restain"

    data: DataArgument
    out: Annotated[
        OutputPath,
        Option("Save as", "A .tiff, .ome.tiff, .ome.zarr, .png or .jpg file, or a folder."),
    ]
    reference: Annotated[
        ReferenceLike | None,
        Option("Reference", REFERENCE_HELP, metavar="REF", parse=_one_reference),
    ] = None
    method: Annotated[
        str, Option("Method", "How to restain.", choices=NORMALISERS | {"histaugan": "HistAuGAN"})
    ] = "macenko"
    gan: Gan = DEFAULT_GAN_NAME
    domain: Domains = None
    seed: Annotated[int | None, Option("Seed", "Draw a random HistAuGAN style.")] = None
    attribute: list[float] | None = None
    white: float | list[float] | None = None
    fit_per: Annotated[
        str, Option("Fit per", "What tiles share one fit.", choices=titled(*GROUPINGS))
    ] = "slide"
    format: Annotated[
        str,
        Option(
            "Format",
            "For slides written to a folder.",
            choices={"tiff": "TIFF", "ome.tiff": "OME-TIFF", "ome.zarr": "OME-Zarr"},
        ),
    ] = "tiff"
    lossless: Annotated[bool, Option("Lossless", "Write TIFF without JPEG.")] = False
    quality: int | None = Field(default=95, ge=1, le=100)  # JPEG's; None is lossless
    device: Device = "auto"
    overwrite: Overwrite = False

    @property
    def jpeg_quality(self) -> int | None:
        return None if self.lossless else self.quality

    def check(self) -> None:
        super().check()
        self.fitter()

    def fitter(self) -> Fitter:
        given = {name: getattr(self, name) for name in MethodOptions.__annotations__}
        given["gan"] = None if self.gan == DEFAULT_GAN_NAME else self.gan
        return fitter(self.method, **given)
