"""Reading the authors' `gan_weights.pth`, which the user supplies."""

import pickle
from pathlib import Path

import torch

from stainshift.core.errors import ModelError, one_line
from stainshift.histaugan.config import GanConfig
from stainshift.histaugan.paper import PaperTranslator

# The authors' model is used on Camelyon17's tiles at full resolution.
_MPP = 0.25


def _residual(ours: str, theirs: str) -> dict[str, str]:
    return {f"{ours}.first": f"{theirs}.model.1", f"{ours}.second": f"{theirs}.model.5"}


def _layer_names() -> dict[str, str]:
    names = {
        "stem": "enc_c.conv.0.model.1",
        "describe.0": "enc_a.conv.1",
        "mean": "enc_a.fc.0",
        "log_variance": "enc_a.fcVar.0",
        "paint": "gen.dec4.0",
        **_residual("shared", "gen.dec_share.0"),
    }
    for i in range(2):
        names[f"shrink.{i}"] = f"enc_c.conv.{i + 1}.model.1"
        names[f"grow.{i}.conv"] = f"gen.dec{i + 2}.0.model.0"
        names[f"grow.{i}.norm"] = f"gen.dec{i + 2}.0.model.1"
    for i in range(3):
        names |= _residual(f"styled.{i}", f"gen.dec1.{i}")
        for ours, theirs in (
            ("first", "conv.2"),
            ("second", "conv.4.1"),
            ("shortcut", "shortcut.1"),
        ):
            names[f"describe.{i + 1}.{ours}"] = f"enc_a.conv.{i + 2}.{theirs}"
    for i in range(4):
        names |= _residual(f"encode.{i}", f"enc_c.conv.{i + 3}")
    return names


def read_published(path: Path) -> tuple[GanConfig, PaperTranslator]:
    """Only tensors and plain containers are read; a file that holds any other object is refused."""
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as cause:
        raise ModelError(f"{path} holds more than tensors, so it is not loaded.") from cause
    except Exception as cause:  # torch raises many kinds for a broken archive.
        raise ModelError(f"{path} cannot be read: {one_line(cause)}.") from cause
    try:
        weights = {}
        for ours, theirs in _layer_names().items():
            network, _, layer = theirs.partition(".")
            for kind in ("weight", "bias"):
                tensor = saved[network][f"{layer}.{kind}"]
                weights[f"{ours}.{kind}"] = tensor.flatten() if ours.endswith("norm") else tensor
        width, inputs = weights["describe.0.weight"].shape[:2]
        names = [f"centre-{index}" for index in range(inputs - 3)]
        config = GanConfig.unmeasured(names, preset="paper", width=width, mpp=_MPP)
        translator = PaperTranslator(len(names), width)
        translator.load_state_dict(weights)
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as cause:
        raise ModelError(
            f"{path} does not have the layout of HistAuGAN's gan_weights.pth: {one_line(cause)}."
        ) from cause
    return config, translator
