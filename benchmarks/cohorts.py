"""Heatmaps of whole cohorts.

python benchmarks/cohorts.py
"""

import tempfile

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


if __name__ == "__main__":
    run_parts(cohort)
