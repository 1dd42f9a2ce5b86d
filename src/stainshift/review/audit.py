"""Making an audit: a few patches for an expert to label, drawn to tell two models apart."""

from collections.abc import Iterator
from os import PathLike

import numpy as np

from stainshift.core.progress import Progress, finish
from stainshift.core.provenance import provenance
from stainshift.data.items import Item, distinct
from stainshift.data.loading import Data
from stainshift.data.patch_sets import UNKNOWN, numbered
from stainshift.inference.cohort import score_patches
from stainshift.models.classifier import load_classifier
from stainshift.review.keys import Key, Patch, Population
from stainshift.review.questions import ask_about, require_askable
from stainshift.review.sampling import draw_audit
from stainshift.review.spec import AuditSpec
from stainshift.review.study import (
    Study,
    require_new,
    seed_or_fresh,
    write_study,
)


def iter_new_audit(spec: AuditSpec) -> Iterator[Progress[Study | None]]:
    items, out, key = distinct(spec.load(spec.data)), spec.out, spec.key
    require_new(out, key)
    models = [load_classifier(each, spec.trust) for each in (spec.model, spec.against)]
    definitions = require_askable(models[0], spec.definitions)
    for step in score_patches(models, items, None, spec.device, spec.quality):
        yield Progress(step.stage, step.done, step.total, None)
    scored, seed = step.result, seed_or_fresh(spec.seed)
    calls, patients = scored.probabilities.argmax(2), numbered(scored.keys(items, Item.patient_key))
    disagrees = calls[:, 0] != calls[:, 1]
    drawn, chances = draw_audit(disagrees, patients, spec.patches, np.random.default_rng(seed))
    about, questions, pictures = yield from ask_about(models[0], items, scored, drawn, definitions)
    cases = [
        Patch(**dict(question), calls=calls[index].tolist(), chance=chance)
        for question, index, chance in zip(questions, drawn, chances, strict=True)
    ]
    population = Population(
        agreeing=int((~disagrees).sum()),
        disagreeing=int(disagrees.sum()),
        patients=None if UNKNOWN in patients else len(np.unique(patients)),
        left_out=scored.left_out,
    )
    facts = provenance(seed=seed, models=[model.description() for model in models])
    study = Study(out.absolute(), about)
    whole = Key(study=about.id, provenance=facts, patches=cases, population=population)
    write_study(study, pictures, whole, key)
    yield Progress("Cutting patches", 1, 1, study)


def new_audit(
    data: Data, out: str | PathLike[str], key: str | PathLike[str], **options: object
) -> Study:
    """Make a blinded audit of `model` and `against`. The options are `AuditSpec`'s."""
    study = finish(iter_new_audit(AuditSpec.of(data=data, out=out, key=key, **options)))
    assert study
    return study
