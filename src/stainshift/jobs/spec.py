"""What a user can choose about a cohort's heatmaps, and about restaining one."""

from collections.abc import Callable, Sequence
from typing import Annotated, ClassVar, Self

from pydantic import Field, InstanceOf, model_validator
from shapely import Geometry

from stainshift.core.errors import OptionError, option
from stainshift.core.options import (
    Device,
    Domains,
    Option,
    OutputPath,
    Overwrite,
    Region,
    Seed,
    Trust,
    titled,
)
from stainshift.data.groups import GROUPINGS
from stainshift.data.items import Item
from stainshift.data.spec import DataArgument, ReadsData
from stainshift.histaugan.spec import DEFAULT_GAN_NAME, Gan
from stainshift.methods import NORMALISERS, fitter
from stainshift.models.normalisation import Normalisation, Normalise
from stainshift.models.spec import ModelOption
from stainshift.parallel.spec import OnCluster
from stainshift.slides.geometry import Box
from stainshift.stains.restainer import Restainer
from stainshift.stains.spec import REFERENCE_HELP, Dosed


class HeatmapSpec(ReadsData, OnCluster):
    command: ClassVar = "heatmap"

    data: DataArgument
    model: ModelOption
    out: Annotated[OutputPath, Option("Save as", "Folder for the results.")]
    shown_class: Annotated[
        str | None,
        Option("Shown class", "The class whose probability the picture shows.", flag="class"),
    ] = None
    region: Region = None
    area: Geometry | None = None  # in level-0 pixels
    stride: Annotated[float, Option("Stride", "Step between patches, as a share of a patch.")] = 1.0
    normalise: Annotated[
        str | InstanceOf[Normalisation] | Restainer | None,
        Option("Normalise", "Restain first.", metavar="METHOD", unset="No", choices=NORMALISERS),
    ] = None
    reference: Annotated[
        list[str],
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
    overwrite: Overwrite = False

    @property
    def scanned_area(self) -> Geometry | None:
        return Box(*self.region).polygon() if self.region else self.area

    @property
    def normalisation(self) -> Normalise:
        if isinstance(self.normalise, str | None) and (self.reference or self.ensemble is not None):
            method = self.normalise or "macenko"
            return Normalisation(method, self.reference, self.ensemble, self.seed)
        return self.normalise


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
        object, Option("Reference", REFERENCE_HELP, metavar="REF", parse=_one_reference)
    ] = None
    method: Annotated[
        str,
        Option("Method", "How to restain.", choices=NORMALISERS | {"histaugan": "HistAuGAN"}),
    ] = "macenko"
    gan: Gan = DEFAULT_GAN_NAME
    domain: Domains = None
    seed: Annotated[int | None, Option("Seed", "Draw a random HistAuGAN style.")] = None
    attribute: list[float] | None = None
    like: object = None
    white: object = None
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
    quality: int | None = 95  # JPEG's; None is lossless
    overwrite: Overwrite = False

    @model_validator(mode="after")
    def _check_method(self) -> Self:
        is_styled = self.domain or self.attribute or self.seed is not None or self.like is not None
        if self.method != "histaugan" and (is_styled or self.gan not in (None, DEFAULT_GAN_NAME)):
            names = f"{option('gan')}, {option('domain')} and {option('seed')}"
            raise OptionError(f"{names} need {option('method')} histaugan.")
        if self.method == "histaugan" and self.white is not None:
            raise OptionError("HistAuGAN takes no white point.")
        return self

    @property
    def look(self) -> object:
        return self.reference if self.like is None else self.like

    def check(self) -> None:
        self.load(self.data)
        self.fitter()

    def fitter(self) -> Callable[[list[Item]], Restainer]:
        own = ("gan", "domain", "seed", "attribute") if self.method == "histaugan" else ("white",)
        given = {name: value for name in own if (value := getattr(self, name)) is not None}
        return fitter(self.method, reference=self.look, **self.dose, **given)
