"""Stain methods, beside the peers. Run it on an idle machine that has a display:

xvfb-run -a -s "-screen 0 2800x1400x24" python benchmarks/stains.py [PART ...]
"""

import tempfile

import inputs
from peers import WORK, command_cost, probe, report, run_parts
from PIL import Image

import stainshift

PEERS = ["macenko-pca", "torchstain", "torchstain", "staintools", "staintools"]


def picture(lab):
    path = WORK / f"{lab}.png"
    if not path.exists():
        Image.fromarray(
            stainshift.open_slide(inputs.slide(4096, 4096, lab)).read(1024, 1024, 2048, 2048)
        ).save(path)
    return path


def methods():
    images = picture("lab-c"), picture("lab-a")
    ours, theirs = (
        probe(None, "stains.py", "ours", *images),
        probe("stains", "stains.py", "peers", *images),
    )
    for name, peer in zip(ours, PEERS, strict=True):
        times = f"{1e3 * ours[name]:.1f} ms", f"{peer} {1e3 * theirs[name]:.0f} ms"
        report(name, *times, theirs[name] / ours[name])
    first = probe(None, "first_use.py", images[0])
    report(
        "New process: imports and fit; first apply", f"{first['fit']:.2f} s; {first['apply']:.2f} s"
    )


def slider():
    medians = probe(None, "slider.py", inputs.slide(16384, 16384))
    report(
        "Slider to four panes, at four zooms", "; ".join(f"{1e3 * each:.0f} ms" for each in medians)
    )


def commands():
    for side in (2048, 19430):
        with tempfile.TemporaryDirectory() as out:
            run = (
                "restain",
                inputs.slide(side, side),
                "--reference",
                "centre-0",
                "--out",
                f"{out}/a.tiff",
            )
            report(f"stainshift restain, {side} px", command_cost(*run))


if __name__ == "__main__":
    run_parts(methods, slider, commands)
