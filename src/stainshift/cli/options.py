"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from stainshift.core.errors import OptionError

MODEL_HELP = "A bundled name (colon-tissue, demo), a folder, or a Hugging Face repository."
REFERENCE_HELP = "A slide, image, folder, saved profile or model, or centre-0 to centre-4."

Gan = Annotated[
    str, Option(metavar="MODEL", help="A HistAuGAN: a bundled name, a folder, or gan_weights.pth.")
]
Domains = Annotated[
    list[str] | None, Option(metavar="NAME[=WEIGHT]", help="A HistAuGAN domain. Repeat it to mix.")
]
Region = Annotated[
    tuple[int, int, int, int] | None,
    Option(metavar="X Y WIDTH HEIGHT", help="Only this area, in level-0 pixels."),
]
Data = Annotated[
    Path, Argument(metavar="DATA", help="A slide or image, a folder, or a CSV or Excel table.")
]
Mpp = Annotated[float | None, Option(help="µm per pixel of the images. Wins over their own value.")]
Encoding = Annotated[str | None, Option(help="Text encoding of a CSV table, if it is not UTF-8.")]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier results.")]
Trust = Annotated[bool, Option("--trust", help="Allow a TorchScript model, which is program code.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Seed = Annotated[int, Option(help="The same seed gives the same result.")]


def domain_weights(texts: list[str] | None) -> dict[str, float]:
    weights: dict[str, float] = {}
    for text in texts or []:
        name, _, weight = text.rpartition("=") if "=" in text else (text, "", "1")
        try:
            weights[name] = weights.get(name, 0) + float(weight.replace(",", "."))
        except ValueError as cause:
            raise OptionError(f"--domain {text}: the weight must be a number.") from cause
    return weights
