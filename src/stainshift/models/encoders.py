"""ENCODER: a name, a folder, or a classifier's own."""

from contextlib import suppress
from os import PathLike

from pydantic import BaseModel

from stainshift.core.bundled import bundled_classifiers
from stainshift.core.documents import read_document
from stainshift.core.errors import ModelError
from stainshift.models.catalogue import WSINFER_ZOO
from stainshift.models.classifier import Classifier, load_classifier
from stainshift.models.encoder import Encoder
from stainshift.models.folders import CONFIG, locate_model
from stainshift.models.foundation import find_foundation
from stainshift.models.pretrained import load_pretrained

EncoderLike = Encoder | Classifier | str | PathLike[str]


class _Classes(BaseModel):
    class_names: object = None


def load_encoder(encoder: EncoderLike, trust: bool = False) -> Encoder:
    """Load `he-small`, a foundation encoder such as `UNI`, a timm name, a folder or repository of
    timm's or of transformers', or a model's own encoder. `trust` is as for `load_classifier`."""
    if isinstance(encoder, Encoder):
        return encoder
    if isinstance(encoder, Classifier) or _is_classifier(encoder):
        return load_classifier(encoder, trust).encoder
    return load_pretrained(encoder)


def _is_classifier(name: str | PathLike[str]) -> bool:
    if name in (*bundled_classifiers(), *WSINFER_ZOO):
        return True
    with suppress(ModelError):  # Loading it as an encoder then says what is wrong.
        if not find_foundation(str(name)):
            path = locate_model(name, {}).require(CONFIG)
            return read_document(path, _Classes, ModelError).class_names is not None
    return False
