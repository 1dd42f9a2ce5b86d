"""What a model records about its training data, so that the data can stay where it is."""

from collections.abc import Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path

import numpy as np
from torch import nn

from stainshift.core.documents import write_document
from stainshift.core.errors import NoTissueError, OutputExistsError, SlideError, StainError, option
from stainshift.core.progress import returned
from stainshift.core.spacing import evenly
from stainshift.data.items import Item
from stainshift.data.labelled import training_images
from stainshift.data.loading import Data, load_data
from stainshift.data.patch_sets import PatchSet, cut_patches
from stainshift.data.sampling import PatchShape
from stainshift.inference.domain_distance import PATCHES, Traits, appearance_of
from stainshift.inference.sensitivity import TRIED_PATCHES, sensitivity_of
from stainshift.models.catalogue import find_classifier
from stainshift.models.classifier import Classifier, load_classifier
from stainshift.models.folders import CONFIG
from stainshift.models.references import MAX_REFERENCES, profiles_by_slide
from stainshift.models.scripted import ScriptedNetwork
from stainshift.stains.sampling import sample_items
from stainshift.training.batches import Feeder
from stainshift.training.moments import class_moments
from stainshift.training.supervised import targets_of

_FEATURE_PATCHES = 1024


def data_context(
    items: Sequence[Item], patches: PatchSet, network: nn.Module | None, feeder: Feeder
) -> dict[str, object]:
    """Patches without labels are taken to be what the network calls them."""
    found: dict[str, object] = {"version": 2}
    features = sensitivity = None
    if network is not None:
        scored, logits = feeder.score(network, some := patches.sample(_FEATURE_PATCHES))
        features, classified = scored.numpy(), (some, logits.argmax(1))
        if (patches.labels != "").all():
            classified = patches, targets_of(patches, feeder)
        found["class_moments"] = class_moments(*classified, logits.shape[1], feeder, network)
        predictor = Classifier("", feeder.config, network, "").predictor(str(feeder.device))
        sensitivity = sensitivity_of(predictor, some.sample(TRIED_PATCHES).all())
    slides = [
        Traits.of(patches.subset(patches.slides == slide).sample(PATCHES // 2).all(), None)
        for slide in evenly(np.unique(patches.slides), MAX_REFERENCES)
    ]
    found["appearance"] = appearance_of(slides, feeder.config.spacing_um_px, features, sensitivity)
    return found | stain_context(items)


def stain_context(items: Sequence[Item]) -> dict[str, object]:
    """Empty if the data is not H&E; a model can still be trained on it."""
    references = profiles_by_slide(items)
    with suppress(NoTissueError, SlideError, StainError):
        pooled = sample_items("The training data", items).profile()
        return {"stain_profile": pooled, "stain_references": references}
    # Several labs' stains may not lie in one plane. If most slides fit, a typical one stands in.
    slides = len({item.origin or item.path for item in items})
    if 2 * len(references) <= min(slides, MAX_REFERENCES):
        return {}
    fits = np.array(
        [np.append(each.macenko.vectors, np.log(each.macenko.maxima)) for each in references]
    )
    typical = references[np.abs(fits - np.median(fits, axis=0)).sum(axis=1).argmin()]
    return {"stain_profile": typical, "stain_references": references}


def update_context(
    model: str | PathLike[str],
    data: Data,
    *,
    mpp: float | None = None,
    force_mpp: bool = False,
    encoding: str | None = None,
    trust: bool = False,
    overwrite: bool = False,
) -> None:
    """Record the look of `data`, which the model was trained on, in its folder's config."""
    path, config = Path(model, CONFIG), find_classifier(Path(model))[1]
    if config.context.stain_profile and not overwrite:
        raise OutputExistsError(
            f"{path} already has a context. To replace it, use {option('overwrite')}."
        )
    items, feeder = load_data(data, mpp, encoding, force_mpp), Feeder(config, "auto")
    loaded = load_classifier(Path(model), trust).network
    network = None if isinstance(loaded, ScriptedNetwork) else feeder.placed(loaded)
    patches = returned(cut_patches(items, PatchShape.of(config), None, _FEATURE_PATCHES))
    if "stain_profile" not in (found := data_context(items, patches, network, feeder)):
        raise StainError(f"{data} has no tissue in which haematoxylin and eosin can be told apart.")
    found["training_images"] = training_images(items)
    config.stainshift = config.context.model_copy(update=found)
    write_document(path, config, overwrite=True)
