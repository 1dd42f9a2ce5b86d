"""Comparing encoders on the same patches of a cohort, with and without each restaining."""

from collections import defaultdict
from collections.abc import Generator, Hashable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from stainshift.core.bundled import DEFAULT_GAN
from stainshift.core.errors import DataError, NoTissueError, SlideError, StainError
from stainshift.core.progress import Progress
from stainshift.core.spacing import evenly
from stainshift.data.groups import fitted_together
from stainshift.data.items import Item, data_name
from stainshift.data.label_rules import LabelRules, name_key
from stainshift.data.patches import by_domain
from stainshift.data.sampling import PatchLocations, find_patches
from stainshift.domain_shift.robustness import NEIGHBOURS, Codes, Design, Robustness, robustness
from stainshift.domain_shift.spec import ShiftSpec
from stainshift.histaugan.model import load_histaugan
from stainshift.inference.pipeline import Pipeline, Scores, split
from stainshift.methods import fitter
from stainshift.models.classifier import Predictor
from stainshift.models.encoder import Encoder
from stainshift.slides.patches import Patches, PatchShape
from stainshift.slides.quality import Status
from stainshift.stains.fitter import Fitter
from stainshift.stains.references import as_sample
from stainshift.stains.restainer import Restainer

_FITTED_IMAGES, _POOLED_IMAGES = 64, 16  # of each slide, and of each lab


class Trial(NamedTuple):
    """`method` is None for the stain as it is."""

    encoder: str
    method: str | None
    robustness: Robustness


@dataclass(frozen=True)
class EncoderComparison:
    """The most robust trial comes first. `classes` is empty if no labels could be used."""

    trials: list[Trial]
    labs: list[str]
    classes: list[str]
    patches: int
    cases: int
    remarks: list[str]


class _Patch(NamedTuple):
    item: Item
    lab: str
    case: Hashable
    label: str | None
    location: PatchLocations


@dataclass(frozen=True)
class _Batch:
    patches: list[_Patch]

    def __len__(self) -> int:
        return len(self.patches)

    def __getitem__(self, rows: slice) -> "_Batch":
        return _Batch(self.patches[rows])

    def read(self, shape: PatchShape) -> Patches:
        rgb, status = zip(*(patch.location.read(shape) for patch in self.patches), strict=True)
        return Patches(np.concatenate(rgb), np.concatenate(status))


def iter_encoders(
    items: Sequence[Item], encoders: Sequence[Encoder], spec: ShiftSpec
) -> Generator[Progress[None], None, EncoderComparison]:
    yield Progress("Choosing patches", 0, 0, None)
    patches, remarks = _comparable(_candidates(items, encoders[0].shape, spec))
    _require_enough(patches, items)
    patches = [patches[row] for row in _design(patches).balanced(spec.patches, spec.seed)]
    fitters, by_item = _fitters(items, spec), defaultdict(list)
    for patch in patches:
        by_item[patch.item].append(patch)
    slides = [slide for slide in fitted_together(items) if any(item in by_item for item in slide)]
    plain = [Predictor.of_features(encoder, spec.device) for encoder in encoders]

    def encoded(slide: list[Item]) -> tuple[list[_Patch], Scores, bool]:
        own = [patch for item in slide for patch in by_item.get(item, ())]
        fits = _fitted(fitters, slide)
        versions = [replace(each, restainers=fit) for each in plain for fit in ((), *fits)]
        return own, Pipeline(versions, keeps_features=True).score(_Batch(own)), all(fits)

    results = []
    with closing(Pipeline(plain).map(encoded, slides)) as each_slide:
        for result in each_slide:
            results.append(result)
            yield Progress("Encoding", len(results), len(slides), None)
    scores = Scores.joined(scores for _, scores, _ in results)
    if unfitted := sum(not is_fitted for _, _, is_fitted in results):
        remarks.append(
            f"{unfitted} of {len(slides)} slides could not be restained by every method."
        )
    # Blur and damage show only once a patch is read, so the rest are balanced again.
    rows = np.flatnonzero(scores.status == Status.SCORED)
    patches = [patch for own, _, _ in results for patch in own]
    _require_enough(patches := [patches[row] for row in rows], items)
    kept = (design := _design(patches)).balanced(spec.patches, spec.seed)
    names = [(encoder.name, method) for encoder in encoders for method in (None, *fitters)]
    trials = [
        Trial(*name, robustness(features[rows[kept]], design[kept]))
        for name, features in zip(names, scores.features, strict=True)
    ]
    return EncoderComparison(
        sorted(trials, key=lambda trial: -trial.robustness.score),
        sorted({patch.lab for patch in patches}),
        sorted({patch.label for patch in patches if patch.label}),
        len(kept),
        len(np.unique(design.cases[kept])),
        remarks,
    )


def _candidates(items: Sequence[Item], shape: PatchShape, spec: ShiftSpec) -> list[_Patch]:
    """A class that only one lab has would pass for that lab's signature, and is left out."""
    labs = by_domain(items)
    if len(labs) < 2:
        raise DataError(
            f"{data_name(items)} comes from one lab, and encoders are compared between "
            "labs. Use a sub-folder, or a 'site', for each lab."
        )
    labelled = [
        patch
        for lab, own in labs.items()
        for patch in _patches(lab, [i for i in own if i.label or i.annotations], shape, spec, True)
    ]
    shared = set.intersection(*({p.label for p in labelled if p.lab == lab} for lab in labs))
    if len(shared) > 1:
        return [patch for patch in labelled if patch.label in shared]
    return [patch for lab, own in labs.items() for patch in _patches(lab, own, shape, spec, False)]


def _patches(
    lab: str, items: list[Item], shape: PatchShape, spec: ShiftSpec, is_labelled: bool
) -> list[_Patch]:
    by_label, found = defaultdict(list), []
    for item in items:
        by_label[item.label if is_labelled else None].append(item)
    for alike in by_label.values():
        for item in (chosen := evenly(alike, spec.patches)):
            limit, rules = -(-spec.patches // len(chosen)), LabelRules() if is_labelled else None
            for one in split(find_patches(item, shape, rules, limit, spec.quality), 1):
                case = lab, item.patient_key(one.grid is None) or item.path
                label = one.labels[0] and name_key(one.labels[0])
                found.append(_Patch(item, lab, case, label if is_labelled else None, one))
    return found


def _comparable(patches: list[_Patch]) -> tuple[list[_Patch], list[str]]:
    """A lab's only case has no neighbour from its own lab, and would make any encoder look safe."""
    cases = defaultdict(set)
    for patch in patches:
        cases[patch.lab].add(patch.case)
    alone = sorted(lab for lab, own in cases.items() if len(own) < 2)
    remarks = [f"Left out, for having only one case: {', '.join(alone)}."] * bool(alone)
    if any(patch.location.grid is None and not patch.item.origin for patch in patches):
        remarks.append(
            "Some tiles name no patient or slide. Their neighbours may come from the same slide, "
            "which makes the lab seem to count for more than it does."
        )
    return [patch for patch in patches if patch.lab not in alone], remarks


def _require_enough(patches: list[_Patch], items: Sequence[Item]) -> None:
    labs = {patch.lab for patch in patches}
    if len(labs) < 2 or len(_design(patches).balanced(len(patches), 0)) <= 2 * NEIGHBOURS:
        raise DataError(
            f"{data_name(items)} is too little to compare encoders on. That takes two "
            f"labs with two patients or slides each, and more than {2 * NEIGHBOURS} usable patches "
            "once labs and classes are balanced."
        )


def _design(patches: list[_Patch]) -> Design:
    def coded(keys: list[Hashable]) -> Codes:
        codes = {key: code for code, key in enumerate(dict.fromkeys(keys))}
        return np.array([codes[key] for key in keys], np.intp)

    classes = coded([patch.label for patch in patches]) if patches[0].label else None
    return Design(coded([p.lab for p in patches]), coded([p.case for p in patches]), classes)


def _fitters(items: Sequence[Item], spec: ShiftSpec) -> dict[str, Fitter]:
    """To the labs' pooled stain, which favours none of them, or to HistAuGAN's first domain."""
    fitters: dict[str, Fitter] = {}
    if normalisers := [method for method in spec.methods if method not in ("none", "histaugan")]:
        pooled = as_sample(
            [i for own in by_domain(items).values() for i in evenly(own, _POOLED_IMAGES)]
        )
        fitters = {method: fitter(method, reference=pooled) for method in normalisers}
    if "histaugan" in spec.methods:
        gan = load_histaugan(spec.gan or DEFAULT_GAN)
        fitters["histaugan"] = fitter(
            "histaugan", gan=gan, domain=gan.domains[0], device=spec.device
        )
    return fitters


def _fitted(fitters: dict[str, Fitter], slide: list[Item]) -> list[tuple[Restainer, ...]]:
    """A slide on which a method fails keeps its stain."""
    sample = cache(lambda: as_sample(evenly(slide, _FITTED_IMAGES)))
    fits: list[tuple[Restainer, ...]] = []
    for method in fitters.values():
        try:
            fits.append((method(sample()),))
        except (NoTissueError, SlideError, StainError):
            fits.append(())
    return fits
