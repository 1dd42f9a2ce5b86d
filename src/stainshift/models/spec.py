"""The options that name a model. Python may give a loaded one, whose class would import torch."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Protocol, runtime_checkable

from stainshift.core.options import ModelName, Option


@runtime_checkable
class Loaded(Protocol):
    config: object


if TYPE_CHECKING:
    from stainshift.models.classifier import Classifier
else:
    Classifier = Loaded

MODEL_HELP = "A bundled name (colon-tissue, demo), a folder, or a Hugging Face repository."

ModelLike = ModelName | Path | Classifier
ModelOption = Annotated[ModelLike, Option("Model", MODEL_HELP, is_main=True, metavar="MODEL")]
ModelArgument = Annotated[
    ModelLike, Option("Model", MODEL_HELP, is_main=True, is_argument=True, metavar="MODEL")
]
