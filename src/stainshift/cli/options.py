"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

MODEL_HELP = "A bundled name (colon-tissue, demo), a folder, or a Hugging Face repository."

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
