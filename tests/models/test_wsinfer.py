import json

import numpy as np
import pytest
import torch
from support import Darkness, darkness_model, noise

import stainshift
from stainshift.models.config import Ensemble

PATCHES = np.stack(
    [noise(96, 96, seed) // (seed + 1) + 90 * (seed > 0) for seed in range(5)]
).astype(np.uint8)


def test_an_export_gives_the_same_probabilities(tmp_path, command):
    out = tmp_path / "e"
    assert command("export", "demo", "--out", out)[0] == 0
    assert {path.name for path in out.iterdir()} == {"config.json", "torchscript_model.pt"}
    assert set(json.loads((out / "config.json").read_text())) == {
        *("spec_version", "architecture", "num_classes", "class_names"),
        *("patch_size_pixels", "spacing_um_px", "transform"),
    }
    model, exported = stainshift.load_classifier("demo"), stainshift.load_classifier(out, True)
    assert (exported.classes, exported.patch_shape) == (model.classes, model.patch_shape)
    assert np.allclose(exported.predictor()(PATCHES), model.predictor()(PATCHES), atol=1e-3)
    assert "already exists" in command("export", "demo", "--out", out)[1]


def test_one_output_becomes_two_classes(tmp_path):
    stainshift.export_model(model := darkness_model(classes=["dark"]), tmp_path / "e")
    exported = stainshift.load_classifier(tmp_path / "e", trust=True)
    assert exported.classes == ["dark", "not dark"]
    assert np.allclose(exported.predictor()(PATCHES)[:, :1], model.predictor()(PATCHES), atol=1e-3)


def test_what_the_format_cannot_express_is_refused(tmp_path):
    class FixedBatch(Darkness):
        def forward(self, images):
            return torch.cat([Darkness.forward(self, image[None]) for image in images])

    profile = stainshift.load_classifier("demo").config.context.stain_profile
    ensemble = {"ensemble": Ensemble(method="macenko", references=[profile])}
    oblong = [{"name": "Resize", "arguments": {"size": [32, 48]}}, {"name": "ToTensor"}]
    for model, message in (
        (darkness_model(stainshift=ensemble), "stain maps on each slide"),
        (darkness_model(transform=oblong), "oblong"),
        (darkness_model(FixedBatch()), "TorchScript cannot express"),
    ):
        with pytest.raises(stainshift.StainShiftError, match=message):
            stainshift.export_model(model, tmp_path / "e")
    assert not any(tmp_path.iterdir())
