"""Commands that make, judge, describe and export models."""

import json
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import echo

from stainshift.adaptation.spec import AdaptSpec
from stainshift.cli.commands import Json
from stainshift.cli.running import run, worker_for
from stainshift.core.options import Encoding, ForceMpp, Mpp, Option, Overwrite, Trust
from stainshift.data.spec import DataArgument
from stainshift.evaluation.spec import EvaluateSpec
from stainshift.models.spec import ModelArgument
from stainshift.parallel.start_up import keep_freed_memory
from stainshift.training.run_files import run_path
from stainshift.training.spec import GanSpec, TrainSpec

_CUTTING = "stainshift.data.patch_sets"  # Workers only cut the patches, and need no torch.


def train(spec: TrainSpec) -> None:
    # A head's slides are encoded in this process.
    with nullcontext() if spec.encoder else worker_for(spec.data, spec.scheduler, _CUTTING):
        from stainshift.models.catalogue import find_classifier
        from stainshift.training.held_out import trained_lines
        from stainshift.training.train import iter_train

        run(iter_train(spec, echo), spec)
    lines = trained_lines(spec.out, find_classifier(spec.out)[1])
    echo("\n".join([*lines, f"Wrote the model to {spec.out}."]))


def train_gan(spec: GanSpec) -> None:
    from stainshift.training.gan import iter_train_gan

    run(iter_train_gan(spec), spec)
    echo(f"Wrote the model to {spec.out}, and its samples and curves to {run_path(spec.out)}.")


def adapt(spec: AdaptSpec) -> None:
    keep_freed_memory()
    with worker_for(spec.target, spec.scheduler, _CUTTING):
        from stainshift.adaptation.adapt import iter_adapt
        from stainshift.models.catalogue import find_classifier
        from stainshift.training.cards import outcome_lines

        run(iter_adapt(spec), spec)
    config = find_classifier(spec.out)[1]
    written = "the model" if config.context.adaptation["is_changed"] else "an unchanged copy"
    echo("\n".join([*outcome_lines(config), config.notice, f"Wrote {written} to {spec.out}."]))


def evaluate(spec: EvaluateSpec, as_json: Json = False) -> None:
    from stainshift.evaluation.evaluate import iter_evaluate
    from stainshift.evaluation.metrics import confusion_lines

    result = run(iter_evaluate(spec), spec)
    assert result
    if as_json:
        echo(json.dumps(result.summary))
        return
    names = ", and then of ".join(str(model["name"]) for model in result.models)
    echo("\n".join([*result.lines(), f"Recall by patch, of {names}:"]))
    for name in result.scores.recall:
        recalls = "  ".join(f"{each.recall[name]:.3f}" for each in result.patches.scores)
        echo(f"  {recalls}  {name}")
    echo("\n".join(confusion_lines(result.scores.classes, result.scores.confusion.tolist())))
    if spec.out:
        echo(f"Wrote {spec.out} and {spec.out.with_suffix('.json')}.")


def export(
    model: ModelArgument,
    out: Annotated[Path, Option("Save as", "Folder for the exported model.")],
    overwrite: Overwrite = False,
) -> None:
    from stainshift.models.wsinfer import export_model

    export_model(model, out, overwrite)
    echo(f"Wrote {out}.")


def context(
    model: Annotated[Path, Option("Model", "A model's folder.", is_argument=True, metavar="MODEL")],
    data: DataArgument,
    mpp: Mpp = None,
    force_mpp: ForceMpp = False,
    encoding: Encoding = None,
    trust: Trust = False,
    overwrite: Overwrite = False,
) -> None:
    from stainshift.training.context import update_context

    update_context(
        model,
        data,
        mpp=mpp,
        force_mpp=force_mpp,
        encoding=encoding,
        trust=trust,
        overwrite=overwrite,
    )
    echo(f"Updated {model}.")
