"""The options that name a model or a reference. Python may give a loaded one, too."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Protocol, runtime_checkable

from stainshift.core.options import ModelName, Option, ReferenceName


@runtime_checkable
class Loaded(Protocol):
    config: object


if TYPE_CHECKING:  # The classes would import torch.
    from stainshift.models.classifier import Classifier
    from stainshift.models.references import ReferenceLike
else:
    Classifier, ReferenceLike = Loaded, object

MODEL_HELP = "A bundled name (colon-tissue, demo), a folder, or a Hugging Face repository."
REFERENCE_HELP = "A slide, image, folder, saved profile or model, or centre-0 to centre-4."

ModelLike = ModelName | Path | Classifier
ModelOption = Annotated[ModelLike, Option("Model", MODEL_HELP, is_main=True, metavar="MODEL")]
ModelArgument = Annotated[
    ModelLike, Option("Model", MODEL_HELP, is_main=True, is_argument=True, metavar="MODEL")
]
Reference = Annotated[
    ReferenceName | ReferenceLike, Option("Reference", REFERENCE_HELP, is_main=True, metavar="REF")
]
