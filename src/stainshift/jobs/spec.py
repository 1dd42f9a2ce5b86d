"""What a user can choose about a cohort's heatmaps, and about restaining one."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, ClassVar

from pydantic import Field

from stainshift.core.bundled import DEFAULT_ENCODER
from stainshift.core.errors import OptionError, option
from stainshift.core.options import (
    Device,
    Domains,
    EncoderName,
    Option,
    OutputPath,
    Overwrite,
    Quality,
    titled,
)
from stainshift.data.groups import GROUPINGS
from stainshift.data.spec import DATA_OPTION, DataArgument, DataLike, ReadsData, ReadsLabels
from stainshift.heatmaps.spec import ScanSpec
from stainshift.histaugan.spec import DEFAULT_GAN_NAME, Gan
from stainshift.inference.spec import FeatureSpec
from stainshift.methods import NORMALISERS, MethodOptions, fitter
from stainshift.models.spec import (
    ENCODER_OPTION,
    REFERENCE_HELP,
    EncoderLike,
    ModelOption,
    ReferenceLike,
)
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
        Option(
            "Shown class",
            "The class whose probability the picture shows, or uncertainty or unfamiliarity.",
            flag="class",
        ),
    ] = None
    overwrite: Overwrite = False


class FeaturesSpec(FeatureSpec, ReadsData, OnCluster):
    command: ClassVar = "features"

    data: Annotated[DataLike, replace(DATA_OPTION, title="Slides")]
    encoder: Annotated[EncoderLike, ENCODER_OPTION] = EncoderName(DEFAULT_ENCODER)
    out: Annotated[OutputPath, Option("Save as", "Folder for each slide's HDF5 file.")]
    imported: Annotated[
        Path | None,
        Option(
            "Import from",
            "A folder of CLAM's or TRIDENT's HDF5 files of this encoder, named as the slides are.",
            flag="from",
            metavar="DIR",
            unset="None",
        ),
    ] = None
    overwrite: Overwrite = False


class PatchesSpec(ReadsData, ReadsLabels, OnCluster):
    command: ClassVar = "patches"

    data: Annotated[DataLike, replace(DATA_OPTION, title="Slides")]
    out: Annotated[OutputPath, Option("Save as", "A new folder, for the tiles and tiles.csv.")]
    patch_size: Annotated[
        int,
        Option("Tile size", "Side of a tile, in pixels.", is_main=True, minimum=16, maximum=8192),
    ] = 224
    patch_mpp: Annotated[
        float, Option("Tile resolution", "µm per pixel of the tiles.", minimum=0.01, maximum=16)
    ] = 0.5
    limit: Annotated[
        int | None,
        Option("Tiles a slide", "The most tiles for each slide and class.", unset="All", minimum=1),
    ] = None
    quality: Quality = True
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
        str,
        Option("Fit per", "Which tiles are taken to share one stain.", choices=titled(*GROUPINGS)),
    ] = "slide"
    format: Annotated[
        str,
        Option(
            "Format",
            "The format of slides in a folder.",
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
