"""Scoring the same places of a cohort with several models."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stainshift.core.errors import ModelError, NoTissueError
from stainshift.core.progress import Progress
from stainshift.data.groups import fitted_together
from stainshift.data.items import Item
from stainshift.data.label_rules import LabelRules, name_key
from stainshift.data.sampling import PatchLocation, PatchShape, find_patches
from stainshift.models.calls import call_names, call_probabilities
from stainshift.models.classifier import Classifier, Predictor
from stainshift.models.normalisation import fit_restainers
from stainshift.slides.geometry import Box

Batch = list[tuple[int, PatchLocation]]


@dataclass
class Scored:
    """For each patch: its item's index, its box (None for a tile) and its label.
    `probabilities` is (patches, models, calls), in the order of the first model's classes."""

    items: list[int] = field(default_factory=list)
    boxes: list[Box | None] = field(default_factory=list)
    labels: list[str | None] = field(default_factory=list)
    parts: list[NDArray[np.float32]] = field(default_factory=list)

    @property
    def probabilities(self) -> NDArray[np.float32]:
        return np.concatenate(self.parts)

    def keys(self, items: Sequence[Item], key: Any) -> list[Hashable]:
        """`key` is `Item.slide_key` or `Item.patient_key`."""
        return [key(items[i], box is None) for i, box in zip(self.items, self.boxes, strict=True)]


def score_patches(
    models: Sequence[Classifier], items: Sequence[Item], rules: LabelRules | None, device: str
) -> Iterator[Progress[Scored]]:
    """On the first model's grid. With `rules`, only labelled patches are scored."""
    orders = [_class_order(models[0], model) for model in models]
    shapes = [PatchShape.of(model.config) for model in models]
    engine = models[0].predictor(device).engine
    indices = {item: index for index, item in enumerate(items)}

    def jobs() -> Iterator[tuple[Batch, list[Predictor]]]:
        is_fitted = any(model.config.context.ensemble for model in models)
        for members in fitted_together(items) if is_fitted else [list(items)]:
            predictors = [
                replace(model.predictor(device), restainers=fit_restainers(None, members, model))
                for model in models
            ]
            batch: Batch = []
            for item in members:
                for place in find_patches(item, shapes[0], rules):
                    batch.append((indices[item], place))
                    if len(batch) == engine.batch_size:
                        yield batch, predictors
                        batch = []
            if batch:
                yield batch, predictors

    def score(job: tuple[Batch, list[Predictor]]) -> tuple[Batch, NDArray[np.float32]]:
        batch, predictors = job
        read = [{shape: place.read(shape) for shape in set(shapes)} for _, place in batch]
        whole = [
            n for n, versions in enumerate(read) if all(v is not None for v in versions.values())
        ]
        found = []
        for predict, shape, order in zip(predictors, shapes, orders, strict=True):
            patches = np.array([read[n][shape] for n in whole], np.uint8).reshape(
                -1, *shape.size, 3
            )
            found.append(call_probabilities(predict(patches))[:, order])
        return [batch[n] for n in whole], np.stack(found, axis=1)

    scored, seen = Scored(), set()
    with closing(engine.map(score, jobs())) as results:
        for batch, probabilities in results:
            for index, place in batch:
                seen.add(index)
                scored.items.append(index)
                scored.boxes.append(place.box)
                scored.labels.append(place.label)
            scored.parts.append(probabilities)
            yield Progress("Scoring", len(seen), len(items), scored)
    if not scored.items:
        kind = "labelled tissue" if rules else "tissue"
        raise NoTissueError(f"The data with {items[0].path} has no {kind} patch.")


def _class_order(first: Classifier, other: Classifier) -> list[int]:
    wanted, has = ([name_key(n) for n in call_names(model.classes)] for model in (first, other))
    if sorted(wanted) != sorted(has):
        raise ModelError(
            f"{first.name} and {other.name} cannot be compared, since their classes differ: "
            f"{', '.join(first.classes)} against {', '.join(other.classes)}."
        )
    return [has.index(name) for name in wanted]
