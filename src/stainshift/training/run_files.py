"""The files of a run folder that others watch."""

import csv
from pathlib import Path

CURVES, SAMPLES = "losses.csv", "samples"
HELD_OUT, MISTAKES = "held-out.json", "mistakes.png"


def run_path(out: Path) -> Path:
    return out.absolute().with_name(f"{out.absolute().name}.run")


def read_curves(run: Path) -> dict[str, list[tuple[int, float]]]:
    """The step and value of each point so far."""
    curves: dict[str, list[tuple[int, float]]] = {}
    if (run / CURVES).is_file():
        with (run / CURVES).open(encoding="utf-8", newline="") as file:
            for row in csv.DictReader(file):
                step = int(row.pop("step"))
                for name in filter(row.get, row):
                    curves.setdefault(name, []).append((step, float(row[name])))
    return curves


def latest_samples(run: Path) -> Path | None:
    return max((run / SAMPLES).glob("step-*.png"), default=None)
