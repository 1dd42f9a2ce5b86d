"""Whole cohorts, and each feature on a usual input and one ten times as large.

python benchmarks/cohorts.py [cohort features]
"""

import shutil
import tempfile
from pathlib import Path

import inputs
import pandas as pd
from peers import WORK, command_cost, report, run_measured, run_parts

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


if __name__ == "__main__":
    run_parts(cohort, features)
