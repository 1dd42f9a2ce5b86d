"""The list of commands. Each is imported only when it is asked for, so help is instant.

A command is a function. Its options are the fields of its `spec`, and its other parameters.
"""

from collections.abc import Callable
from importlib import import_module
from inspect import signature
from typing import Annotated, NamedTuple, get_args

from typer import echo
from typer.core import TyperCommand

from stainshift.core.options import Field, Option
from stainshift.jobs.command_line import Values, build_command


class Entry(NamedTuple):
    function: str
    help: str
    is_job: bool = False


_RESUMES = "Run it again to resume."
COMMANDS = {
    "demo": Entry("windows.demo", "See a model fail on another lab's synthetic slide."),
    "view": Entry("windows.view", "Open slides, or saved heatmaps, in napari."),
    "info": Entry("slides.info", "Print a slide's size, resolution, levels and vendor."),
    "heatmap": Entry(
        "cohorts.heatmap",
        "Score every tissue patch of each slide. It writes CSV, GeoJSON, PNG and zarr. "
        "Run it again to go on: finished slides are skipped.",
        is_job=True,
    ),
    "regions": Entry("cohorts.regions", "Merge a heatmap's patches into measured regions."),
    "features": Entry(
        "cohorts.features", f"Encode each slide once, and write its HDF5 file. {_RESUMES}", True
    ),
    "patches": Entry("cohorts.patches", "Cut slides into tiles, with a table of them.", True),
    "similar": Entry("cohorts.similar", "Find the patches that look most like one of a slide."),
    "compare": Entry("stains.compare", "Save one field under several methods as a figure."),
    "restain": Entry("cohorts.restain", "Give slides or tiles the look of another lab.", True),
    "profile": Entry("stains.profile", "Save a stain as a reference that holds no pixels."),
    "train": Entry("models.train", f"Train a classifier on labelled data. {_RESUMES}", True),
    "adapt": Entry(
        "models.adapt", f"Adapt a model to a new lab, with few labels or none. {_RESUMES}", True
    ),
    "evaluate": Entry("models.evaluate", "Score a model on labelled data, by patch and by slide."),
    "export": Entry("models.export", "Write a model as WSInfer and its QuPath extension need it."),
    "context": Entry("models.context", "Record the look of a model's training data in its folder."),
    "train-gan": Entry(
        "models.train_gan", f"Train a HistAuGAN on a folder for each lab. {_RESUMES}", True
    ),
    "gallery": Entry("stains.gallery", "Save one field in HistAuGAN's styles."),
    "shift": Entry("cohorts.shift", "Rank slides by how unusual they look, and compare labs."),
    "review new": Entry("review.new", "Make a study of whether restaining keeps the structure."),
    "review audit": Entry("review.audit", "Make a study of which of two models is better here."),
    "review label": Entry("review.label", "Make a study of the patches that would teach most."),
    "review open": Entry("review.rate", "Rate a study, in a window of its own."),
    "review report": Entry("review.report", "Merge the answers into a page and two CSV tables."),
    "jobs list": Entry("jobs.show", "List the jobs, newest first."),
    "jobs cancel": Entry("jobs.cancel", "Stop a job. It keeps what it has done."),
    "jobs resume": Entry("jobs.resume", "Go on with a job that has stopped, in the background."),
    "jobs run": Entry("jobs.run", ""),  # What a job's own process runs. Without help, it is hidden.
}
GROUPS = {
    "": "Make a model for H&E slides work in another lab, and check it. For research only.",
    "review": "Have a pathologist check results, blinded.",
    "jobs": "List, cancel and resume long runs.",
}

Json = Annotated[bool, Option("JSON", "Print JSON.", flag="json")]
_BACKGROUND = Field("background", bool, False, Option("", "Run it as a job, and return at once."))


def function_of(name: str) -> Callable[..., object]:
    module, _, function = COMMANDS[name].function.partition(".")
    return getattr(import_module(f"stainshift.cli.{module}"), function)


def load_command(name: str) -> TyperCommand:
    entry, function = COMMANDS[name], function_of(name)
    parameters = dict(signature(function).parameters)
    spec_type = parameters.pop("spec").annotation if "spec" in parameters else None
    spec_fields = spec_type.options() if spec_type else {}
    own_fields = [
        Field(each.name, kind, each.default, option)
        for each in parameters.values()
        for kind, option in [get_args(each.annotation)]
    ]

    def run(values: Values) -> None:
        if spec_type:
            spec = spec_type.of(**{name: values.pop(name) for name in spec_fields & values.keys()})
            if values.pop("background", False):
                from stainshift.jobs.background import start_job

                spec.check()
                echo(f"Started the job {start_job(spec).name}. See `stainshift jobs list`.")
                return
            values["spec"] = spec
        function(**values)

    fields = [*spec_fields.values(), *own_fields, *[_BACKGROUND] * entry.is_job]
    return build_command(name, entry.help, fields, run)
