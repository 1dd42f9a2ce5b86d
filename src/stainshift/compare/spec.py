"""What a user can choose about a figure of one field under several methods."""

from pathlib import Path
from typing import Annotated, ClassVar

from pydantic import Field

from stainshift.compare.panes import DEFAULT_PANES, ORIGINAL, REFERENCE
from stainshift.core.options import Domains, GanName, Mpp, Option, Overwrite, ReferenceName, Region
from stainshift.histaugan.spec import DEFAULT_GAN_NAME, GAN_OPTION
from stainshift.models.spec import REFERENCE_HELP, ReferenceLike
from stainshift.slides.slide import Slide
from stainshift.stains.spec import Dosed

FigureFile = Annotated[Path, Option("Save as", "A .png, .pdf or .svg file.")]


class CompareSpec(Dosed):
    """`panes` names all of them; `methods` those beside the original and the reference."""

    command: ClassVar = "compare"

    slide: Annotated[
        Path | Slide, Option("Slide", "A slide or image.", is_argument=True, metavar="SLIDE")
    ]
    out: FigureFile
    reference: Annotated[
        ReferenceName | ReferenceLike | None,
        Option(
            "Reference",
            f"The target of every pane; by default the domain, or centre-0. {REFERENCE_HELP}",
            metavar="REF",
        ),
    ] = None
    methods: Annotated[
        list[str],
        Option(
            "Methods",
            "A pane beside the original. Default: macenko, spcn and histaugan.",
            flag="method",
        ),
    ] = Field(default=[])
    panes: list[str] = Field(default=list(DEFAULT_PANES))
    gan: Annotated[GanName | Path, GAN_OPTION] = DEFAULT_GAN_NAME
    domain: Domains = None
    region: Region = None
    mpp: Mpp = None
    overwrite: Overwrite = False

    @property
    def shown_panes(self) -> list[str]:
        return [ORIGINAL, REFERENCE, *self.methods] if self.methods else self.panes
