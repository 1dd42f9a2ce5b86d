"""Reading and heatmaps, beside the peers. Run it on an idle machine that has a display:

xvfb-run -a -s "-screen 0 1920x1200x24" python benchmarks/slides_and_heatmaps.py [PART ...]
"""

import tempfile

import inputs
from peers import command_cost, probe, report, run_parts


def reading():
    slide = inputs.slide(16384, 16384)
    for what, peer, threads in (("tiles", "openslide-python", "1"), ("views", "napari-wsi", "")):
        variables = {"STAINSHIFT_THREADS": threads}
        ours = probe(None, "reading.py", what, "ours", slide, variables=variables)
        theirs = probe("napari-wsi", "reading.py", what, "peer", slide)
        report(
            f"Reading {what}",
            f"{1e3 * ours:.2f} ms",
            f"{peer} {1e3 * theirs:.2f} ms",
            theirs / ours,
        )


def heatmap():
    slide, model = inputs.slide(6144, 6144), inputs.resnet18()
    settings = [(8, 0), (8, 1), (32, 0)]
    on_cpu = {"WSINFER_FORCE_CPU": "1"}
    rates = {
        each: probe("wsinfer", "heatmap_wsinfer.py", slide, model, *each, variables=on_cpu)
        for each in settings
    }
    batch, workers = best = max(rates, key=rates.get)
    peer = f"wsinfer --speedup, batch {batch}, {workers} workers: {rates[best]:.0f}/s"
    for precision in ("float32", "auto"):
        ours = probe(None, "heatmap_ours.py", slide, model, precision)
        title = f"Heatmap, {precision} ({ours['precision']})"
        report(title, f"{ours['rate']:.0f} patches/s", peer, ours["rate"] / rates[best])
    large = probe(None, "heatmap_ours.py", inputs.slide(19430, 19430), model, "auto")
    report("Peak memory; on ten times the area", f"{ours['gb']:.2f} GB; {large['gb']:.2f} GB")


def window():
    slides = inputs.slide(2048, 2048), inputs.slide(100_000, 100_000), inputs.slide(6144, 6144)
    ours = probe(None, "window.py", *slides, inputs.resnet18())
    report("First picture, 2048 px, first use of the plugin", f"{ours['first_small']:.2f} s")
    report("First picture, 100,000 px", f"{ours['first_huge']:.2f} s")
    stalls = (f"{ours[name]:.2f} s" for name in ("stall", "loading_stall", "scoring_stall"))
    report("Longest stall: panning; loading torch; scoring", "; ".join(stalls))
    shares = f"{ours['of_python']:.2f}; {ours['of_python_cpu']:.2f}"
    report("Heatmap in the widget, of the Python call's rate: by the clock; by CPU time", shares)


def commands():
    report("stainshift --help", command_cost("--help", repeats=5))
    report(
        "stainshift info, 100,000 px",
        command_cost("info", inputs.slide(100_000, 100_000), repeats=5),
    )
    with tempfile.TemporaryDirectory() as out:
        report("stainshift demo, to its saved screenshot", command_cost("demo", "--out", out))
    for side in (2048, 19430):
        with tempfile.TemporaryDirectory() as out:
            run = "heatmap", inputs.slide(side, side), "--model", "colon-tissue", "--out", out
            report(f"stainshift heatmap, colon-tissue, {side} px", command_cost(*run))


if __name__ == "__main__":
    run_parts(reading, heatmap, window, commands)
