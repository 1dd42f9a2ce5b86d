"""Slides and a ResNet-18 model folder, made once."""

import json
import warnings
from pathlib import Path

from peers import WORK

import stainshift

_SCALING = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
RESNET_CONFIG = {
    "spec_version": "1.0",
    "architecture": "resnet18",
    "num_classes": 2,
    "class_names": ["other", "tumour"],
    "patch_size_pixels": 224,
    "spacing_um_px": 0.5,
    "transform": [
        {"name": "Resize", "arguments": {"size": 224}},
        {"name": "ToTensor"},
        {"name": "Normalize", "arguments": _SCALING},
    ],
}


def real_slide(folder, side, mpp):
    """A JPEG pyramid as Aperio's are, in steps of 4, paved with the folder's largest 40x images."""
    path = WORK / f"{Path(folder).name}-{side}-{mpp}" / "slide.tiff"
    if not path.exists():
        import numpy as np
        import tifffile
        from PIL import Image

        images = [Image.open(each) for each in sorted(Path(folder).rglob("*.jpg"))]
        width = max(image.width for image in images)
        regions = [image.reduce(round(mpp / 0.25)) for image in images if image.width == width]
        canvas, step = Image.new("RGB", (side, side)), regions[0].width
        for number, (row, column) in enumerate(np.ndindex(side // step, side // step)):
            canvas.paste(regions[number % len(regions)], (column * step, row * step))
        path.parent.mkdir(parents=True, exist_ok=True)
        with tifffile.TiffWriter(path, bigtiff=True) as tiff:
            for level in range(3):
                tiff.write(
                    np.asarray(canvas.reduce(4**level)),
                    tile=(256, 256),
                    compression="jpeg",
                    compressionargs={"level": 80},
                    resolution=(1e4 / mpp / 4**level,) * 2,
                    resolutionunit="CENTIMETER",
                    subfiletype=int(level > 0),
                    metadata=None,
                )
    return path


def slide(width, height, lab="lab-a"):
    path = WORK / f"{lab}-{width}x{height}" / "slide.tiff"
    if not path.exists():
        stainshift.write_synthetic_slide(path, width, height, mpp=0.5, lab=lab, seed=77, quality=85)
    return path


def resnet18(pretrained=True):
    """In WSInfer's format, with both kinds of weights. Its ImageNet features give real work."""
    folder = WORK / ("resnet18" if pretrained else "resnet18-random")
    if not (folder / "config.json").exists():
        import timm
        import torch
        from safetensors.torch import save_file

        torch.manual_seed(0)
        network = timm.create_model("resnet18.a1_in1k", pretrained, num_classes=2).eval()
        folder.mkdir(parents=True, exist_ok=True)
        save_file(network.state_dict(), folder / "model.safetensors")
        with warnings.catch_warnings(action="ignore"):
            torch.jit.script(network).save(folder / "torchscript_model.pt")
        (folder / "config.json").write_text(json.dumps(RESNET_CONFIG))
    return folder
