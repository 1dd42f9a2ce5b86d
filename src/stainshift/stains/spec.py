"""The options that name a stain reference, and say how much of it to give."""

from typing import Annotated

from stainshift.core.options import Option, ReferenceName, titled
from stainshift.core.spec import Spec

REFERENCE_HELP = "A slide, image, folder, saved profile or model, or centre-0 to centre-4."

# Python may give a slide, an array, a profile or a model, too.
Reference = Annotated[
    ReferenceName | object, Option("Reference", REFERENCE_HELP, is_main=True, metavar="REF")
]


class Dosed(Spec):
    """The fields of a `Dose`, which knows their limits."""

    strength: Annotated[float, Option("Strength", "From 0, the original, to 1.")] = 1.0
    haematoxylin: Annotated[float, Option("Haematoxylin", "Multiplies its amount.")] = 1.0
    eosin: Annotated[float, Option("Eosin", "Multiplies its amount.")] = 1.0
    only: Annotated[
        str | None, Option("Show", "One stain alone.", choices=titled("haematoxylin", "eosin"))
    ] = None

    @property
    def dose(self) -> dict[str, object]:
        return self.model_dump(include=set(Dosed.model_fields))
