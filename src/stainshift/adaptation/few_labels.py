"""The last step of adapting, if the new lab has a few labels: the head learns from them."""

import copy
from collections import Counter
from collections.abc import Generator
from pathlib import Path

import numpy as np
import torch
from torch import nn

from stainshift.adaptation.head_fit import refit_head
from stainshift.adaptation.method import Adapted, Method, Problem
from stainshift.adaptation.spec import AdaptSpec
from stainshift.core.errors import DataError, ModelError
from stainshift.core.progress import Progress
from stainshift.data.given_labels import GivenLabels, labels_in
from stainshift.data.items import Item, data_name
from stainshift.data.label_rules import LabelRules
from stainshift.data.labelled import LabelledPatches
from stainshift.data.patch_sets import Indices
from stainshift.data.sampling import PatchLocations
from stainshift.inference.cached import cached_features
from stainshift.inference.cohort import Scored, score_located
from stainshift.models.calls import call_indices
from stainshift.models.classifier import Classifier
from stainshift.models.head import Head
from stainshift.review.answered import answered_patches
from stainshift.review.answers import WORDS
from stainshift.training.loop import Losses

# Patches of one outline are much alike. More would let one slide outweigh all that the model knew.
_PER_SLIDE_AND_CLASS = 128


class LabelsOnly(Method):
    """Adapting to the same patches again would take minutes, and undo earlier labels."""

    @staticmethod
    def suits(problem: Problem) -> bool:
        facts = problem.model.config.context.adaptation
        is_new_source = problem.source is not None and not facts.get("source_patches")
        is_same = facts.get("target") == problem.target.digest and not is_new_source
        return is_same and problem.settings.method == "auto"

    def result(self) -> Adapted:
        return Adapted(remark="It had been adapted to this lab's look already.")


def read_labels(spec: AdaptSpec, model: Classifier, rules: LabelRules) -> GivenLabels | None:
    """Whatever is wrong with them shows here, before the long work."""
    if (data := spec.labels) is None:
        return None
    if model.head.weight is None:
        raise ModelError(f"{model.name} does not end in a linear layer that labels could teach.")
    if spec.key and isinstance(data, Path):
        labels = answered_patches(data, spec.key, spec.load(spec.target), rules)
    else:
        no_class = {*WORDS.values()} - {*model.classes}
        labels = labels_in(spec.load_labels(), model.patch_shape, rules, spec.quality, no_class)
    owner = data_name(labels.items)
    if not (names := {name for item in labels.items for name in labels.locate(item).labels}):
        raise DataError(f"{owner} has no outline that covers most of a patch of tissue.")
    call_indices(model.classes, list(names), owner)
    return labels


def with_labels(
    problem: Problem, adapted: Adapted, labels: GivenLabels
) -> Generator[Progress[Losses], None, tuple[Adapted, LabelledPatches]]:
    """Also all the patches that the result has learned from, with those of its ancestors."""
    config, device = problem.model.config, problem.settings.device
    network, ensemble = adapted.network, adapted.ensemble
    if network is None:
        network, ensemble = problem.model.network, ensemble or config.context.ensemble
    context = config.context.model_copy(update={"ensemble": ensemble})
    config, network = config.model_copy(update={"stainshift": context}), copy.deepcopy(network)
    model = Classifier(problem.model.name, config, network.cpu().eval(), "")
    learned = [context.labelled, LabelledPatches(studies=[labels.study] if labels.study else [])]

    def locate(item: Item) -> PatchLocations:
        found = labels.locate(item)
        learned.append(LabelledPatches.on(found.slide, found.boxes))
        return _thinned(found)

    scored = Scored()
    for step in score_located([model], labels.items, locate, device, keeps_features=True):
        scored = step.result
        yield Progress("Learning from the labels", step.done, step.total, {})
    owner = data_name(labels.items)
    if not scored.items:
        raise DataError(f"{owner} has no usable labelled patch.")
    calls = call_indices(model.classes, scored.labels, owner)
    target = cached_features(model.predictor(device), problem.target)
    _set_head(network, refit_head(model.head, target, scored.features, calls, bool(labels.study)))
    remark = _remark(problem.names, np.bincount(calls, minlength=len(problem.names)), labels)
    result = Adapted(problem.feeder.placed(network), ensemble, f"{adapted.remark} {remark}".strip())
    return result, LabelledPatches.joined(learned)


def _thinned(found: PatchLocations) -> PatchLocations:
    seen, kept = Counter[str | None](), []
    for row in np.random.default_rng(0).permutation(len(found)):
        seen[found.labels[row]] += 1
        kept += [row] * (seen[found.labels[row]] <= _PER_SLIDE_AND_CLASS)
    return found.only(sorted(kept))


@torch.no_grad()
def _set_head(network: nn.Module, head: Head) -> None:
    last = getattr(network, "get_classifier")()  # noqa: B009
    last.weight.copy_(torch.as_tensor(head.weight).view_as(last.weight))
    last.bias.copy_(torch.as_tensor(head.bias))


def _remark(names: list[str], counts: Indices, labels: GivenLabels) -> str:
    given = ", ".join(f"{count} {name}" for name, count in zip(names, counts, strict=True) if count)
    missing = ", ".join(name for name, count in zip(names, counts, strict=True) if not count)
    return (
        f"It learned from {counts.sum()} labelled patches ({given}), which audits and "
        "evaluations will leave out."
        + f" No patch was labelled {missing}." * bool(missing)
        + f" {labels.unlabelled} more got no class." * bool(labels.unlabelled)
    )
