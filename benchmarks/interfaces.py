"""Every feature through its command, its Python call and its tab, on a small and a large input.

xvfb-run -a python benchmarks/interfaces.py CAMELYON17_FOLDER [FEATURE ...] [--size SIZE ...]
    [--through command call widget]

A command's time includes its start-up. The calls are made in turn by one process that has loaded a
model, and so are the tabs' runs by one window. A job that a tab starts is a command of its own, so
its CPU time and memory are not the window's. A feature that no tab offers has no such row.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import inputs
from peers import WORK, probe

SIZES = {"small": (2, 2048), "large": (4, 4096)}  # slides, and their side in pixels
MODEL = "colon-tissue"
ARGUMENTS = {"adapt": ["model"], "evaluate": ["model", "data"], "export": ["model"]}


def features(table, slide, out):
    """For each feature: its command, its Python call, and the options of both."""
    model = {"model": MODEL}
    data, one = {"data": table, "out": out}, {"slide": slide, "out": f"{out}.png"}
    page, study = {"data": table, "out": f"{out}.html"}, data | {"key": f"{out}.json"}
    labs = {"data": table.replace(".csv", "-labs.csv")}
    return {
        "info": ("info", "open_slide", {"path": slide}),
        "heatmap, one slide": ("heatmap", "heatmap_cohort", data | model | {"data": slide}),
        "heatmap": ("heatmap", "heatmap_cohort", data | model),
        "features": ("features", "features_cohort", data | {"encoder": MODEL}),
        "patches": ("patches", "export_patches", data),
        "similar": ("similar", "find_similar", {"slide": slide, "at": [900, 900]}),
        "compare": ("compare", "compare_stains", one | {"reference": "centre-2"}),
        "gallery": ("gallery", "gallery", one),
        "restain": ("restain", "restain", data | {"reference": "centre-2"}),
        "shift --model": ("shift", "shift", page | model),
        "shift --encoder": ("shift", "shift", page | labs | {"encoders": [MODEL]}),
        "shift": ("shift", "shift", page),
        "train": ("train", "train", data | {"steps": 20}),
        "train --encoder": ("train", "train", data | {"encoder": MODEL}),
        "train-gan": ("train-gan", "train_gan", data | {"steps": 20}),
        "adapt": ("adapt", "adapt", model | {"target": table, "out": out, "steps": 20}),
        "evaluate": ("evaluate", "evaluate", model | page),
        "evaluate --against": ("evaluate", "evaluate", model | page | {"against": MODEL}),
        "export": ("export", "export_model", model | {"out": out}),
        "review new": ("review new", "new_review", study | {"methods": ["spcn"]}),
        "review audit": ("review audit", "new_audit", study | model | {"against": MODEL}),
        "review label": ("review label", "new_labelling", study | model),
    }


def cohort(folder, size):
    """A table of slides, each paved with one hospital's tissue. The labels are arbitrary."""
    count, side = SIZES[size]
    slides = [inputs.real_slide(folder / f"centre-{n}", side, 0.5) for n in range(4)]
    # Encoders are compared between labs of two slides or more.
    labs = "".join(f"{path},{n // 2}\n" for n, path in enumerate(slides))
    (WORK / f"interfaces-{size}-labs.csv").write_text(f"path,site\n{labs}")
    rows = [f"{path},{n},{n},{['stroma', 'tumour'][n % 2]}\n" for n, path in enumerate(slides)]
    (table := WORK / f"interfaces-{size}.csv").write_text(
        f"path,patient,site,label\n{''.join(rows[:count])}"
    )
    return str(table), str(slides[0])


def command_words(command, options):
    by_position = ARGUMENTS.get(command, [next(iter(options))])
    words = [*command.split(), *(options[name] for name in by_position)]
    for name, value in options.items():
        if name not in by_position:
            flag = f"--{name[:-1] if name in ('methods', 'encoders') else name}"
            words += [flag, *(value if isinstance(value, list) else [value])]
    return [str(word) for word in words]


def through_commands(chosen, table, slide, scratch):
    costs = {}
    for feature, (command, _, options) in chosen.items():
        variables = os.environ | {"STAINSHIFT_HOME": tempfile.mkdtemp(dir=scratch)}
        words = [sys.executable, "-m", "stainshift", *command_words(command, options)]
        start = time.perf_counter()
        process = subprocess.Popen(words, stdout=subprocess.DEVNULL, env=variables)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise RuntimeError(f"{words} failed")
        cpu = usage.ru_utime + usage.ru_stime
        costs[feature] = time.perf_counter() - start, cpu, usage.ru_maxrss / 1e6
    return costs


def through_calls(chosen, table, slide, scratch):
    calls = {feature: entry[1:] for feature, entry in chosen.items()}
    return probe(None, "calls.py", json.dumps(calls))


def through_widgets(chosen, table, slide, scratch):
    return probe(None, "tabs.py", table, slide, *chosen, variables={"STAINSHIFT_HOME": scratch})


INTERFACES = {"command": through_commands, "call": through_calls, "widget": through_widgets}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("features", nargs="*", default=list(features("", "", "")))
    parser.add_argument("--size", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--through", nargs="+", choices=INTERFACES, default=list(INTERFACES))
    asked = parser.parse_args()
    print("| Feature | Input | Through | Seconds | CPU seconds | Largest process, GB |")
    print("|---" * 6 + "|")
    for size, through in itertools.product(asked.size, asked.through):
        data = cohort(asked.folder.absolute(), size)
        with tempfile.TemporaryDirectory() as scratch:
            chosen = {
                name: features(*data, f"{scratch}/out-{number}")[name]
                for number, name in enumerate(asked.features)
            }
            costs = INTERFACES[through](chosen, *data, scratch)
        for name, (seconds, cpu, gb) in costs.items():
            row = f"| {name} | {size} | {through} | {seconds:.1f} | {cpu:.1f} | {gb:.2f} |"
            print(row, flush=True)


if __name__ == "__main__":
    main()
