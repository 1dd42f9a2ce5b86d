"""From labelled tiles or slides to a model folder."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from os import PathLike
from pathlib import Path

import numpy as np
from torch import nn

from stainshift.core.bundled import DEFAULT_GAN
from stainshift.core.errors import DataError, option
from stainshift.core.output import require_free
from stainshift.core.progress import Progress, finish
from stainshift.core.provenance import provenance
from stainshift.data.items import LARGEST_TILE, Item
from stainshift.data.label_rules import LabelRules
from stainshift.data.loading import Data
from stainshift.data.patch_sets import UNKNOWN, PatchSet, cut_patches
from stainshift.data.sampling import PatchShape
from stainshift.data.tiles import typical_tile
from stainshift.methods import augmentation
from stainshift.models.classifier import Classifier, load_classifier
from stainshift.models.config import ModelConfig, ModelContext
from stainshift.models.networks import create_network, fixed_input_side, usual_input
from stainshift.models.saving import save_model
from stainshift.parallel.native_threads import sharing_cores
from stainshift.parallel.workers import Cluster
from stainshift.training.batches import Feeder
from stainshift.training.cards import classifier_card
from stainshift.training.context import data_context
from stainshift.training.loop import Losses, run_steps, seeded
from stainshift.training.recipes import DEFAULT_ARCHITECTURE, Recipe
from stainshift.training.runs import RunFolder
from stainshift.training.spec import TrainSpec
from stainshift.training.supervised import Supervised

PATCHES_PER_CLASS = 20_000
_DEFAULT_INPUT_SIDE = 128


@sharing_cores
def iter_train(spec: TrainSpec) -> Iterator[Progress[Losses]]:
    """Reports into the run folder beside the model, and resumes from there if it was stopped."""
    items, out, overwrite = spec.load(spec.data), spec.out, spec.overwrite
    require_free(out, overwrite)
    if spec.encoder:
        from stainshift.training.heads import iter_train_head

        yield from iter_train_head(items, spec)
        return
    recipe, rules = spec.resolved(), spec.rules
    augmentation(recipe.augment, gan=spec.gan)
    shape = patch_shape(items, spec)
    patches = yield from cut_patches(
        items, shape, rules, PATCHES_PER_CLASS, Cluster(spec.scheduler), spec.quality
    )
    config = _configure(items, patches, shape, spec)
    yield Progress("Fetching the starting weights" if recipe.pretrained else "Preparing", 0, 0, {})
    with seeded(spec.seed):
        network = _new_network(recipe, config.num_classes)
    fitted, held_out = (
        patches.split(recipe.validation, spec.seed) if recipe.validation else (patches, None)
    )
    feeder, steps = Feeder(config, spec.device), spec.steps_for(len(fitted))
    chosen = asdict(recipe) | {
        "recipe": spec.recipe,
        "steps": steps,
        "seed": spec.seed,
        "gan": _gan_name(spec) if "gan" in recipe.augment else None,
    }
    with RunFolder(out, chosen | {"patches": patches.digest}, overwrite) as run:
        trainee = Supervised(network, feeder, recipe, fitted, held_out, spec.gan)
        done = yield from run_steps(trainee, steps, spec.seed, run)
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


def train(data: Data, out: str | PathLike[str], **options: object) -> Classifier:
    """Train on labelled tiles or slides. The options are the fields of `TrainSpec`."""
    finish(iter_train(TrainSpec.of(data=data, out=out, **options)))
    return load_classifier(Path(out))


def patch_shape(items: Sequence[Item], spec: TrainSpec) -> PatchShape:
    """Tiles are patches as they are. Slides are cut as the recipe says, but never enlarged."""
    recipe, (side, mpp) = spec.resolved(), typical_tile(items)
    is_outlined = not spec.rules.slide_labels and any(item.annotations for item in items)
    if is_outlined or side > max(LARGEST_TILE, recipe.patch_size):
        side, mpp = recipe.patch_size, max(recipe.patch_mpp or mpp, mpp)
    if spec.patch_mpp:
        side = side if side == recipe.patch_size else round(side * mpp / spec.patch_mpp)
    side, mpp = spec.patch_size or side, spec.patch_mpp or mpp
    largest = usual_input(recipe.arch)["input_size"][-1]
    largest = recipe.input_size or (
        _DEFAULT_INPUT_SIDE if recipe.arch == DEFAULT_ARCHITECTURE else largest
    )
    seen = fixed_input_side(recipe.arch) or spec.input_size or min(side, largest)
    return PatchShape(side * mpp, side, (round(seen / recipe.crop),) * 2, recipe.least_tissue)


def _gan_name(spec: TrainSpec) -> str:
    gan = spec.gan or DEFAULT_GAN
    return Path(gan).name if isinstance(gan, str | Path) else gan.name


def _new_network(recipe: Recipe, classes: int) -> nn.Module:
    network = create_network(recipe.arch, classes, recipe.pretrained)
    # A random head would push large, meaningless gradients into the pretrained layers.
    if isinstance(head := network.get_classifier(), nn.Linear):  # type: ignore[operator]
        nn.init.zeros_(head.weight)
    return network


def _classes(patches: PatchSet, rules: LabelRules, recipe: Recipe) -> list[str]:
    found = np.unique(patches.labels).tolist()
    if len(found) < 2:
        raise DataError(
            f"Training needs two classes or more. {patches.name} has only '{found[0]}'."
            + f" If all that is not outlined is the other class, use {option('positive')}."
            * (not rules.positive)
            + rules.unmatched(found)
        )
    if rules.positive:
        return [rules.positive] + [rules.negative] * (not recipe.has_one_logit)
    return found


def _configure(
    items: Sequence[Item], patches: PatchSet, shape: PatchShape, spec: TrainSpec
) -> ModelConfig:
    recipe, rules = spec.resolved(), spec.rules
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
                tissue=spec.tissue or " and ".join(tissues) or None,
            ),
        }
    )
