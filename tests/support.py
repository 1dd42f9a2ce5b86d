"""Builders of small inputs whose right answers are known."""

import json
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch
from torch import nn

from stainshift.models.classifier import Classifier
from stainshift.models.config import ModelConfig

ROOT = Path(__file__).parent.parent
REAL = ROOT.parent / "shared" / "data"
needs_real_data = pytest.mark.skipif(not REAL.is_dir(), reason="../shared/data is not here")

GLASS, PINK, PURPLE = (243, 242, 244), (225, 150, 200), (90, 50, 140)


def noise(height, width, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def filled(height, width, colour, grain=0):
    grains = np.random.default_rng(0).integers(-grain, grain + 1, (height, width, 1))
    return (np.array(colour) + grains).clip(0, 255).astype(np.uint8)


def write_tiff(path, rgb, mpp=1.0, levels=1, step=2, **options):
    options = {"tile": (128, 128), "compression": "zlib", "photometric": "rgb"} | options
    if mpp:
        options |= {"resolution": (1e4 / mpp, 1e4 / mpp), "resolutionunit": "CENTIMETER"}
    with tifffile.TiffWriter(path) as tiff:
        for level in range(levels):
            shrunk = rgb[:: step**level, :: step**level]
            tiff.write(shrunk, subfiletype=int(level > 0), metadata=None, **options)
    return path


def corrupt_tile(path, index):
    """Overwrite the middle of one tile's data, leaving its header whole."""
    with tifffile.TiffFile(path) as tiff:
        offset, length = tiff.pages[0].dataoffsets[index], tiff.pages[0].databytecounts[index]
    with open(path, "r+b") as file:
        file.seek(offset + length - length // 8)
        file.write(b"\xff\xd9" * (length // 32))


def config(classes=("pink", "purple"), patch=32, mpp=1.0, **fields):
    return {
        "spec_version": "1.0",
        "architecture": "test_resnet",
        "num_classes": len(classes),
        "class_names": list(classes),
        "patch_size_pixels": patch,
        "spacing_um_px": mpp,
        "transform": [{"name": "ToTensor"}],
    } | fields


class Darkness(nn.Module):
    """The last class grows more likely as the patch's mean red falls below 0.55."""

    def __init__(self, outputs=2):
        super().__init__()
        self.outputs = outputs

    def forward(self, images):
        logit = 40 * (0.55 - images[:, 0].mean(dim=(1, 2)))
        return torch.stack([torch.zeros_like(logit), logit], dim=1)[:, -self.outputs :]


def darkness_model(network=None, **fields):
    settings = ModelConfig.model_validate(config(**fields))
    return Classifier("darkness", settings, network or Darkness(settings.num_classes), "0" * 64)


def write_script_model(folder, **fields):
    """A zoo model that exists only as TorchScript."""
    folder.mkdir()
    settings = config(architecture="preactresnet34", **fields)
    (folder / "config.json").write_text(json.dumps(settings))
    with warnings.catch_warnings(action="ignore"):
        traced = torch.jit.trace(Darkness(settings["num_classes"]), torch.rand(2, 3, 8, 8))
        traced.save(folder / "torchscript_model.pt")
    return folder


def run_command(*arguments, **options):
    command = [sys.executable, "-m", "stainshift", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)


def modules_after(code):
    script = f"import sys, stainshift\n{code}\nprint(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    return set(done.stdout.split())
