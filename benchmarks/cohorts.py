"""Whole cohorts, and each feature on a usual input and one ten times as large.

python benchmarks/cohorts.py [cohort features learning calls]
"""

import os
import shutil
import tempfile
import time
from pathlib import Path

import inputs
import pandas as pd
from peers import WORK, command_cost, report, run_measured, run_parts

import stainshift

SIDE = 6144


def cohort_of(count):
    """Links to one slide, which the product takes for slides of their own."""
    folder = WORK / f"cohort-{count}"
    if not folder.exists():
        folder.mkdir()
        for number in range(count):
            (folder / f"{number}.tiff").hardlink_to(inputs.slide(SIDE, SIDE))
    return folder


def cohort():
    """Whole commands, start-up included. The large slide has the area of 20."""
    large = round(SIDE * 20**0.5)
    data = {1: inputs.slide(large, large), 20: cohort_of(20), 200: cohort_of(200)}
    costs, rates = {}, {}
    with tempfile.TemporaryDirectory() as scratch:
        for count, slides in data.items():
            run = "heatmap", slides, "--model", "colon-tissue", "--out", f"{scratch}/{count}"
            costs[count] = seconds, gb = run_measured(*run, "--precision", "float32")
            rates[count] = pd.read_csv(f"{scratch}/{count}/slides.csv").patches.sum() / seconds
            report(f"{count} slide(s)", f"{seconds:.0f} s, {rates[count]:.0f}/s, {gb:.2f} GB")
        report("A second run over 200", command_cost(*run, "--precision", "float32"))
    report("Throughput of 20 slides against one", "", "", rates[20] / rates[1])
    for index, name in enumerate(("Time", "Peak memory")):
        report(f"{name} of 200 against 20", "", "", costs[200][index] / costs[20][index])


def features():
    model, other = ("--model", "colon-tissue"), ("--against", "colon-tissue")
    for size, data in (("2 slides", cohort_of(2)), ("20 slides", cohort_of(20))):
        out = Path(tempfile.mkdtemp())
        rows = "".join(f"{path},{path.stem},stroma\n" for path in data.iterdir())
        (out / "labels.csv").write_text(f"path,patient,label\n{rows}")
        study = "--out", out / "study", "--key", out / "key"
        audit = "--out", out / "audit", "--key", out / "audit-key"
        runs = {
            "restain": ("restain", data, "--reference", "centre-0", "--out", out / "restained"),
            "shift --model": ("shift", data, *model, "--out", out / "shift.html"),
            "evaluate": ("evaluate", "colon-tissue", out / "labels.csv"),
            "review new": ("review", "new", data, "--method", "spcn", *study),
            "review audit": ("review", "audit", data, *model, *other, *audit),
        }
        for name, arguments in runs.items():
            report(f"{name}, {size}", command_cost(*arguments))
        shutil.rmtree(out)


def learning():
    """The patch cache starts empty. Training takes few steps, since a step's time is fixed."""
    for count in (2, 20):
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["STAINSHIFT_HOME"], data, out = scratch, cohort_of(count), Path(scratch)
            rows = "".join(f"{path},{int(path.stem) % 2}\n" for path in data.iterdir())
            (out / "labels.csv").write_text(f"path,label\n{rows}")
            train = "train", out / "labels.csv", "--steps", 20, "--out", out / "trained"
            report(f"train, {count} slides", command_cost(*train))
            adapt = "adapt", "colon-tissue", "--target", data, "--out", out / "adapted"
            report(f"adapt, {count} slides", command_cost(*adapt))
            del os.environ["STAINSHIFT_HOME"]


def calls():
    """In a process that has torch loaded, as napari has after its first model."""
    model = stainshift.load_classifier("colon-tissue")
    for count in (2, 20):
        data, out = cohort_of(count), Path(tempfile.mkdtemp())
        for call, *arguments, options in (
            (stainshift.restain, out / "restained", {"reference": "centre-0"}),
            (stainshift.shift, out / "shift.html", {"model": model}),
            (stainshift.new_review, out / "study", out / "key", ["spcn"], {}),
        ):
            start = time.perf_counter()
            call(data, *arguments, **options)
            report(f"{call.__name__}(), {count} slides", f"{time.perf_counter() - start:.1f} s")
        shutil.rmtree(out)


if __name__ == "__main__":
    run_parts(cohort, features, learning, calls)
