"""Whether the panel keeps answering. Run it on an idle machine that has a display:

xvfb-run -a -s "-screen 0 1920x1200x24" python benchmarks/panel.py [SLIDE ...]

With no slides of your own, it takes synthetic ones of up to 100,000 px.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import inputs
from peers import probe

from stainshift.samples.cohort import sample_slide

LISTED = 2000
STALL, SWITCH, LISTING = 0.1, 0.3, 2  # the targets, in seconds


def main(slides):
    sizes = (6144, "lab-a"), (100_000, "lab-a"), (6144, "lab-b")
    slides = slides or [inputs.slide(side, side, lab) for side, lab in sizes]
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "slides")).mkdir()
        for number in range(LISTED):
            if number % 1000 == 0:  # A file system limits the links to one file.
                first = shutil.copy(sample_slide("lab-a"), Path(scratch, f"{number}.tiff"))
            os.link(first, folder / f"case-{number}.tiff")
        variables = {"STAINSHIFT_HOME": f"{scratch}/home"}
        steps = probe(None, "panel.py", folder, *slides, variables=variables)

    print("| Step | Seconds | Longest stall | Missed |\n|---|---|---|---|")
    for name, step in steps.items():
        limit = {"Switch": SWITCH, "List": LISTING}.get(name.split()[0], float("inf"))
        misses = {"time": step["seconds"] > limit, "stall": step["stall"] > STALL}
        missed = ", ".join(what for what, is_missed in misses.items() if is_missed)
        print(f"| {name} | {step['seconds']:.2f} | {step['stall']:.2f} | {missed} |")


if __name__ == "__main__":
    main([Path(each).absolute() for each in sys.argv[1:]])
