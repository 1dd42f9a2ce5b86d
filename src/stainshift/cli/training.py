"""Commands that train and adapt classifiers."""

from pathlib import Path
from typing import Annotated

from typer import Option, echo

from stainshift.cli import options
from stainshift.cli.jobs import as_job, leave_in_background
from stainshift.core.bundled import DEFAULT_GAN
from stainshift.methods import ADAPTATIONS, AUGMENTATIONS

Out = Annotated[Path, Option(help="Folder for the model. Progress goes to OUT.run.")]
Steps = Annotated[int | None, Option(help="Steps of training.")]
BatchSize = Annotated[int | None, Option(help="Patches in each step.")]
LearningRate = Annotated[float | None, Option(help="The optimiser's highest rate.")]
CutOn = Annotated[str | None, Option(metavar="ADDRESS", help="Cut patches on this Dask cluster.")]


def train(
    data: options.Data,
    out: Out,
    recipe: Annotated[
        str, Option(help="default, ren or wagner. Options below change it.")
    ] = "default",
    arch: Annotated[str | None, Option(help="Any timm backbone, or ren_alexnet.")] = None,
    augment: Annotated[str | None, Option(help=", ".join(AUGMENTATIONS) + ".")] = None,
    gan: options.Gan = DEFAULT_GAN,
    mpp: options.Mpp = None,
    seed: options.Seed = 0,
    group: options.Groups = None,
    positive: options.Positive = None,
    share: options.Share = None,
    slide_labels: options.SlideLabels = False,
    patch_size: Annotated[
        int | None, Option(help="Side of a patch cut from slides, in px.")
    ] = None,
    patch_mpp: Annotated[float | None, Option(help="µm per pixel of those patches.")] = None,
    input_size: Annotated[int | None, Option(help="Side of the network's input.")] = None,
    pretrained: Annotated[bool | None, Option(help="Download ImageNet weights.")] = None,
    steps: Steps = None,
    batch_size: BatchSize = None,
    learning_rate: LearningRate = None,
    balance: Annotated[str | None, Option(help="Even out classes: sample, weight, none.")] = None,
    erasing: Annotated[bool | None, Option(help="Random erasing.")] = None,
    validation: Annotated[
        float | None, Option(help="Share of the patients to hold out, and stop early by.")
    ] = None,
    patience: Annotated[int | None, Option(help="Checks without gain before stopping.")] = None,
    tissue: Annotated[str | None, Option(help="What the model is for, such as colon.")] = None,
    device: options.Device = "auto",
    scheduler: CutOn = None,
    encoding: options.Encoding = None,
    background: options.Background = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Train a patch classifier on labelled tiles or slides. Run it again to resume."""
    from stainshift.data.label_rules import LabelRules
    from stainshift.data.loading import load_data
    from stainshift.parallel.workers import Cluster
    from stainshift.training.settings import TrainSettings

    items = load_data(data, mpp, encoding)
    settings = TrainSettings(
        recipe=recipe,
        arch=arch,
        pretrained=pretrained,
        augment=augment,
        gan=gan,
        erasing=erasing,
        balance=balance,
        validation=validation,
        patience=patience,
        steps=steps,
        batch_size=batch_size,
        learning_rate=learning_rate,
        input_size=input_size,
        patch_size=patch_size,
        patch_mpp=patch_mpp,
        labels=options.label_rules(group, positive, share, slide_labels) or LabelRules(),
        tissue=tissue,
        seed=seed,
        device=device,
    )
    leave_in_background(background, out)

    from stainshift.training.train import iter_train

    as_job(iter_train(items, out, settings, overwrite, Cluster(scheduler)), out)
    echo(f"Wrote the model to {out}.")


def adapt(
    model: options.Model,
    target: Annotated[Path, Option(metavar="DATA", help="The new lab. Labels are never read.")],
    out: Out,
    source: Annotated[
        Path | None, Option(metavar="DATA", help="The model's labelled training data.")
    ] = None,
    method: Annotated[str, Option(help=", ".join(ADAPTATIONS) + ".")] = "auto",
    mpp: Annotated[
        float | None, Option(help="µm per pixel of the target, and of a source that records none.")
    ] = None,
    source_mpp: Annotated[float | None, Option(help="µm per pixel of the source.")] = None,
    seed: options.Seed = 0,
    steps: Steps = None,
    batch_size: BatchSize = None,
    learning_rate: LearningRate = None,
    references: Annotated[int | None, Option(help="Size of an ensemble. Default: 10.")] = None,
    pair_head: Annotated[
        str, Option(help="Of siamese: difference, or concatenated as in the paper.")
    ] = "difference",
    group: options.Groups = None,
    positive: options.Positive = None,
    share: options.Share = None,
    slide_labels: options.SlideLabels = False,
    device: options.Device = "auto",
    scheduler: CutOn = None,
    encoding: options.Encoding = None,
    background: options.Background = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Adapt a model to a new lab, without labels. Run it again to resume."""
    from stainshift.data.loading import load_data, load_source
    from stainshift.parallel.workers import Cluster
    from stainshift.training.settings import AdaptSettings

    items = load_data(target, mpp, encoding), load_source(source, source_mpp, mpp, encoding)
    rules = options.label_rules(group, positive, share, slide_labels)
    settings = AdaptSettings(
        method, steps, batch_size, learning_rate, references, pair_head, rules, seed, device
    )
    leave_in_background(background, out)

    from stainshift.adaptation.adapt import iter_adapt
    from stainshift.models.catalogue import find_classifier
    from stainshift.models.classifier import load_plain
    from stainshift.training.cards import outcome_lines

    as_job(
        iter_adapt(load_plain(model), *items, out, settings, overwrite, Cluster(scheduler)),
        out,
    )
    echo("\n".join([*outcome_lines(find_classifier(out)[1]), f"Wrote the model to {out}."]))
