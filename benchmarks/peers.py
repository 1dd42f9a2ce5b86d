"""Each group of peers lives in an environment of its own, made on first use."""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).parent
WORK = Path(os.environ.get("STAINSHIFT_BENCHMARK_FOLDER", HERE / ".work"))

REQUIREMENTS = {
    "wsinfer": [
        *("wsinfer==0.6.1", "zarr<3", "tiffslide<3", "tifffile<2025.5.21", "numcodecs<0.16"),
        *("openslide-python", "openslide-bin"),
    ],
    "lazyslide": ["lazyslide==0.13.0"],
    "napari-wsi": ["napari-wsi==1.3.0", "napari", "openslide-python", "openslide-bin"],
    # Its dependencies include a package that reports on its use.
    "openvino": ["--no-deps", "openvino"],
    "stains": [
        *("staintools==2.1.2", "spams-bin", "torchstain==1.4.1", "macenko-pca==1.0.4"),
        *("torch", "torchvision", "matplotlib"),
    ],
}


def python_of(environment):
    """`None` is this environment."""
    if environment is None:
        return sys.executable
    folder = WORK / "environments" / environment
    python = folder / ("Scripts" if os.name == "nt" else "bin") / "python"
    if not (folder / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        install = [python, "-m", "pip", "install", "--quiet", "--no-compile"]
        subprocess.run([*install, *REQUIREMENTS[environment]], check=True)
        (folder / "ready").touch()
    return python


def probe(environment, script, *arguments, variables=None):
    """Run one of `probes/` in a fresh process, and return the JSON of its last line."""
    command = [python_of(environment), HERE / "probes" / script, *map(str, arguments)]
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | (variables or {})
    )
    if done.returncode:
        raise RuntimeError(f"{script} failed:\n{done.stderr[-3000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def run_measured(*arguments):
    """The wall time of a `stainshift` command, start-up included, and its peak memory in GB."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "stainshift", *map(str, arguments)]
    variables = {"STAINSHIFT_HOME": str(WORK / "home")} | dict(os.environ)
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=variables)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1e6


def command_cost(*arguments, repeats=1):
    seconds, memory = zip(*(run_measured(*arguments) for _ in range(repeats)), strict=True)
    return f"{statistics.median(seconds):.2f} s, {max(memory):.2f} GB"


def report(what, ours, peer="", ratio=None):
    print(f"| {what} | {ours} | {peer} | {f'{ratio:.3g}x' if ratio else ''} |", flush=True)


def run_parts(*parts):
    """Those named on the command line, or all."""
    print("| What | StainShift | Peer | Ratio |\n|---|---|---|---|")
    for part in parts:
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
