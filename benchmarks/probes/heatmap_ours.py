"""heatmap_ours.py SLIDE MODEL PRECISION. Like the peer's, the rate omits the first batches."""

import json
import resource
import sys
import tempfile
import time

import stainshift
from stainshift.heatmaps.scan import ScanSettings

slide, model = stainshift.open_slide(sys.argv[1]), stainshift.load_classifier(sys.argv[2])
marks = []
for step in stainshift.iter_heatmap(
    slide, model, ScanSettings(precision=sys.argv[3], device="cpu")
):
    marks.append((time.perf_counter(), step.done))
with tempfile.TemporaryDirectory() as folder:
    stainshift.export_heatmap(step.result, folder, slide)
(start, first), (end, last) = marks[4], marks[-1]
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
precision = step.result.provenance["precision"]
print(json.dumps({"rate": (last - first) / (end - start), "gb": peak, "precision": precision}))
