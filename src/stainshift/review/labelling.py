"""Making a study of the patches whose labels would teach a model most."""

from collections.abc import Iterator
from os import PathLike

import numpy as np

from stainshift.core.progress import Progress, finish
from stainshift.core.provenance import provenance
from stainshift.data.loading import Data
from stainshift.data.sampling import unlabelled
from stainshift.inference.cohort import score_patches
from stainshift.models.classifier import load_plain
from stainshift.parallel.native_threads import sharing_cores
from stainshift.review.keys import Key
from stainshift.review.questions import ask_about, require_askable
from stainshift.review.selection import choose_patches
from stainshift.review.spec import LabellingSpec
from stainshift.review.study import Study, require_new, seed_or_fresh, write_study

MAX_CANDIDATES = 8192


@sharing_cores
def iter_new_labelling(spec: LabellingSpec) -> Iterator[Progress[Study | None]]:
    require_new(spec.out, spec.key)
    items, model = unlabelled(spec.load(spec.data))[:MAX_CANDIDATES], load_plain(spec.model)
    definitions = require_askable(model, spec.definitions)
    limit = -(-MAX_CANDIDATES // len(items))
    for step in score_patches([model], items, None, spec.device, spec.quality, limit, True):
        yield Progress(step.stage, step.done, step.total, None)
    yield Progress("Choosing patches", 0, 0, None)
    scored, seed = step.result, seed_or_fresh(spec.seed)
    rng = np.random.default_rng(seed)
    chosen = choose_patches(scored.features, scored.probabilities[:, 0], spec.patches, rng)
    about, questions, pictures = yield from ask_about(model, items, scored, chosen, definitions)
    facts = provenance(seed=seed, models=[model.description()])
    study = Study(spec.out.absolute(), about)
    write_study(study, pictures, Key(study=about.id, provenance=facts, chosen=questions), spec.key)
    yield Progress("Cutting patches", 1, 1, study)


def new_labelling(
    data: Data, out: str | PathLike[str], key: str | PathLike[str], **options: object
) -> Study:
    """Ask for the labels that would help `model` most. The options are `LabellingSpec`'s."""
    study = finish(iter_new_labelling(LabellingSpec.of(data=data, out=out, key=key, **options)))
    assert study
    return study
