"""Commands that make and judge models."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from stainshift.cli import options
from stainshift.cli.progress import with_bar
from stainshift.methods import AUGMENTATIONS
from stainshift.training.settings import TrainSettings


def train(
    data: options.Data,
    out: Annotated[Path, Option(help="Folder for the model.")],
    arch: Annotated[str, Option(help="Any timm backbone.")] = TrainSettings.arch,
    augment: Annotated[str, Option(help=", ".join(AUGMENTATIONS) + ".")] = TrainSettings.augment,
    gan: options.Gan = "camelyon17",
    mpp: options.Mpp = None,
    seed: options.Seed = 0,
    steps: Annotated[int | None, Option(help="Default: six passes, in 300 to 3000 steps.")] = None,
    input_size: Annotated[int | None, Option(help="Side of the network's input.")] = None,
    pretrained: Annotated[bool, Option(help="Download the backbone's ImageNet weights.")] = True,
    batch_size: Annotated[int, Option(help="Tiles in each step.")] = TrainSettings.batch_size,
    slide_labels: Annotated[
        bool,
        Option("--slide-labels", help="Tiles carry their slide's label, so slides get a vote."),
    ] = False,
    tissue: Annotated[str | None, Option(help="What the model is for, such as colon.")] = None,
    device: options.Device = "auto",
    encoding: options.Encoding = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Train a patch classifier on labelled tiles."""
    from stainshift.cohorts.data import load_data

    items = load_data(data, mpp, encoding)
    settings = TrainSettings(
        arch,
        augment,
        seed,
        steps,
        input_size,
        pretrained,
        tissue,
        device,
        gan,
        batch_size,
        "slide" if slide_labels else "patch",
    )

    from stainshift.training.supervised import iter_train

    with_bar(iter_train(items, out, settings, overwrite))
    echo(f"Wrote the model to {out}.")


def evaluate(
    model: Annotated[str, Argument(metavar="MODEL", help=options.MODEL_HELP)],
    data: options.Data,
    mpp: options.Mpp = None,
    as_json: options.Json = False,
    device: options.Device = "auto",
    encoding: options.Encoding = None,
    trust: options.Trust = False,
) -> None:
    """Score a model on labelled tiles."""
    from stainshift.cohorts.data import load_data

    items = load_data(data, mpp, encoding)

    from stainshift.classify.classifier import load_classifier
    from stainshift.evaluation.tiles import iter_evaluate

    scores = with_bar(iter_evaluate(load_classifier(model, trust), items, device))
    if as_json:
        echo(json.dumps(scores.to_dict()))
        return
    echo(f"Balanced accuracy {scores.balanced_accuracy:.3f}, accuracy {scores.accuracy:.3f}")
    echo(f"Recall, over {len(items)} tiles:")
    for name, recall in scores.recall.items():
        echo(f"  {recall:.3f}  {name}")


def context(
    model: Annotated[Path, Argument(metavar="MODEL", help="A model's folder.")],
    data: options.Data,
    encoding: options.Encoding = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Record the stain of a model's training data in its config.json."""
    from stainshift.training.context import update_context

    update_context(model, data, encoding=encoding, overwrite=overwrite)
    echo(f"Updated {model}.")
