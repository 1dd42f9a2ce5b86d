"""Scoring the same patches of a cohort with several models."""

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from stainshift.core.errors import DataError, ModelError, NoTissueError
from stainshift.core.progress import Progress
from stainshift.data.groups import fitted_together
from stainshift.data.items import Item, data_name
from stainshift.data.label_rules import LabelRules, name_key
from stainshift.data.labelled import LabelledPatches
from stainshift.data.sampling import PatchLocations, find_patches
from stainshift.inference.pipeline import Pipeline, Scores, split
from stainshift.models.calls import call_names, call_probabilities
from stainshift.models.classifier import Classifier
from stainshift.models.engine import Features
from stainshift.models.head import Probabilities
from stainshift.models.normalisation import fit_restainers
from stainshift.slides.geometry import Box
from stainshift.slides.patches import Patches, PatchShape
from stainshift.slides.quality import Status


@dataclass
class Scored:
    """For each patch: its item's index, its box (None for a tile) and its label.
    `probabilities` is (patches, models, calls), in the order of the first model's classes.
    `features` are the first model's, if they were asked for. `left_out` counts the patches whose
    labels a model has learned from. `attention_parts` are by the index of a model that has any."""

    items: list[int] = field(default_factory=list)
    boxes: list[Box | None] = field(default_factory=list)
    labels: list[str | None] = field(default_factory=list)
    parts: list[Probabilities] = field(default_factory=list)
    feature_parts: list[Features] = field(default_factory=list)
    left_out: int = 0
    attention_parts: dict[int, list[NDArray[np.float32]]] = field(default_factory=dict)

    @property
    def features(self) -> Features:
        return np.concatenate(self.feature_parts)

    @property
    def probabilities(self) -> Probabilities:
        return np.concatenate(self.parts)

    def keys(self, items: Sequence[Item], key: Callable[[Item, bool], Hashable]) -> list[Hashable]:
        """`key` is `Item.slide_key` or `Item.patient_key`."""
        return [key(items[i], box is None) for i, box in zip(self.items, self.boxes, strict=True)]


@dataclass(frozen=True)
class _Batch:
    """Single patches, each with its item's index. One batch can hold many tiles."""

    patches: list[tuple[int, PatchLocations]]

    def __len__(self) -> int:
        return len(self.patches)

    def __getitem__(self, rows: slice) -> "_Batch":
        return _Batch(self.patches[rows])

    def read(self, shape: PatchShape) -> Patches:
        rgb, status = zip(*(patch.read(shape) for _, patch in self.patches), strict=True)
        return Patches(np.concatenate(rgb), np.concatenate(status))


def score_patches(
    models: Sequence[Classifier],
    items: Sequence[Item],
    rules: LabelRules | None,
    device: str,
    quality: bool = True,
    limit: int | None = None,
    keeps_features: bool = False,
) -> Iterator[Progress[Scored]]:
    """On the first model's grid. With `rules`, only labelled patches are scored. A patch is left
    out if it overlaps one whose label any of the models has learned from."""
    learned = LabelledPatches.joined(model.config.context.labelled for model in models)
    left_out = 0

    def locate(item: Item) -> PatchLocations:
        nonlocal left_out
        found = find_patches(item, models[0].patch_shape, rules, limit, quality)
        if not learned.images:
            return found
        new = np.flatnonzero(~learned.overlap(found.slide, found.boxes))
        left_out += len(found) - len(new)
        return found.only(new.tolist())

    scored = Scored()
    for step in score_located(models, items, locate, device, keeps_features):
        scored = step.result
        yield step
    scored.left_out = left_out
    if not scored.items and left_out:
        raise DataError(
            f"{data_name(items)} has only patches whose labels a model has learned "
            "from. Give other data."
        )
    if not scored.items:
        kind = "labelled tissue" if rules else "tissue"
        raise NoTissueError(f"{data_name(items)} has no usable {kind} patch.")


def score_located(
    models: Sequence[Classifier],
    items: Sequence[Item],
    locate: Callable[[Item], PatchLocations],
    device: str,
    keeps_features: bool = False,
) -> Iterator[Progress[Scored]]:
    """The patches that `locate` gives for each item."""
    orders = [_class_order(models[0], model) for model in models]
    plain = Pipeline([model.predictor(device) for model in models])
    indices = {item: index for index, item in enumerate(items)}

    def batches() -> Iterator[tuple[Pipeline, _Batch]]:
        is_fitted = any(model.config.context.ensemble for model in models)
        for members in fitted_together(items) if is_fitted else [list(items)]:
            pipeline = Pipeline(
                [
                    replace(predictor, restainers=tuple(fit_restainers(None, members, model)))
                    for predictor, model in zip(plain.predictors, models, strict=True)
                ],
                keeps_features or any(model.attention for model in models),
            )
            patches = (
                (indices[item], patch) for item in members for patch in split(locate(item), 1)
            )
            while batch := list(itertools.islice(patches, pipeline.batch_size)):
                yield pipeline, _Batch(batch)

    def score(job: tuple[Pipeline, _Batch]) -> tuple[_Batch, Scores]:
        return job[1], job[0].score(job[1])

    scored, seen = Scored(), set()
    with closing(plain.map(score, batches())) as results:
        for batch, scores in results:
            is_scored = scores.status == Status.SCORED
            seen |= {index for index, _ in batch.patches}
            for index, patch in itertools.compress(batch.patches, is_scored):
                scored.items.append(index)
                scored.boxes += patch.boxes
                scored.labels += patch.labels
            by_model = zip(scores.probabilities, orders, strict=True)
            ordered = [call_probabilities(each[is_scored])[:, order] for each, order in by_model]
            scored.parts.append(np.stack(ordered, axis=1))
            if keeps_features:
                scored.feature_parts.append(scores.features[0][is_scored])
            for index, model in enumerate(models):
                if model.attention:
                    found = model.attention(scores.features[index][is_scored])
                    scored.attention_parts.setdefault(index, []).append(found)
            yield Progress("Scoring", len(seen), len(items), scored)


def _class_order(first: Classifier, other: Classifier) -> list[int]:
    wanted, has = ([name_key(n) for n in call_names(model.classes)] for model in (first, other))
    if sorted(wanted) != sorted(has):
        raise ModelError(
            f"{first.name} and {other.name} cannot be compared, since their classes differ: "
            f"{', '.join(first.classes)} against {', '.join(other.classes)}."
        )
    return [has.index(name) for name in wanted]
