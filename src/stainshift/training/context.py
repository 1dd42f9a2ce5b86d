"""What a model records about its training data, so that the data can stay where it is."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from torch import nn

from stainshift.cohorts.data import Data, load_data
from stainshift.cohorts.items import Item
from stainshift.cohorts.patch_sets import PatchSet
from stainshift.core.documents import read_document, write_document
from stainshift.core.errors import ModelError, NoTissueError, OutputExistsError, StainError
from stainshift.core.model_config import ModelConfig
from stainshift.core.model_folders import CONFIG
from stainshift.stains.references import profiles_by_slide
from stainshift.stains.sampling import sample_items
from stainshift.training.batches import Feeder


def stain_context(items: Sequence[Item]) -> dict[str, Any]:
    """Empty if the data is not H&E; a model can still be trained on it."""
    try:
        profile = sample_items("The training data", items).profile()
    except (NoTissueError, StainError):
        return {}
    return {"stain_profile": profile, "stain_references": profiles_by_slide(items)}


def data_context(
    items: Sequence[Item], patches: PatchSet, network: nn.Module, feeder: Feeder
) -> dict[str, Any]:
    return stain_context(items)


def update_context(
    model: str | PathLike[str], data: Data, *, encoding: str | None = None, overwrite: bool = False
) -> None:
    """Record the stain of `data`, which the model was trained on, in its folder's config."""
    path = Path(model, CONFIG)
    config = read_document(path, ModelConfig, ModelError)
    if config.context.stain_profile and not overwrite:
        raise OutputExistsError(
            f"{path} already has a stain profile. To replace it, use --overwrite."
        )
    if not (found := stain_context(load_data(data, encoding=encoding))):
        raise StainError(f"{data} has no tissue in which haematoxylin and eosin can be told apart.")
    config.stainshift = config.context.model_copy(update=found)
    write_document(path, config, overwrite=True)
