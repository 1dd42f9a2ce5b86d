"""Making an audit: a few patches for an expert to label, drawn to tell two models apart."""

from collections.abc import Iterator
from os import PathLike
from uuid import uuid4

import numpy as np

from stainshift.core.errors import OptionError
from stainshift.core.progress import Progress, finish
from stainshift.core.provenance import provenance
from stainshift.data.items import Item
from stainshift.data.loading import Data
from stainshift.data.patch_sets import UNKNOWN, numbered
from stainshift.inference.cohort import score_patches
from stainshift.models.calls import call_names
from stainshift.models.classifier import load_classifier
from stainshift.parallel.threads import map_ahead
from stainshift.review.keys import Key, Patch, Population
from stainshift.review.sampling import draw_audit
from stainshift.review.spec import AuditSpec
from stainshift.review.study import (
    MAX_CLASSES,
    SURROUNDINGS,
    Description,
    Study,
    encoded,
    require_new,
    seed_or_fresh,
    write_study,
)
from stainshift.slides.geometry import Box
from stainshift.slides.patches import read_field

_SHOWN_SIDES = (192, 384)


def iter_new_audit(spec: AuditSpec) -> Iterator[Progress[Study | None]]:
    items, out, key = spec.load(spec.data), spec.out, spec.key
    require_new(out, key)
    models = [load_classifier(each, spec.trust) for each in (spec.model, spec.against)]
    if len(names := call_names(models[0].classes)) > MAX_CLASSES:
        raise OptionError(f"An audit has at most {MAX_CLASSES} classes, not {len(names)}.")
    for step in score_patches(models, items, None, spec.device, spec.quality):
        yield Progress(step.stage, step.done, step.total, None)
    scored, seed = step.result, seed_or_fresh(spec.seed)
    calls, patients = scored.probabilities.argmax(2), numbered(scored.keys(items, Item.patient_key))
    disagrees = calls[:, 0] != calls[:, 1]
    drawn, chances = draw_audit(disagrees, patients, spec.patches, np.random.default_rng(seed))
    microns, side = models[0].patch_shape.microns, models[0].config.patch_size_pixels
    shown = int(np.clip(side, *_SHOWN_SIDES))

    def cut(index: int) -> tuple[Box, bytes]:
        slide = items[scored.items[index]].open()
        width = round(microns / slide.require_mpp())
        middle = Box((slide.width - width) // 2, (slide.height - width) // 2, width, width)
        box, size = scored.boxes[index] or middle, SURROUNDINGS * shown
        field = box.grown(width * (SURROUNDINGS // 2))
        return box, encoded(read_field(slide, field, size, (size, size))[0])

    cases, pictures = [], []
    for index, chance, (box, picture) in zip(drawn, chances, map_ahead(cut, drawn), strict=True):
        item, both = items[scored.items[index]], calls[index].tolist()
        cases.append(
            Patch(slide=str(item.path), patient=item.patient, box=box, calls=both, chance=chance)
        )
        pictures.append([picture])
        yield Progress("Cutting patches", len(cases), len(drawn), None)
    about = Description(
        id=uuid4().hex, kind="audit", count=len(cases), choices=names, mpp=microns / shown
    )
    population = Population(
        agreeing=int((~disagrees).sum()),
        disagreeing=int(disagrees.sum()),
        patients=None if UNKNOWN in patients else len(np.unique(patients)),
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
