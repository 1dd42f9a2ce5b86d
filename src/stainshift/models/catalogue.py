"""Finding a model and reading its description, without torch."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path

from pydantic import BaseModel

from stainshift.core.bundled import bundled_classifiers, bundled_gans
from stainshift.core.documents import Document, read_document
from stainshift.core.errors import ModelError
from stainshift.models.config import ModelConfig
from stainshift.models.folders import CONFIG, ModelFiles, locate_model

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


_CLASSIFIER, _GAN = "a classifier, which labels tissue", "a HistAuGAN, which restains images"


class _Kind(BaseModel):
    """Just enough of either config to tell them apart."""

    format: object = None
    class_names: object = None

    @property
    def name(self) -> str | None:
        return _GAN if self.format == "histaugan" else _CLASSIFIER if self.class_names else None


def find_classifier(model: str | PathLike[str]) -> tuple[ModelFiles, ModelConfig]:
    zoo = {name: f"kaczmarj/{name}" for name in WSINFER_ZOO}
    return find_model(model, ModelConfig, {**bundled_classifiers(), **zoo})


def find_model(
    model: str | PathLike[str], schema: type[Document], named: Mapping[str, Path | str]
) -> tuple[ModelFiles, Document]:
    # A bundled name of the other kind is looked up too, so that the mix-up can be named.
    bundled = {**bundled_classifiers(), **bundled_gans()}
    is_other_kind = model in bundled and model not in named
    files = locate_model(model, bundled if is_other_kind else named)
    path, wanted = files.require(CONFIG), _CLASSIFIER if schema is ModelConfig else _GAN
    if (kind := read_document(path, _Kind, ModelError).name) not in (None, wanted):
        raise ModelError(f"{model} is {kind}. This needs {wanted}.")
    return files, read_document(path, schema, ModelError)
