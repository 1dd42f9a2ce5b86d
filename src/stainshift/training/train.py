"""From labelled tiles or slides to a model folder."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from stainshift.core.errors import DataError
from stainshift.core.output import require_free
from stainshift.core.progress import Progress, finish
from stainshift.core.provenance import provenance
from stainshift.data.items import LARGEST_TILE, Item
from stainshift.data.label_rules import LabelRules
from stainshift.data.loading import Data, load_data
from stainshift.data.patch_sets import UNKNOWN, PatchSet, cut_patches
from stainshift.data.sampling import PatchShape
from stainshift.data.tiles import typical_tile
from stainshift.methods import augmentation
from stainshift.models.classifier import Classifier, load_classifier
from stainshift.models.config import ModelConfig, ModelContext
from stainshift.models.networks import create_network, fixed_input_side, usual_input
from stainshift.models.saving import save_model
from stainshift.parallel.workers import Cluster
from stainshift.training.batches import Feeder
from stainshift.training.cards import classifier_card
from stainshift.training.context import data_context
from stainshift.training.loop import Losses, run_steps, seeded
from stainshift.training.recipes import DEFAULT_ARCHITECTURE, Recipe
from stainshift.training.runs import RunFolder
from stainshift.training.settings import TrainSettings
from stainshift.training.supervised import Supervised

PATCHES_PER_CLASS = 20_000
_DEFAULT_INPUT_SIDE = 128


def iter_train(
    items: Sequence[Item],
    out: Path,
    settings: TrainSettings,
    overwrite: bool = False,
    cluster: Cluster | None = None,
) -> Iterator[Progress[Losses]]:
    """Reports into the run folder beside `out`, and resumes from there if it was stopped."""
    require_free(out, overwrite)
    recipe, rules = settings.resolved(), settings.labels
    augmentation(recipe.augment, gan=settings.gan)
    shape = patch_shape(items, settings)
    patches = yield from cut_patches(items, shape, rules, PATCHES_PER_CLASS, cluster)
    config = _configure(items, patches, shape, settings)
    yield Progress("Fetching the starting weights" if recipe.pretrained else "Preparing", 0, 0, {})
    with seeded(settings.seed):
        network = _new_network(recipe, config.num_classes)
    fitted, held_out = (
        patches.split(recipe.validation, settings.seed) if recipe.validation else (patches, None)
    )
    feeder, steps = Feeder(config, settings.device), settings.steps_for(len(fitted))
    chosen = asdict(recipe) | {
        "recipe": settings.recipe,
        "steps": steps,
        "seed": settings.seed,
        "gan": Path(settings.gan).name if settings.gan and "gan" in recipe.augment else None,
    }
    with RunFolder(out, chosen | {"patches": patches.digest}, overwrite) as run:
        trainee = Supervised(network, feeder, recipe, fitted, held_out, settings.gan)
        done = yield from run_steps(trainee, steps, settings.seed, run)
        yield Progress("Saving", 0, 0, {})
        network = trainee.result()
        facts = provenance(
            settings=chosen | {"steps": done},
            tiles=dict(sorted(Counter(fitted.labels.tolist()).items())),
            patients=len(np.setdiff1d(fitted.patients, [UNKNOWN])) or None,
        )
        found = data_context(items, patches, network, feeder) | {"training": facts}
        config.stainshift = config.context.model_copy(update=found)
        save_model(out, config, network, classifier_card(out.name, config), overwrite=overwrite)
        run.finish()


def train(
    data: Data,
    out: str | PathLike[str],
    *,
    mpp: float | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> Classifier:
    """Train on labelled tiles or slides. `settings` are `TrainSettings`' fields."""
    run = load_data(data, mpp), Path(out), TrainSettings(**settings)
    finish(iter_train(*run, overwrite, Cluster(scheduler)))
    return load_classifier(Path(out))


def patch_shape(items: Sequence[Item], settings: TrainSettings) -> PatchShape:
    """Tiles are patches as they are. Slides are cut as the recipe says, but never enlarged."""
    recipe, (side, mpp) = settings.resolved(), typical_tile(items)
    is_outlined = not settings.labels.slide_labels and any(item.annotations for item in items)
    if is_outlined or side > max(LARGEST_TILE, recipe.patch_size):
        side, mpp = recipe.patch_size, max(recipe.patch_mpp or mpp, mpp)
    if settings.patch_mpp:
        side = side if side == recipe.patch_size else round(side * mpp / settings.patch_mpp)
    side, mpp = settings.patch_size or side, settings.patch_mpp or mpp
    largest = usual_input(recipe.arch)["input_size"][-1]
    largest = recipe.input_size or (
        _DEFAULT_INPUT_SIDE if recipe.arch == DEFAULT_ARCHITECTURE else largest
    )
    seen = fixed_input_side(recipe.arch) or settings.input_size or min(side, largest)
    return PatchShape(side * mpp, side, (round(seen / recipe.crop),) * 2, recipe.least_tissue)


def _new_network(recipe: Recipe, classes: int) -> Any:
    network: Any = create_network(recipe.arch, classes, recipe.pretrained)
    # A random head would push large, meaningless gradients into the pretrained layers.
    if isinstance(head := network.get_classifier(), nn.Linear):
        nn.init.zeros_(head.weight)
    return network


def _classes(patches: PatchSet, rules: LabelRules, recipe: Recipe) -> list[str]:
    found = np.unique(patches.labels).tolist()
    if len(found) < 2:
        raise DataError(
            f"Training needs two classes or more. {patches.name} has only '{found[0]}'."
            + (" If all that is not outlined is the other class, use --positive.")
            * (not rules.positive)
        )
    if rules.positive:
        return [rules.positive] + [rules.negative] * (not recipe.has_one_logit)
    return found


def _configure(
    items: Sequence[Item], patches: PatchSet, shape: PatchShape, settings: TrainSettings
) -> ModelConfig:
    recipe, rules = settings.resolved(), settings.labels
    usual = (
        {"mean": (0.5,) * 3, "std": (0.5,) * 3} if recipe.is_signed else usual_input(recipe.arch)
    )
    classes = _classes(patches, rules, recipe)
    tissues = sorted({item.tissue for item in items if item.tissue})
    return ModelConfig.model_validate(
        {
            "architecture": recipe.arch.partition(".")[0],
            "num_classes": len(classes),
            "class_names": classes,
            "patch_size_pixels": round(shape.detail * recipe.crop),
            "spacing_um_px": round(shape.microns / shape.detail, 9),
            "transform": [
                {"name": "Resize", "arguments": {"size": round(shape.size[0] * recipe.crop)}},
                {"name": "ToTensor"},
                {"name": "Normalize", "arguments": {"mean": usual["mean"], "std": usual["std"]}},
            ],
            "stainshift": ModelContext(
                labels=rules,
                label_level="slide" if rules.slide_labels or patches.has_slide_labels else "patch",
                tissue=settings.tissue or " and ".join(tissues) or None,
            ),
        }
    )
