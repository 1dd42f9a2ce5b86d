"""Arguments and options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from stainshift.core.errors import OptionError

if TYPE_CHECKING:
    from stainshift.data.label_rules import LabelRules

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
Model = Annotated[str, Argument(metavar="MODEL", help=MODEL_HELP)]
ModelOption = Annotated[str, Option(metavar="MODEL", help=MODEL_HELP)]
Reference = Annotated[str, Option(metavar="REF", help=REFERENCE_HELP)]
Report = Annotated[Path, Option(help="An .html file.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster, which sees your files.")
]
Workers = Annotated[
    int | None, Option(help="Worker processes on this machine. Default: one for each GPU.")
]
Groups = Annotated[
    list[str] | None, Option(metavar="CLASS=A,B", help="Join labels into a class, as in low=6,7.")
]
Positive = Annotated[str | None, Option(metavar="CLASS", help="This class against all the rest.")]
Share = Annotated[
    float | None,
    Option(help="Of a patch, that an outline must cover. Default: 0.5, or 0.01 with --positive."),
]
SlideLabels = Annotated[
    bool, Option("--slide-labels", help="Labels are those of whole slides; ignore annotations.")
]
Background = Annotated[bool, Option("--background", help="Run it as a job, and return at once.")]
Mpp = Annotated[float | None, Option(help="µm per pixel of the images. Wins over their own value.")]
Encoding = Annotated[str | None, Option(help="Text encoding of a CSV table, if it is not UTF-8.")]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier results.")]
Trust = Annotated[bool, Option("--trust", help="Allow a TorchScript model, which is program code.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Seed = Annotated[int, Option(help="The same seed gives the same result.")]


def label_rules(
    groups: list[str] | None, positive: str | None, share: float | None, slide_labels: bool
) -> "LabelRules | None":
    """None if no option is given."""
    from stainshift.data.label_rules import LabelRules

    joined: dict[str, list[str]] = {}
    for text in groups or []:
        name, _, labels = (part.strip() for part in text.partition("="))
        if not name or not labels:
            raise OptionError(f"--group {text}: write it as CLASS=LABEL,LABEL.")
        joined.setdefault(name, []).extend(label.strip() for label in labels.split(","))
    rules = LabelRules(groups=joined, positive=positive, share=share, slide_labels=slide_labels)
    return None if rules == LabelRules() else rules


def domain_weights(texts: list[str] | None) -> dict[str, float]:
    weights: dict[str, float] = {}
    for text in texts or []:
        name, _, weight = text.rpartition("=") if "=" in text else (text, "", "1")
        try:
            weights[name] = weights.get(name, 0) + float(weight.replace(",", "."))
        except ValueError as cause:
            raise OptionError(f"--domain {text}: the weight must be a number.") from cause
    return weights
