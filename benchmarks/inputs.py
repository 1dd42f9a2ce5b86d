"""Synthetic slides and a ResNet-18 model folder, made once."""

import json
import warnings

from peers import WORK

import stainshift


def slide(width, height, lab="lab-a"):
    path = WORK / f"{lab}-{width}x{height}" / "slide.tiff"
    if not path.exists():
        stainshift.write_synthetic_slide(path, width, height, mpp=0.5, lab=lab, seed=77, quality=85)
    return path


def resnet18():
    """In WSInfer's format, with both kinds of weights. Its ImageNet features give real work."""
    folder = WORK / "resnet18"
    if not (folder / "config.json").exists():
        import timm
        import torch
        from safetensors.torch import save_file

        torch.manual_seed(0)
        network = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=2).eval()
        folder.mkdir(parents=True, exist_ok=True)
        save_file(network.state_dict(), folder / "model.safetensors")
        with warnings.catch_warnings(action="ignore"):
            torch.jit.script(network).save(folder / "torchscript_model.pt")
        scaling = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
        config = {
            "spec_version": "1.0",
            "architecture": "resnet18",
            "num_classes": 2,
            "class_names": ["other", "tumour"],
            "patch_size_pixels": 224,
            "spacing_um_px": 0.5,
            "transform": [
                {"name": "Resize", "arguments": {"size": 224}},
                {"name": "ToTensor"},
                {"name": "Normalize", "arguments": scaling},
            ],
        }
        (folder / "config.json").write_text(json.dumps(config))
    return folder
