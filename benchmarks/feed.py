"""How fast patches reach a network, beside OpenSlide and Pillow, in patches per CPU-second.

python benchmarks/feed.py CAMELYON17_FOLDER
"""

import statistics
import sys
import time

import inputs
import numpy as np
import openslide
import torch
from peers import report
from PIL import Image

import stainshift
from stainshift.models.classifier import Classifier
from stainshift.models.config import ModelConfig
from stainshift.models.engine import Engine

REPEATS = 5


class Free(torch.nn.Module):
    """A network that costs nothing."""

    def forward(self, images):
        return images[:, :2, 0, 0]


def rate(work):
    start = time.process_time()
    return work() / (time.process_time() - start)


def compare(title, path):
    config = ModelConfig.model_validate(inputs.RESNET_CONFIG)
    model = Classifier("free", config, Free(), "0" * 64)
    boxes = stainshift.heatmap(path, model, device="cpu").to_dataframe().iloc[:, :3].values.tolist()

    def peer():
        with openslide.OpenSlide(path) as slide:
            for x, y, side in boxes:
                patch = slide.read_region((x, y), 0, (side, side)).convert("RGB")
                np.asarray(patch.resize((224, 224), Image.Resampling.BILINEAR))
        return len(boxes)

    def with_floats():
        """Opening the slide, finding its tissue and the quality step are included."""
        return len(stainshift.heatmap(path, model, device="cpu", precision="float32").scored_cells)

    def as_bytes():
        """What a CPU does for a GPU, which is given the bytes."""
        usual, Engine._features = Engine._features, lambda _, images: images[:, 0, 0, :2].float()
        try:
            return with_floats()
        finally:
            Engine._features = usual

    rounds = [[rate(work) for work in (peer, as_bytes, with_floats)] for _ in range(REPEATS)]
    theirs, *ours = map(statistics.median, zip(*rounds, strict=True))
    for kind, found in zip(("as bytes", "as floats"), ours, strict=True):
        report(f"{title}, {kind}", f"{found:,.0f}", f"{theirs:,.0f}", found / theirs)


if __name__ == "__main__":
    print("| What | StainShift | OpenSlide + Pillow | Ratio |\n|---|---|---|---|")
    compare("20x", inputs.real_slide(sys.argv[1], 16384, 0.5))
    compare("40x, no 20x level", inputs.real_slide(sys.argv[1], 20480, 0.25))
