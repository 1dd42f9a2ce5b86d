"""Scoring a model on labelled tiles."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from stainshift.classify.calls import call_names, calls
from stainshift.classify.classifier import Classifier, ClassifierLike, load_classifier
from stainshift.cohorts.data import Data, load_data, name_key, require_labels
from stainshift.cohorts.items import Item
from stainshift.cohorts.tiles import read_tile
from stainshift.core.errors import DataError
from stainshift.core.progress import Progress, finish
from stainshift.evaluation.metrics import Scores


def iter_evaluate(
    model: Classifier, items: Sequence[Item], device: str = "auto"
) -> Iterator[Progress[Scores]]:
    truth = _true_calls(model, items)
    predict = model.predictor(device)
    names, size = call_names(model.classes), predict.engine.batch_size

    def score(start: int) -> NDArray[np.intp]:
        batch = items[start : start + size]
        tiles = [read_tile(item, model.patch_microns, model.config.input_size) for item in batch]
        return Scores.of(
            names, truth[start : start + size], calls(predict(np.stack(tiles)))
        ).confusion

    confusion = np.zeros((len(names), len(names)), np.int64)
    for counts in predict.engine.map(score, range(0, len(items), size)):
        confusion = confusion + counts
        yield Progress("Scoring", int(confusion.sum()), len(items), Scores(names, confusion))


def evaluate(
    model: ClassifierLike, data: Data, *, mpp: float | None = None, device: str = "auto"
) -> Scores:
    """Score a model on the central patch of each labelled tile."""
    return finish(iter_evaluate(load_classifier(model), load_data(data, mpp), device))


def _true_calls(model: Classifier, items: Sequence[Item]) -> NDArray[np.intp]:
    labels = require_labels(items)
    known = {name_key(name): index for index, name in enumerate(call_names(model.classes))}
    unknown = {name_key(label) for label in labels} - set(known)
    # With one output, the one other label beside the model's own is the negative class.
    if len(model.classes) == 1 and len(unknown) == 1 and len(set(labels)) == 2:
        known[unknown.pop()] = 1
    for item, label in zip(items, labels, strict=True):
        if name_key(label) not in known:
            raise DataError(
                f"{item.path} is labelled '{label}', but {model.name} knows only: "
                f"{', '.join(call_names(model.classes))}."
            )
    return np.array([known[name_key(label)] for label in labels])
