"""Heatmaps on a GPU, beside wsinfer: python benchmarks/gpu.py CAMELYON17_FOLDER"""

import os
import sys
import time

import inputs
import torch
from peers import probe, report

import stainshift


def rate(slide, model, **options):
    """Of a whole heatmap, from opening the slide on. The first run warms the device up."""
    for _ in range(2):
        start = time.perf_counter()
        result = stainshift.heatmap(slide, model, **options)
    return len(result.scored_cells) / (time.perf_counter() - start), result.provenance["precision"]


if __name__ == "__main__":
    if not (torch.cuda.is_available() or torch.backends.mps.is_available()):
        sys.exit("There is no GPU.")
    card = torch.cuda.get_device_name() if torch.cuda.is_available() else "Apple GPU"
    print(f"{card}, {os.cpu_count()} cores\n")
    print("| What | StainShift | Peer | Ratio |\n|---|---|---|---|")
    slide, folder = inputs.real_slide(sys.argv[1], 32768, 0.5), inputs.resnet18(pretrained=False)
    model, workers = stainshift.load_classifier(folder), os.cpu_count()
    peer = max(probe("wsinfer", "heatmap_wsinfer.py", slide, folder, n, workers) for n in (32, 128))
    for precision in ("float32", "auto"):
        ours, chosen = rate(slide, model, precision=precision)
        title = f"ResNet-18, {precision} ({chosen})"
        report(title, f"{ours:,.0f}/s", f"wsinfer {peer:,.0f}/s", ours / peer)
    colon, ensemble = (
        stainshift.load_classifier("colon-tissue"),
        stainshift.Normalisation(ensemble=5),
    )
    for title, normalise in (("colon-tissue", None), ("The same, five references", ensemble)):
        ours, chosen = rate(slide, colon, normalise=normalise)
        report(f"{title} ({chosen})", f"{ours:,.0f}/s")
