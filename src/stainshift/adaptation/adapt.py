"""From a model and a new lab's slides to an adapted model folder."""

from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path

import torch
from torch.nn.functional import one_hot

from stainshift.adaptation.adversarial import Adversarial
from stainshift.adaptation.auto import Auto
from stainshift.adaptation.batch_norm import BatchNorm
from stainshift.adaptation.colour import ColourAugmentation
from stainshift.adaptation.ensemble import NormalisationEnsemble
from stainshift.adaptation.few_labels import LabelsOnly, read_labels, with_labels
from stainshift.adaptation.generate import GenerateToAdapt
from stainshift.adaptation.method import Adapted, Method, Problem
from stainshift.adaptation.self_training import SelfTraining
from stainshift.adaptation.siamese import Siamese
from stainshift.adaptation.spec import AdaptSpec
from stainshift.core.errors import OptionError, option
from stainshift.core.output import require_free, require_not_input
from stainshift.core.progress import Progress, finish
from stainshift.core.provenance import provenance
from stainshift.data.items import Item
from stainshift.data.loading import Data
from stainshift.data.patch_sets import cut_patches
from stainshift.data.sampling import unlabelled
from stainshift.models.classifier import Classifier, ClassifierLike, load_classifier, load_plain
from stainshift.models.saving import save_model
from stainshift.parallel.native_threads import sharing_cores
from stainshift.parallel.workers import Cluster
from stainshift.training.batches import Feeder
from stainshift.training.cards import adapted_card
from stainshift.training.context import data_context
from stainshift.training.loop import Losses, run_steps, seeded
from stainshift.training.runs import RunFolder

METHODS: dict[str, type[Method]] = {
    "auto": Auto,
    "self-training": SelfTraining,
    "batch-norm": BatchNorm,
    "adversarial": Adversarial,
    "siamese": Siamese,
    "generate-to-adapt": GenerateToAdapt,
    "colour-augmentation": ColourAugmentation,
    "macenko": NormalisationEnsemble,
    "spcn": NormalisationEnsemble,
}
MAX_TARGET_PATCHES = 4096
_SOURCE_PATCHES_PER_CLASS = 4096
_HINT_PATCHES = 512
_RECORDED = {"method", "steps", "batch_size", "learning_rate", "references", "pair_head", "seed"}


@sharing_cores
def iter_adapt(spec: AdaptSpec) -> Iterator[Progress[Losses]]:
    """Reports into the run folder beside the model, and resumes from there if it was stopped."""
    model, target, source = load_plain(spec.model), spec.load(spec.target), spec.load_source()
    out, overwrite, cluster = spec.out, spec.overwrite, Cluster(spec.scheduler)
    given = model.folder, spec.labels, spec.key
    require_not_input([out], [each for each in given if isinstance(each, Path)])
    require_free(out, overwrite)
    if METHODS[spec.method].needs_source and not source:
        raise OptionError(f"The {spec.method} method needs the {option('source')} data.")
    if model.config.context.encoder and not METHODS[spec.method].adapts_heads:
        raise OptionError(
            f"The {spec.method} method would change the frozen encoder of {model.name}. "
            f"Set {option('method')} to auto."
        )
    shape, rules = model.patch_shape, spec.label_rules or model.config.context.labels
    labelled, labels = None, read_labels(spec, model, rules)
    if source:
        labelled = yield from cut_patches(
            source, shape, rules, _SOURCE_PATCHES_PER_CLASS, cluster, spec.quality
        )
    target = unlabelled(target)[:MAX_TARGET_PATCHES]
    patches = yield from cut_patches(target, shape, None, MAX_TARGET_PATCHES, cluster, spec.quality)
    patches = patches.sample(MAX_TARGET_PATCHES)
    problem = Problem(model, Feeder(model.config, spec.device), spec, patches, labelled)
    chosen = spec.model_dump(include=_RECORDED) | {"labels": rules.model_dump(), "device": None}
    inputs = {
        "model": model.digest,
        "target": patches.digest,
        "source": labelled and labelled.digest,
    }
    yield Progress("Looking at the new lab", 0, 0, {})
    with seeded(spec.seed):
        is_done = labels and LabelsOnly.suits(problem)
        method = (LabelsOnly if is_done else METHODS[spec.method])(problem)
    with RunFolder(out, chosen | inputs, overwrite) as run:
        done = yield from run_steps(method, method.steps, spec.seed, run, "Adapting")
        yield Progress("Checking the result", 0, 0, {})
        with seeded(spec.seed):
            adapted, learned = method.result(), model.config.context.labelled
        if labels:
            adapted, learned = yield from with_labels(problem, adapted, labels)
        with seeded(spec.seed):
            found = _changed_context(problem, adapted, target) | {"labelled": learned}
        facts = _facts(problem, adapted) | provenance(settings=chosen | {"steps": done})
        context = model.config.context.model_copy(update=found | {"adaptation": facts})
        config = model.config.model_copy(update={"stainshift": context})
        card = adapted_card(out.name, config)
        save_model(
            out,
            config,
            model.network if adapted.network is None else adapted.network,
            card,
            overwrite=overwrite,
        )
        run.finish()


def adapt(
    model: ClassifierLike, target: Data, out: str | PathLike[str], **options: object
) -> Classifier:
    """Adapt `model` to `target`, whose labels are never read, and save it as `out`.

    The options are the fields of `AdaptSpec`.
    """
    finish(iter_adapt(AdaptSpec.of(model=model, target=target, out=out, **options)))
    return load_classifier(Path(out))


def _changed_context(
    problem: Problem, adapted: Adapted, target: Sequence[Item]
) -> dict[str, object]:
    if adapted.network is None:
        return {"ensemble": adapted.ensemble or problem.model.config.context.ensemble}
    # The model now belongs to the new lab: that is the stain to normalise to, and to compare with.
    found = data_context(target, problem.target, adapted.network, problem.feeder)
    return found | {"ensemble": adapted.ensemble}


def _facts(problem: Problem, adapted: Adapted) -> dict[str, object]:
    left_out = problem.target.left_out
    facts: dict[str, object] = {
        "original": problem.model.description(),
        "is_changed": adapted.network is not None or adapted.ensemble is not None,
        "remark": adapted.remark
        + f" {left_out} unreadable file(s) were left out." * bool(left_out),
        "target": problem.target.digest,
        "target_patches": len(problem.target),
        "source_patches": len(problem.source or ()),
    }
    if adapted.network is not None:
        some, networks = (
            problem.target.sample(_HINT_PATCHES),
            (problem.model.network, adapted.network),
        )
        calls = torch.stack([problem.feeder.score(each, some)[1].argmax(1) for each in networks])
        shares = one_hot(calls, len(problem.names)).float().mean(1).T.tolist()
        facts["hints"] = {
            "changed_calls": (calls[0] != calls[1]).float().mean().item(),
            "shares": dict(zip(problem.names, shares, strict=True)),
        }
    return facts
