"""The command that describes a slide. It imports little, so that it is quick."""

import json

from typer import echo

from stainshift.cli.commands import Json
from stainshift.core.options import Mpp, SlideFile


def info(slide: SlideFile, as_json: Json = False, mpp: Mpp = None) -> None:
    from stainshift.slides.formats import open_slide

    opened = open_slide(slide, mpp)
    if as_json:
        echo(json.dumps(opened.info()))
        return
    facts = opened.info() | {
        "mpp": opened.mpp or "not recorded",
        "downsamples": [f"{level.downsample:g}" for level in opened.levels],
        "bounds": "{width} x {height} at x={x}, y={y}".format(**opened.bounds._asdict()),
    }
    for name, value in facts.items():
        echo(f"{name:<12} {', '.join(map(str, value)) if isinstance(value, list) else value}")
