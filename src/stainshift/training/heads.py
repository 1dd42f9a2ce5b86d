"""Training a head on a frozen encoder, from the labels of patches or of slides."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from stainshift.core.errors import DataError, ModelError, NoTissueError, option
from stainshift.core.output import require_not_input
from stainshift.core.progress import Progress
from stainshift.data.items import Item, data_name
from stainshift.data.label_rules import LabelRules
from stainshift.data.labelled import training_images
from stainshift.data.patch_sets import numbered
from stainshift.evaluation.metrics import Scores
from stainshift.evaluation.mistakes import mistakes_picture
from stainshift.models.config import ModelContext
from stainshift.models.encoders import load_encoder
from stainshift.training.attention_pooling import Projection, fit_pooling
from stainshift.training.examples import Bag, Examples, LabelledData, Spool, Work, first_of_each
from stainshift.training.head_models import FittedHead, save_head
from stainshift.training.held_out import Group, HeldOut
from stainshift.training.linear_head import (
    PENALTIES,
    USUAL_PENALTY,
    Indices,
    balanced_log_loss,
    fit_head,
    folds_by_group,
    held_out_probabilities,
)
from stainshift.training.loop import Losses
from stainshift.training.runs import RunFolder
from stainshift.training.spec import TrainSpec

_VALIDATED_PATCHES, _PROJECTED_PATCHES = 6000, 20_000


def iter_train_head(items: Sequence[Item], spec: TrainSpec) -> Iterator[Progress[Losses]]:
    assert spec.encoder
    yield Progress("Loading the encoder", 0, 0, {})
    if (encoder := load_encoder(spec.encoder)).origin is None:
        raise ModelError(f"{encoder.name} hides its layers, so no new head can be put on it.")
    require_not_input([spec.out], [Path(encoder.origin.source)])
    data = LabelledData(items, encoder, spec)
    rules, owner = spec.rules, data_name(items)
    unit: Group = "patients" if any(item.patient for item in items) else "slides"
    if rules.slide_labels:
        class_indices([rules.class_of(item.label or "") for item in items], rules, owner)
        with closing(Spool()) as spool:
            examples = yield from data.bags(spool)
            names, classes = class_indices([bag.label for bag in examples.bags], rules, owner)
            fitted = yield from fit_to_bags(examples.bags, names, classes, unit, spec.seed)
    else:
        examples = yield from data.patches()
        names, classes = class_indices(examples.labels, rules, owner)
        fitted = yield from fit_to_patches(examples, names, classes, unit)
    yield Progress("Saving", 0, 0, {})
    is_by_slide = rules.slide_labels or (data.slides and not any(map(data.is_outlined, items)))
    tissues = sorted({item.tissue for item in items if item.tissue})
    context = ModelContext(
        labels=rules,
        training_images=training_images(items),
        label_level="slide" if is_by_slide else "patch",
        tissue=spec.tissue or " and ".join(tissues) or None,
    )
    save_head(
        spec.out,
        data.encoder,
        fitted,
        items,
        examples.traits,
        context,
        spec.overwrite,
        examples.tiles,
    )
    with RunFolder(spec.out, {"encoder": encoder.name}, spec.overwrite) as run:
        run.save_mistakes(fitted.mistakes)


def class_indices(
    labels: Sequence[str], rules: LabelRules, owner: str
) -> tuple[list[str], Indices]:
    """The names, with a positive class first, and each label's index among them."""
    names = sorted(set(labels), key=lambda name: (name != rules.positive, name))
    if not names:
        raise NoTissueError(f"{owner} has no usable labelled tissue patch.")
    if len(names) < 2:
        raise DataError(
            f"Training needs two classes or more. {owner} has only '{names[0]}'."
            + f" If all that is not outlined is the other class, use {option('positive')}."
            * (not rules.positive and not rules.slide_labels)
            + rules.unmatched(names)
        )
    indices = {name: index for index, name in enumerate(names)}
    return names, np.array([indices[label] for label in labels])


def fit_to_patches(
    examples: Examples, names: list[str], classes: Indices, unit: Group
) -> Work[FittedHead]:
    """The penalty is chosen by cross-validation on a sample."""
    features, patients = np.concatenate(examples.parts), examples.patients
    groups = _groups(patients)
    yield Progress("Cross-validating", 0, 0, {})
    rows = first_of_each(classes, max(100, _VALIDATED_PATCHES // len(names)))
    found = held_out_probabilities(features[rows], classes[rows], groups[rows], PENALTIES)
    penalty, held_out, mistakes = USUAL_PENALTY, None, None
    if not np.isnan(found).all():
        best = int(np.argmin([balanced_log_loss(each, classes[rows]) for each in found]))
        unit = "tiles" if None in patients else unit
        penalty = PENALTIES[best]
        held_out = HeldOut.of(unit, groups[rows], names, classes[rows], found[best])
        is_held = ~np.isnan(found[best, :, 0])
        scores, held = Scores(names, classes[rows], found[best]).subset(is_held), rows[is_held]
        mistakes = mistakes_picture(scores, lambda row: examples.pictures[held[row]]())
    yield Progress("Fitting the head", 0, 0, {})
    head = fit_head(features, classes, penalty)
    return FittedHead(
        head, names, classes, features, {"penalty": penalty}, held_out, None, mistakes
    )


def fit_to_bags(
    bags: Sequence[Bag], names: list[str], classes: Indices, unit: Group, seed: int = 0
) -> Work[FittedHead]:
    """Only one slide's features are in memory at a time."""
    random, share, some = np.random.default_rng(0), -(-_PROJECTED_PATCHES // len(bags)), []
    for done, bag in enumerate(bags):
        yield Progress("Sampling the features", done, len(bags), {})
        some.append((features := bag.read())[random.permutation(len(features))[:share]])
    projection = Projection.of(sample := np.concatenate(some))
    groups = _groups([bag.patient for bag in bags])
    folds = folds_by_group(classes, groups)
    found = np.full((len(bags), len(names)), np.nan, np.float32)
    with closing(Spool()) as projected:
        for done, bag in enumerate(bags):
            yield Progress("Reducing the features", done, len(bags), {})
            projected.append(projection(bag.read()))
        for done, is_held in enumerate([*folds, np.zeros(len(bags), bool)]):
            yield Progress("Fitting and cross-validating", done, len(folds) + 1, {})
            network = fit_pooling(projected, classes, np.flatnonzero(~is_held).tolist(), seed)
            for index in np.flatnonzero(is_held).tolist():
                found[index] = network.probabilities(projected[index])
    head, attention = network.on_features(projection)
    held_out = HeldOut.of(unit, groups, names, classes, found)
    return FittedHead(head, names, classes, sample, {"seed": seed}, held_out, attention)


def _groups(patients: Sequence[Hashable]) -> Indices:
    """A tile of no known patient stands alone."""
    return numbered((row,) if each is None else each for row, each in enumerate(patients))
