"""Train the bundled encoder, without labels, to ignore the stain.

python scripts/build_he_small.py DATA_FOLDER OUT [--tissue lymph-node|colon] [--anchor W]

Two strongly restained crops of a tile must find each other in the batch (SimCLR, Chen et al. 2020),
and stay near the ImageNet start's features, so that so few tiles do not wear away what it knows.
`benchmarks/encoders.py` judges the result. The card, README.md, is written by hand.
"""

import argparse
import copy
import json
import math
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional

import stainshift
from stainshift.core.progress import returned
from stainshift.data.patch_sets import cut_patches
from stainshift.models.foundation import IMAGENET
from stainshift.models.networks import create_network
from stainshift.parallel.devices import choose_device
from stainshift.slides.patches import PatchShape
from stainshift.training.loop import cosine

START, SIDE, WIDTH = "mobilenetv3_large_100.ra_in1k", 128, 1280
RATE, TEMPERATURE, SMALLEST_CROP = 5e-4, 0.2, 0.55
PCAM_TILES = 4000
# These are also among PCam's test slides.
TEST_SLIDES = {f"test_{number:03}" for number in (44, 46, 47, 50, 96, 99)}


def patches(items, microns, cuts_tiles=False):
    shape = PatchShape(microns, SIDE, (SIDE, SIDE))
    work = cut_patches(items, shape, None, 10**6, quality=False, cuts_tiles=cuts_tiles)
    return returned(work).all()


def lymph_node(data):
    pcam = stainshift.load_data(data / "pcam" / "train.csv")
    pcam = [pcam[index] for index in np.random.default_rng(0).permutation(len(pcam))[:PCAM_TILES]]
    tiles = [
        i for i in stainshift.load_data(data / "camelyon16", 0.24) if i.folder not in TEST_SLIDES
    ]
    regions = stainshift.load_data(data / "camelyon17", 0.25)
    return [patches(pcam, 93), patches(tiles, 61), patches(regions, 64, cuts_tiles=True)]


def colon(data):
    return [patches(stainshift.load_data(data / "kather2016" / "tiles.csv"), 74)]


def cropped(images):
    """Each image zoomed, shifted, turned by any angle and perhaps mirrored."""
    zoom, angle, mirror, x, y = torch.rand(5, len(images), device=images.device)
    zoom, angle = SMALLEST_CROP + (1 - SMALLEST_CROP) * zoom, 2 * math.pi * angle
    cos, sin, sign = zoom * angle.cos(), zoom * angle.sin(), (mirror - 0.5).sign()
    x, y = ((1 - zoom) * (2 * each - 1) for each in (x, y))
    affine = torch.stack([sign * cos, -sin, x, sign * sin, cos, y], 1).view(-1, 2, 3)
    grid = functional.affine_grid(affine, images.shape, align_corners=False)
    return functional.grid_sample(images, grid, padding_mode="reflection", align_corners=False)


def train(tiles, steps, batch, anchor):
    torch.manual_seed(0)
    device = choose_device()
    encoder = create_network(START, 0, pretrained=True).to(
        device, memory_format=torch.channels_last
    )
    start = copy.deepcopy(encoder).eval().requires_grad_(False)
    projector = nn.Sequential(
        nn.Linear(WIDTH, 512), nn.BatchNorm1d(512), nn.ReLU(), nn.Linear(512, 128)
    )
    optimiser = torch.optim.AdamW([*encoder.parameters(), *projector.to(device).parameters()], RATE)
    restain = stainshift.augmentation("stain-strong", geometric=False)
    tiles = torch.from_numpy(tiles).to(device).permute(0, 3, 1, 2)
    mean, std = torch.tensor(IMAGENET, device=device).view(2, 3, 1, 1)
    partners = torch.arange(2 * batch, device=device).roll(batch)
    for step in range(steps):
        images = tiles[torch.randperm(len(tiles))[:batch]] / 255
        views = restain(cropped(images.repeat(2, 1, 1, 1)).clamp(0, 1))
        with torch.autocast(device.type, torch.bfloat16):
            features, known = (
                network(((each - mean) / std).contiguous(memory_format=torch.channels_last)).float()
                for network, each in ((encoder, views), (start, images))
            )
        points = functional.normalize(projector(features))
        similarity = (points @ points.T / TEMPERATURE).fill_diagonal_(-math.inf)
        drift = functional.mse_loss(features, known.repeat(2, 1)) / known.var(0).mean()
        loss = functional.cross_entropy(similarity, partners) + anchor * drift
        optimiser.param_groups[0]["lr"] = RATE * cosine((step + 0.5) / steps)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        if step % 50 == 0:
            print(step, round(loss.item(), 3), round(drift.item(), 3), flush=True)
    return encoder.cpu()


def save(encoder, folder):
    """As timm lays out a model's folder."""
    folder.mkdir(parents=True, exist_ok=True)
    weights = {
        n: (v.half() if v.ndim > 1 else v).contiguous() for n, v in encoder.state_dict().items()
    }
    save_file(weights, folder / "model.safetensors")
    usual = {"input_size": [3, SIDE, SIDE], "mean": IMAGENET[0], "std": IMAGENET[1]}
    config = {
        "architecture": START.partition(".")[0],
        "num_classes": 0,
        "pretrained_cfg": usual | {"license": "Apache 2.0"},
        "patch_size_pixels": 160,
        "spacing_um_px": 0.5,
    }
    (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--tissue", choices=["lymph-node", "colon"], help="Default: both.")
    parser.add_argument("--anchor", type=float, default=1.0)
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--batch", type=int, default=64)
    given = parser.parse_args()
    sources = {"lymph-node": [lymph_node], "colon": [colon], None: [lymph_node, colon]}[
        given.tissue
    ]
    tiles = np.concatenate([part for source in sources for part in source(given.data)])
    print(len(tiles), "tiles", flush=True)
    save(train(tiles, given.steps, given.batch, given.anchor), given.out)
