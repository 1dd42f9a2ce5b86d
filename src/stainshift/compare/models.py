"""Two models on one slide, beside its ground truth."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from stainshift.core.errors import DataError
from stainshift.core.progress import Progress
from stainshift.data.annotations import annotations_beside, read_annotations
from stainshift.data.label_rules import name_key
from stainshift.data.sampling import label_cells
from stainshift.heatmaps.heatmap import PENDING, SCORED, Heatmap
from stainshift.heatmaps.scan import iter_heatmaps
from stainshift.heatmaps.schedule import Focus
from stainshift.models.calls import call_names
from stainshift.models.classifier import Classifier, ClassifierLike, load_classifier
from stainshift.slides.slide import Slide


def iter_before_after(
    slide: Slide, before: ClassifierLike, after: ClassifierLike, focus: Focus | None = None
) -> Iterator[Progress[dict[str, Heatmap]]]:
    """Under "before", "after" and, if an annotation file lies beside the slide, "truth"."""
    models = {"before": load_classifier(before), "after": load_classifier(after)}
    truth = None
    for step in iter_heatmaps(slide, {name: (each, None) for name, each in models.items()}, focus):
        if truth is None:
            truth = _truth(slide, models["before"], step.result["before"])
        yield replace(step, result=step.result | truth)


def _truth(slide: Slide, model: Classifier, like: Heatmap) -> dict[str, Heatmap]:
    """A file that names none of the model's classes, or is no annotation at all, is not truth."""
    try:
        areas = read_annotations(path, slide) if (path := annotations_beside(slide.path)) else {}
    except DataError:
        return {}
    rules, keys = model.config.context.labels, [name_key(n) for n in call_names(model.classes)]
    if not any(name_key(rules.class_of(name)) in keys for name in areas):
        return {}
    cells = np.argwhere(np.isin(like.status, (PENDING, SCORED)))
    probabilities, status = np.full_like(like.probabilities, np.nan), np.zeros_like(like.status)
    for cell, label in zip(cells, label_cells(like.grid, cells, areas, rules), strict=True):
        if label and name_key(label) in keys:
            probabilities[tuple(cell)] = np.arange(len(model.classes)) == keys.index(
                name_key(label)
            )
            status[tuple(cell)] = SCORED
    return {"truth": replace(like, probabilities=probabilities, status=status)}
