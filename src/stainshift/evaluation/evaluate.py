"""Scoring a model on labelled tiles or slides."""

import json
from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from stainshift.core.output import atomic_output, side_file
from stainshift.core.progress import Progress, finish
from stainshift.data.items import Item, data_name
from stainshift.data.label_rules import LabelRules, name_key
from stainshift.data.labelled import file_fingerprint
from stainshift.data.loading import Data
from stainshift.data.patch_sets import numbered
from stainshift.data.tiles import read_tile
from stainshift.evaluation.by_patient import Patients
from stainshift.evaluation.metrics import METRICS, Scores
from stainshift.evaluation.mistakes import mistakes_picture
from stainshift.evaluation.results import (
    Evaluation,
    Level,
    left_out_lines,
    mcnemar_lines,
    with_interval,
)
from stainshift.evaluation.spec import EvaluateSpec
from stainshift.inference.cohort import score_patches
from stainshift.models.calls import call_indices, call_names
from stainshift.models.classifier import Classifier, ClassifierLike, load_classifier
from stainshift.reports.pages import embedded, require_report_path, write_report
from stainshift.slides.patches import read_field
from stainshift.slides.pixels import RGB


def iter_evaluate(spec: EvaluateSpec) -> Iterator[Progress[Evaluation | None]]:
    items, out, overwrite = spec.load(spec.data), spec.out, spec.overwrite
    if out:
        require_report_path(out, overwrite)
    models = [load_classifier(each, spec.trust) for each in (spec.model, spec.against) if each]
    rules = spec.label_rules or models[0].config.context.labels
    classes, joining = _joined(models[0].classes, rules)
    owner = data_name(items)
    # Before the long work, where the labels are known by then.
    given = {i.label for i in items if i.label and (rules.slide_labels or not i.annotations)}
    call_indices(classes, [rules.class_of(label) for label in given], owner)
    for step in score_patches(models, items, rules, spec.device, spec.quality):
        yield Progress(step.stage, step.done, step.total, None)
    scored, names = step.result, call_names(classes)
    truth = call_indices(classes, scored.labels, owner)
    wanted = name_key(rules.positive or (classes[0] if len(classes) == 1 else ""))
    positive = next((name for name in names if name_key(name) == wanted), None)
    by_model = (scored.probabilities @ joining).swapaxes(0, 1)
    patches = Level(
        [Scores(names, truth, each, positive) for each in by_model],
        Patients.named(item.patient for item in items).numbers[scored.items],
    )
    attention = {index: np.concatenate(parts) for index, parts in scored.attention_parts.items()}
    slides = patches.voted(numbered(scored.keys(items, Item.slide_key)), attention)
    described = [model.description() for model in models]

    def read(row: int) -> RGB:
        slide, side = items[scored.items[row]].open(), models[0].patch_shape.detail
        if box := scored.boxes[row]:
            return read_field(slide, box, side, (side, side))[0]
        return read_tile(slide, models[0].patch_shape.microns, (side, side))

    mistakes = mistakes_picture(patches.scores[0], read) if out else None
    warnings = _training_data_warnings(models, [items[index] for index in {*scored.items}])
    result = Evaluation(described, patches, slides, scored.left_out, mistakes, warnings)
    if out:
        write_evaluation(result, out, overwrite)
    yield Progress(step.stage, step.total, step.total, result)


def _training_data_warnings(models: Sequence[Classifier], items: Sequence[Item]) -> list[str]:
    known = [{*model.config.context.training_images} for model in models]
    given = [file_fingerprint(item) for item in items] if any(known) else []
    return [
        f"{model.name} was trained on {'all' if count == len(given) else f'at least {count}'} of "
        f"these {len(given)} slides or tiles, so its accuracy here is too high. "
        "Test it on other patients."
        for model, images in zip(models, known, strict=True)
        if (count := sum(each in images for each in given))
    ]


def _joined(classes: list[str], rules: LabelRules) -> tuple[list[str], NDArray[np.float32]]:
    """Rules that join labels join the model's classes too. The matrix sums their probabilities."""
    grouped = [rules.class_of(name) for name in call_names(classes)]
    joined = list(dict.fromkeys(grouped))
    if not 1 < len(joined) < len(grouped):
        return classes, np.eye(len(grouped), dtype=np.float32)
    return joined, np.array([[a == b for b in joined] for a in grouped], np.float32)


def write_evaluation(result: Evaluation, out: Path, overwrite: bool = False) -> None:
    """The page, and the same figures as JSON beside it."""
    figures = side_file(out.with_suffix(".json"), out, r'{\s*"format": "evaluation"')
    with atomic_output(figures, overwrite) as draft:
        helpers = {"metrics": METRICS, "shown": with_interval, "mcnemar_lines": mcnemar_lines}
        helpers["left_out_lines"] = left_out_lines
        helpers["mistakes"] = result.mistakes and embedded(result.mistakes)
        write_report("evaluation.html", out, overwrite, summary=result.summary, **helpers)
        draft.write_text(json.dumps(result.summary, indent=2) + "\n", encoding="utf-8")


def evaluate(
    model: ClassifierLike, data: Data, out: str | PathLike[str] | None = None, **options: object
) -> Evaluation:
    """Score a model on labelled data. `out` is an optional HTML report.
    The options are the fields of `EvaluateSpec`."""
    result = finish(iter_evaluate(EvaluateSpec.of(model=model, data=data, out=out, **options)))
    assert result
    return result
