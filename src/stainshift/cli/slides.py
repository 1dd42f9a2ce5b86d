"""The command that describes a slide. It imports little, so that it is quick."""

import json

from typer import echo

from stainshift.cli.commands import Json
from stainshift.core.options import Mpp, SlideFile


def info(slide: SlideFile, as_json: Json = False, mpp: Mpp = None) -> None:
    from stainshift.slides.formats import open_slide

    facts = open_slide(slide, mpp).info()
    if as_json:
        echo(json.dumps(facts))
        return
    facts["mpp"] = facts["mpp"] or "not recorded"
    facts["downsamples"] = ", ".join(f"{step:g}" for step in facts["downsamples"])
    facts["bounds"] = "{width} x {height} at x={x}, y={y}".format(**facts["bounds"])
    if "scenes" in facts:
        facts["scenes"] = ", ".join(map(str, facts["scenes"]))
    for name, value in facts.items():
        echo(f"{name:<12} {value}")
