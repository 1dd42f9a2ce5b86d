"""Train the bundled encoder to ignore the stain.

python scripts/build_he_small.py DATA_FOLDER OUT [--tissue lymph-node]

Each tile gives two strongly restained crops. Both must tell the tile's class, if it has one, and
find each other in the batch (SimCLR, Chen et al. 2020). The bundled encoder is from colon tiles.
`benchmarks/encoders.py` judges an encoder on the other tissue. The card is written by hand.
"""

import argparse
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
from stainshift.data.label_rules import LabelRules
from stainshift.data.patch_sets import cut_patches
from stainshift.models.foundation import IMAGENET
from stainshift.models.networks import create_network
from stainshift.models.stage_pooling import ARCHITECTURE, SIDE, WIDTH
from stainshift.slides.patches import PatchShape
from stainshift.training.loop import cosine

START = "mobilenetv3_large_100.ra_in1k"
STEPS, RATE, TEMPERATURE, CONTRASTIVE_WEIGHT = 900, 1e-3, 0.2, 0.2
BATCH, CROP, PCAM_TILES, UNLABELLED = 32, 72, 8000, -100
MEAN, STD = torch.tensor(IMAGENET).view(2, 3, 1, 1)
# These are also among PCam's test slides.
TEST_SLIDES = {f"test_{number:03}" for number in (44, 46, 47, 50, 96, 99)}
restain = stainshift.augmentation("stain-strong", geometric=False)


def cut(items, microns, rules=None, cuts_tiles=False):
    shape = PatchShape(microns, SIDE, (SIDE, SIDE))
    return returned(cut_patches(items, shape, rules, 10**6, quality=False, cuts_tiles=cuts_tiles))


def joined(labelled, *others):
    """The tiles, and their classes."""
    tiles = np.concatenate([each.all() for each in (labelled, *others)])
    classes = np.full(len(tiles), UNLABELLED)
    classes[: len(labelled)] = np.unique(labelled.labels, return_inverse=True)[1]
    return torch.from_numpy(tiles).permute(0, 3, 1, 2), torch.from_numpy(classes)


def lymph_node(data):
    pcam = stainshift.load_data(data / "pcam" / "train.csv")
    pcam = [pcam[index] for index in np.random.default_rng(0).permutation(len(pcam))[:PCAM_TILES]]
    tiles = stainshift.load_data(data / "camelyon16", 0.24)
    return joined(
        cut(pcam, 93, LabelRules()),
        cut([tile for tile in tiles if tile.folder not in TEST_SLIDES], 61),
        cut(stainshift.load_data(data / "camelyon17", 0.25), 64, cuts_tiles=True),
    )


def colon(data):
    return joined(cut(stainshift.load_data(data / "kather2016" / "tiles.csv"), 74, LabelRules()))


def cropped(images):
    """A part of each image, zoomed, turned by any angle and perhaps mirrored."""
    zoom, angle, mirror, x, y = torch.rand(5, len(images))
    zoom, angle = CROP / SIDE * (0.8 + 0.45 * zoom), 2 * math.pi * angle
    cos, sin, sign = zoom * angle.cos(), zoom * angle.sin(), (mirror - 0.5).sign()
    x, y = ((1 - zoom) * (2 * each - 1) for each in (x, y))
    affine = torch.stack([sign * cos, -sin, x, sign * sin, cos, y], 1).view(-1, 2, 3)
    grid = functional.affine_grid(affine, (len(images), 3, CROP, CROP), align_corners=False)
    crops = functional.grid_sample(images, grid, padding_mode="reflection", align_corners=False)
    return crops.clamp(0, 1)


def restained(images):
    return ((restain(images) - MEAN) / STD).contiguous(memory_format=torch.channels_last)


def imagenet_start():
    encoder = create_network(ARCHITECTURE, 0)
    encoder.load_state_dict(create_network(START, 0, pretrained=True).state_dict(), strict=False)
    return encoder.to(memory_format=torch.channels_last)


def train(encoder, tiles, classes):
    norm = nn.BatchNorm1d(WIDTH, affine=False)
    head = nn.Linear(WIDTH, int(classes.max()) + 1)
    projector = nn.Sequential(
        nn.Linear(WIDTH, 512), nn.BatchNorm1d(512), nn.ReLU(), nn.Linear(512, 128)
    )
    optimiser = torch.optim.AdamW(
        nn.ModuleList([encoder, head, projector]).parameters(), fused=True
    )
    partners = torch.arange(2 * BATCH).roll(BATCH)
    for step in range(STEPS):
        rows = torch.randint(len(tiles), (BATCH,)).repeat(2)
        features = norm(encoder(restained(cropped(tiles[rows] / 255))))
        points = functional.normalize(projector(features))
        similarity = (points @ points.T / TEMPERATURE).fill_diagonal_(-math.inf)
        loss = CONTRASTIVE_WEIGHT * functional.cross_entropy(similarity, partners)
        loss += functional.cross_entropy(head(features), classes[rows], label_smoothing=0.1)
        optimiser.param_groups[0]["lr"] = RATE * cosine((step + 0.5) / STEPS)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        if step % 200 == 0:
            print(step, round(loss.item(), 3), flush=True)


@torch.no_grad()
def average_with_start(encoder):
    """So few tiles wear away some of what the start knows (Wortsman et al. 2022)."""
    for trained, start in zip(encoder.parameters(), imagenet_start().parameters(), strict=True):
        trained.lerp_(start, 0.5)


@torch.no_grad()
def calibrate(encoder, tiles):
    """The norms' statistics for whole tiles, and features of about equal spread."""
    batches = [restained(tiles[torch.randint(len(tiles), (48,))] / 255) for _ in range(12)]
    torch.optim.swa_utils.update_bn(batches, encoder)
    features = torch.cat(list(map(encoder.eval(), batches)))
    encoder.centre, encoder.scale = features.mean(0), features.std(0) + features.std(0).mean() / 20


def save(encoder, folder):
    """As timm lays out a model's folder."""
    folder.mkdir(parents=True, exist_ok=True)
    weights = {name: values.contiguous() for name, values in encoder.state_dict().items()}
    save_file(weights, folder / "model.safetensors")
    usual = {"input_size": [3, SIDE, SIDE], "mean": IMAGENET[0], "std": IMAGENET[1]}
    config = {
        "architecture": ARCHITECTURE,
        "pretrained_cfg": usual | {"license": "Apache 2.0"},
        "patch_size_pixels": 160,
        "spacing_um_px": 0.5,
    }
    (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n")


if __name__ == "__main__":
    readers = {"lymph-node": lymph_node, "colon": colon}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--tissue", choices=readers, default="colon")
    given = parser.parse_args()
    torch.manual_seed(0)
    tiles, classes = readers[given.tissue](given.data)
    train(encoder := imagenet_start(), tiles, classes)
    average_with_start(encoder)
    calibrate(encoder, tiles)
    save(encoder, given.out)
