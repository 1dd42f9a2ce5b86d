"""One file of every format that release 0.1.0 stored, written by it from synthetic inputs.

They were written in `/data/lab`, and tables, receipts, keys and job records name that folder.

| Path | What it is |
|---|---|
| `tiles.csv`, `slides.csv`, `tiles/`, `slides/` | the inputs, at 1 µm/px |
| `trained/`, `adapted/`, `ensemble/`, `gan/` | model folders, each with its `.run` |
| `unfinished.run/`, `unfinished-gan.run/` | runs that were stopped after step 2 of 4 |
| `heatmaps/`, `restained/` | results folders, with `slides.csv` and receipts |
| `b.tiff`, `b.ome.tiff`, `b.ome.zarr` | `slides/b.tiff`, restained |
| `similarity/`, `audit/`, `*-key.json`, `*-report-*.csv` | studies with two raters' answers |
| `profile.json`, `drawn/`, `evaluation.json` | a stain profile, drawn outlines, scores |
| `home/` | `STAINSHIFT_HOME`, with the patch cache and job records |
"""

import json
import tarfile
from pathlib import Path

WRITTEN_IN = "/data/lab"
RECORDED = json.loads(Path(__file__).with_name("0.1.0.json").read_text())


def unpack(folder):
    with tarfile.open(Path(__file__).with_name("0.1.0.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder
