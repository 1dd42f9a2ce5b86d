"""Every feature through its command and its Python call, on a small and a large input.

python benchmarks/interfaces.py CAMELYON17_FOLDER [FEATURE ...] [--size ...] [--through ...]

Each measurement has a fresh process and empty caches of patches and features. A command's time
includes its start-up. A call is made in a process that has already loaded a model.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import inputs
from peers import WORK

SIZES = {"small": (2, 2048), "large": (4, 6144)}  # slides, and their side in pixels
MODEL = "colon-tissue"
ARGUMENTS = {"adapt": ["model"], "evaluate": ["model", "data"], "export": ["model"]}


def features(table, slide, out):
    """For each feature: its command, its Python call, and the options of both."""
    model = {"model": MODEL}
    data, one = {"data": table, "out": out}, {"slide": slide, "out": f"{out}.png"}
    page, study = {"data": table, "out": f"{out}.html"}, data | {"key": f"{out}.json"}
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
        "shift": ("shift", "shift", page),
        "train": ("train", "train", data | {"steps": 20}),
        "train --encoder": ("train", "train", data | {"encoder": MODEL}),
        "train-gan": ("train-gan", "train_gan", data | {"steps": 20}),
        "adapt": ("adapt", "adapt", model | {"target": table, "out": out, "steps": 20}),
        "evaluate": ("evaluate", "evaluate", model | page),
        "export": ("export", "export_model", model | {"out": out}),
        "review new": ("review new", "new_review", study | {"methods": ["spcn"]}),
        "review audit": ("review audit", "new_audit", study | model | {"against": MODEL}),
        "review label": ("review label", "new_labelling", study | model),
    }


def cohort(folder, size):
    """A table of slides, each paved with one hospital's tissue. The labels are arbitrary."""
    count, side = SIZES[size]
    slides = [inputs.real_slide(folder / f"centre-{n}", side, 0.5) for n in range(count)]
    rows = [f"{path},{n},{n},{['stroma', 'tumour'][n % 2]}\n" for n, path in enumerate(slides)]
    (table := WORK / f"interfaces-{size}.csv").write_text(
        f"path,patient,site,label\n{''.join(rows)}"
    )
    return str(table), str(slides[0])


def command_words(command, options):
    by_position = ARGUMENTS.get(command, [next(iter(options))])
    words = [*command.split(), *(options[name] for name in by_position)]
    for name, value in options.items():
        if name not in by_position:
            flag = "--method" if name == "methods" else f"--{name}"
            words += [flag, *(value if isinstance(value, list) else [value])]
    return [str(word) for word in words]


def cpu_seconds():
    """Of this process and the workers that it has ended."""
    return sum(os.times()[:4])


def time_call(name, options):
    """What the measured process runs."""
    import stainshift

    stainshift.load_classifier(MODEL)
    start, cpu = time.perf_counter(), cpu_seconds()
    getattr(stainshift, name)(**json.loads(options))
    print(time.perf_counter() - start, cpu_seconds() - cpu)


def measure(arguments, home, times_itself):
    """Wall seconds, CPU seconds, and the peak memory of the largest process in GB."""
    variables = os.environ | {"STAINSHIFT_HOME": home}
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *arguments],
        stdout=subprocess.PIPE,
        env=variables,
        cwd=Path(__file__).parent,
    ) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{arguments} failed")
    times = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    return *(map(float, printed.split()[-2:]) if times_itself else times), usage.ru_maxrss / 1e6


def cost(feature, through, table, slide):
    with tempfile.TemporaryDirectory() as scratch:
        command, call, options = features(table, slide, f"{scratch}/out")[feature]
        program = f"import interfaces; interfaces.time_call({call!r}, {json.dumps(options)!r})"
        arguments = {
            "command": ["-m", "stainshift", *command_words(command, options)],
            "call": ["-c", program],
        }
        wall, cpu, gb = measure(arguments[through], f"{scratch}/home", through != "command")
    return f"{wall:.1f} s, {cpu:.1f} CPU s, {gb:.2f} GB"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("features", nargs="*", default=list(features("", "", "")))
    parser.add_argument("--size", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--through", nargs="+", default=["command", "call"])
    chosen = parser.parse_args()
    cohorts = {size: cohort(chosen.folder.absolute(), size) for size in chosen.size}
    columns = [(size, through) for size in chosen.size for through in chosen.through]
    print("| Feature |", *(f"{size}, {through} |" for size, through in columns))
    for feature in chosen.features:
        costs = (f"{cost(feature, through, *cohorts[size])} |" for size, through in columns)
        print(f"| {feature} |", *costs, flush=True)


if __name__ == "__main__":
    main()
