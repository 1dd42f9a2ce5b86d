"""Finding a model and reading its description, without torch."""

from os import PathLike

from stainshift.core.bundled import bundled_classifiers, bundled_gans
from stainshift.core.documents import read_document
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


def find_classifier(model: str | PathLike[str]) -> tuple[ModelFiles, ModelConfig]:
    zoo = {name: f"kaczmarj/{name}" for name in WSINFER_ZOO}
    files = locate_model(model, {**bundled_classifiers(), **zoo})
    return files, read_document(files.require(CONFIG), ModelConfig, ModelError)


def find_gan(model: str | PathLike[str]) -> tuple[ModelFiles, GanConfig]:
    files = locate_model(model, bundled_gans())
    return files, read_document(files.require(CONFIG), GanConfig, ModelError)
