"""The options that say how much of a reference's stain to give."""

from typing import Annotated

from stainshift.core.options import Option, titled
from stainshift.core.spec import Spec


class Dosed(Spec):
    """The fields of a `Dose`, which knows their limits."""

    strength: Annotated[float, Option("Strength", "How far to restain, from 0 to 1.")] = 1.0
    haematoxylin: Annotated[float, Option("Haematoxylin", "A factor for this stain's amount.")] = (
        1.0
    )
    eosin: Annotated[float, Option("Eosin", "A factor for this stain's amount.")] = 1.0
    only: Annotated[
        str | None, Option("Show", "Show one stain alone.", choices=titled("haematoxylin", "eosin"))
    ] = None
