"""Commands that judge, describe and export models."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from stainshift.cli import options
from stainshift.cli.progress import with_bar


def evaluate(
    model: options.Model,
    data: options.Data,
    against: Annotated[
        str | None, Option(metavar="MODEL", help="Compare with this model on the same patches.")
    ] = None,
    mpp: options.Mpp = None,
    as_json: options.Json = False,
    out: Annotated[Path | None, Option(help="An .html report; JSON goes beside it.")] = None,
    group: options.Groups = None,
    positive: options.Positive = None,
    share: options.Share = None,
    slide_labels: options.SlideLabels = False,
    device: options.Device = "auto",
    encoding: options.Encoding = None,
    trust: options.Trust = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Score a model on labelled tiles or slides, by patch and by slide."""
    from stainshift.data.loading import load_data

    items = load_data(data, mpp, encoding)
    rules = options.label_rules(group, positive, share, slide_labels)

    from stainshift.evaluation.evaluate import iter_evaluate
    from stainshift.models.classifier import load_classifier

    models = [load_classifier(each, trust) for each in (model, against) if each]
    result = with_bar(iter_evaluate(models, items, out, rules, device, overwrite))
    assert result
    if as_json:
        echo(json.dumps(result.summary))
        return
    echo("\n".join([*result.lines(), "Recall by patch:"]))
    for name, recall in result.scores.recall.items():
        echo(f"  {recall:.3f}  {name}")
    if out:
        echo(f"Wrote {out} and {out.with_suffix('.json')}.")


def export(
    model: options.Model,
    out: Annotated[Path, Option(help="Folder for the exported model.")],
    overwrite: options.Overwrite = False,
) -> None:
    """Write a model as WSInfer and its QuPath extension need it."""
    from stainshift.models.wsinfer import export_model

    export_model(model, out, overwrite)
    echo(f"Wrote {out}.")


def context(
    model: Annotated[Path, Argument(metavar="MODEL", help="A model's folder.")],
    data: options.Data,
    mpp: options.Mpp = None,
    encoding: options.Encoding = None,
    trust: options.Trust = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Record what a model's training data looks like in its config.json."""
    from stainshift.training.context import update_context

    update_context(model, data, mpp=mpp, encoding=encoding, trust=trust, overwrite=overwrite)
    echo(f"Updated {model}.")
