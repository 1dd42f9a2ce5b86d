"""Normalising a slide's stain on the way into a model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from stainshift.core.errors import OptionError, option, require_choice
from stainshift.data.items import Item
from stainshift.models.config import ModelConfig
from stainshift.models.references import as_reference, source_references
from stainshift.slides.formats import SlideLike, as_slide
from stainshift.stains.matching import Dose, match
from stainshift.stains.names import NORMALISERS, TEXTBOOK_MACENKO
from stainshift.stains.references import as_sample, tones_of
from stainshift.stains.restainer import Restainer


class DescribedModel(Protocol):
    name: str
    config: ModelConfig


@dataclass(frozen=True)
class Normalisation:
    """How to restain a slide before a model sees it.

    Without `references`, the model's training data is the reference. With several, logits are
    averaged over them. `ensemble` draws that many of the slides that the references hold."""

    method: str = "macenko"
    references: Sequence[Any] = ()
    ensemble: int | None = None
    seed: int = 0


Normalise = Normalisation | Restainer | str | None


def resolved(
    normalise: Normalise, model: DescribedModel | None
) -> Normalisation | Restainer | None:
    """With its references read and drawn, so that every slide of a run gets the same ones."""
    if normalise is None and model and (own := model.config.context.ensemble):
        # An ensemble is Ren et al.'s baseline, so its Macenko is theirs.
        method = TEXTBOOK_MACENKO if own.method == "macenko" else own.method
        return Normalisation(method, own.references)
    if isinstance(normalise, str):
        normalise = Normalisation(normalise)
    if not isinstance(normalise, Normalisation):
        return normalise
    require_choice("method", normalise.method, NORMALISERS)
    given = (
        normalise.references
        if isinstance(normalise.references, list | tuple)
        else [normalise.references]
    )
    if not given and model is None:
        raise OptionError(f"Normalising without a model needs a {option('reference')}.")
    given = given or [model]
    if normalise.ensemble is None:
        return replace(normalise, references=[as_reference(each) for each in given])
    pool = [profile for each in given for profile in source_references(each)]
    if not 1 <= normalise.ensemble <= len(pool):
        raise OptionError(
            f"An ensemble of {normalise.ensemble} cannot be drawn from {len(pool)} source slides."
        )
    drawn = np.random.default_rng(abs(normalise.seed)).permutation(len(pool))[: normalise.ensemble]
    return replace(normalise, references=[pool[index] for index in drawn], ensemble=None)


def needing_context(normalise: Normalise) -> Restainer | None:
    """A restainer that must act on the slide, before patches are cut."""
    return normalise if isinstance(normalise, Restainer) and not normalise.is_pointwise else None


def fit_restainers(
    normalise: Normalise, slide: SlideLike | list[Item], model: DescribedModel
) -> list[Restainer]:
    """For a slide, or for the tiles of one."""
    return fit_plan(resolved(normalise, model), slide)


def fit_plan(
    plan: Normalisation | Restainer | None, slide: SlideLike | list[Item]
) -> list[Restainer]:
    """As `fit_restainers`, for what `resolved` has returned."""
    if not isinstance(plan, Normalisation):
        if plan and not plan.is_pointwise:
            raise OptionError("This restainer needs a patch's surroundings. Pass it to `heatmap`.")
        return [] if plan is None else [plan]
    source = as_sample(slide if isinstance(slide, list) else as_slide(slide))
    return [match(source, reference, plan.method, Dose()) for reference in plan.references]


def describe(plan: Normalisation | Restainer | None) -> dict[str, object] | None:
    """For a result's provenance: the references as numbers, so that the run can be repeated."""
    if not isinstance(plan, Normalisation):
        return None if plan is None else {"method": type(plan).__name__}
    fits = [r.lab if plan.method == "reinhard" else r.stains(plan.method) for r in plan.references]
    references = [fit.model_dump(mode="json") for fit in fits]
    if plan.method == "macenko":
        for numbers, reference in zip(references, plan.references, strict=True):
            numbers["tones"] = np.array(tones_of(reference)).tolist()
    return {"method": plan.method, "references": references}
