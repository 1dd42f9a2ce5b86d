"""The options that name a model or a reference. Python may give a loaded one, too."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Protocol, runtime_checkable

from stainshift.core.bundled import bundled_classifiers, bundled_encoders
from stainshift.core.options import EncoderName, ModelName, Option, ReferenceName
from stainshift.models.foundation import FOUNDATIONS


@runtime_checkable
class Loaded(Protocol):
    config: object


@runtime_checkable
class LoadedEncoder(Protocol):
    width: int


if TYPE_CHECKING:  # The classes would import torch.
    from stainshift.models.classifier import Classifier
    from stainshift.models.encoder import Encoder
    from stainshift.models.references import ReferenceLike
else:
    Classifier, Encoder, ReferenceLike = Loaded, LoadedEncoder, object

MODEL_HELP = (
    "A bundled name (colon-tissue, lymph-node, demo), a folder, or a Hugging Face repository."
)
REFERENCE_HELP = "A slide, image, folder, saved profile or model, or centre-0 to centre-4."

ModelLike = ModelName | Path | Classifier
EncoderLike = EncoderName | Path | Encoder | Classifier
ENCODER_OPTION = Option(
    "Encoder",
    "An encoder's name or folder, a timm name, or a model.",
    is_main=True,
    metavar="ENCODER",
    choices={name: name for name in (*bundled_encoders(), *bundled_classifiers(), *FOUNDATIONS)},
    is_open=True,
)
ModelOption = Annotated[ModelLike, Option("Model", MODEL_HELP, is_main=True, metavar="MODEL")]
ModelArgument = Annotated[
    ModelLike, Option("Model", MODEL_HELP, is_main=True, is_argument=True, metavar="MODEL")
]
Reference = Annotated[
    ReferenceName | ReferenceLike, Option("Reference", REFERENCE_HELP, is_main=True, metavar="REF")
]
