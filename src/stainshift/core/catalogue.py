"""Finding a model and reading its description, without torch."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path

from pydantic import BaseModel

from stainshift.core.bundled import bundled_classifiers, bundled_gans
from stainshift.core.documents import Document, read_document
from stainshift.core.errors import ModelError
from stainshift.core.gan_config import GanConfig
from stainshift.core.model_config import ModelConfig
from stainshift.core.model_folders import CONFIG, ModelFiles, locate_model

WSINFER_ZOO = (
    "breast-tumor-resnet34.tcga-brca",
    "colorectal-resnet34.penn",
    "colorectal-tiatoolbox-resnet50.kather100k",
    "lung-tumor-resnet34.tcga-luad",
    "lymphnodes-tiatoolbox-resnet50.patchcamelyon",
    "pancancer-lymphocytes-inceptionv4.tcga",
    "pancreas-tumor-preactresnet34.tcga-paad",
    "prostate-tumor-resnet34.tcga-prad",
)


_KINDS: dict[type[BaseModel], str] = {
    ModelConfig: "a classifier, which labels tissue",
    GanConfig: "a HistAuGAN, which restains images",
}


def find_classifier(model: str | PathLike[str]) -> tuple[ModelFiles, ModelConfig]:
    zoo = {name: f"kaczmarj/{name}" for name in WSINFER_ZOO}
    return _find(model, ModelConfig, {**bundled_classifiers(), **zoo})


def find_gan(model: str | PathLike[str]) -> tuple[ModelFiles, GanConfig]:
    return _find(model, GanConfig, bundled_gans())


def _find(
    model: str | PathLike[str], schema: type[Document], named: Mapping[str, Path | str]
) -> tuple[ModelFiles, Document]:
    # A bundled name of the other kind is looked up too, so that the mix-up can be named.
    bundled = {**bundled_classifiers(), **bundled_gans()}
    is_other_kind = model in bundled and model not in named
    files = locate_model(model, bundled if is_other_kind else named)
    path = files.require(CONFIG)
    try:
        return files, read_document(path, schema, ModelError)
    except ModelError as problem:
        (other,) = _KINDS.keys() - {schema}
        try:
            read_document(path, other, ModelError)
        except ModelError:
            raise problem from None
        raise ModelError(f"{model} is {_KINDS[other]}. This needs {_KINDS[schema]}.") from None
