"""From labelled tiles or slides to a model folder."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path

import numpy as np
from torch import nn

from stainshift.core.bundled import DEFAULT_GAN
from stainshift.core.errors import DataError, option
from stainshift.core.output import require_free
from stainshift.core.progress import Progress, finish
from stainshift.core.provenance import provenance
from stainshift.data.items import Item
from stainshift.data.label_rules import LabelRules
from stainshift.data.labelled import training_images
from stainshift.data.loading import Data
from stainshift.data.patch_sets import UNKNOWN, PatchSet, cut_patches
from stainshift.data.sampling import PatchShape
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
from stainshift.training.held_out import Group
from stainshift.training.loop import Losses, run_steps, seeded
from stainshift.training.midway_test import MidwayTest, TestedMidway
from stainshift.training.patch_counts import count_lines, patch_field
from stainshift.training.recipes import DEFAULT_ARCHITECTURE, Recipe
from stainshift.training.runs import RunFolder
from stainshift.training.spec import TrainSpec

PATCHES_PER_CLASS = 20_000
_DEFAULT_INPUT_SIDE = 128


@sharing_cores
def iter_train(
    spec: TrainSpec, say: Callable[[str], object] = lambda _: None
) -> Iterator[Progress[Losses]]:
    """Reports into the run folder beside the model, and resumes from there if it was stopped.
    `say` is told how many patches each class has, before a network's first step."""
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
    say("\n".join(count_lines(Counter(patches.labels.tolist()), shape.microns)))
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
        unit: Group = "patients" if all(item.patient for item in items) else "slides"
        is_tested = spec.validation is None and not held_out
        test = MidwayTest(run, fitted, unit, spec.seed if is_tested else None)
        trainee = TestedMidway(network, feeder, recipe, fitted, held_out, spec.gan)
        trainee.withhold(test, steps)
        done = yield from run_steps(trainee, steps, spec.seed, run)
        yield Progress("Saving", 0, 0, {})
        network = trainee.result()
        if held_out:
            test.take(network, feeder, held_out)
        facts = provenance(
            held_out=(result := test.result()) and result.model_dump(),
            settings=chosen | {"steps": done},
            tiles=dict(sorted(Counter(fitted.labels.tolist()).items())),
            patients=len(np.setdiff1d(fitted.patients, [UNKNOWN])) or None,
        )
        found = data_context(items, patches, network, feeder) | {"training": facts}
        found["training_images"] = training_images([items[i] for i in np.unique(fitted.items)])
        config.stainshift = config.context.model_copy(update=found)
        save_model(out, config, network, classifier_card(out.name, config), overwrite=overwrite)
        run.finish()


def train(data: Data, out: str | PathLike[str], **options: object) -> Classifier:
    """Train on labelled tiles or slides. The options are the fields of `TrainSpec`."""
    finish(iter_train(TrainSpec.of(data=data, out=out, **options)))
    return load_classifier(Path(out))


def patch_shape(items: Sequence[Item], spec: TrainSpec) -> PatchShape:
    recipe, field = spec.resolved(), patch_field(items, spec)
    largest = usual_input(recipe.arch)["input_size"][-1]
    largest = recipe.input_size or (
        _DEFAULT_INPUT_SIDE if recipe.arch == DEFAULT_ARCHITECTURE else largest
    )
    seen = fixed_input_side(recipe.arch) or spec.input_size or min(field.detail, largest)
    return replace(field, size=(round(seen / recipe.crop),) * 2)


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
