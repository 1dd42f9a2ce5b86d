"""heatmap_wsinfer.py SLIDE MODEL BATCH WORKERS: patches per second, with --speedup."""

import json
import sys
import tempfile
import time
from pathlib import Path

import tqdm
from wsinfer.modellib.models import LocalModelTorchScript
from wsinfer.modellib.run_inference import run_inference
from wsinfer.patchlib import segment_and_patch_one_slide
from wsinfer_zoo.client import ModelConfiguration

slide, folder = map(Path, sys.argv[1:3])
marks = []


def timed(batches):
    done = 0
    for batch in batches:
        yield batch
        done += len(batch[0])
        marks.append((time.perf_counter(), done))


tqdm.tqdm = timed
config = ModelConfiguration.from_dict(json.loads((folder / "config.json").read_text()))
model = LocalModelTorchScript(config=config, model_path=str(folder / "torchscript_model.pt"))
with tempfile.TemporaryDirectory() as results:
    segment_and_patch_one_slide(slide, results, config.patch_size_pixels, config.spacing_um_px)
    run_inference(slide.parent, results, model, *map(int, sys.argv[3:5]), speedup=True)
(start, first), (end, last) = marks[3], marks[-1]
print(json.dumps((last - first) / (end - start)))
