import json

import huggingface_hub
import numpy as np
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import save_file
from support import PINK, Darkness, config, darkness_model, filled, noise, write_script_model
from torch import nn
from torchvision import transforms

from stainshift import StainShiftError, load_classifier
from stainshift.core.bundled import bundled_classifiers, bundled_gans
from stainshift.histaugan.config import find_gan
from stainshift.models import classifier
from stainshift.models.catalogue import find_classifier

MEAN, STD = [0.72, 0.57, 0.68], [0.11, 0.15, 0.11]
PATCHES = np.stack([noise(100, 100, seed) // (seed + 1) for seed in range(5)])


def lived_in(architecture):
    """A network whose batch norms are not the identity."""
    torch.manual_seed(0)
    network = timm.create_model(architecture, num_classes=2)
    for norm in (module for module in network.modules() if isinstance(module, nn.BatchNorm2d)):
        for values in (norm.weight.data, norm.running_var):
            values.uniform_(0.5, 1.5)
        norm.running_mean.normal_(0, 0.1)
    return network.eval()


def step(name, **arguments):
    return {"name": name, "arguments": arguments}


def zoo_folder(folder, network, architecture, size=64):
    steps = [{"name": "Resize", "arguments": {"size": size}}, {"name": "ToTensor"}]
    steps.append({"name": "Normalize", "arguments": {"mean": MEAN, "std": STD}})
    settings = config(patch=100, architecture=architecture, transform=steps, anything="else")
    (folder / "config.json").write_text(json.dumps(settings))
    save_file(network.state_dict(), folder / "model.safetensors")
    return folder


@pytest.mark.parametrize(
    ("architecture", "size"),
    [("resnet18", 112), ("mobilenetv3_small_050", 64), ("test_convnext", 64), ("test_vit", 160)],
)
def test_a_zoo_folder_gives_what_torchvisions_pipeline_gives(tmp_path, architecture, size):
    network = lived_in(architecture)
    model = load_classifier(zoo_folder(tmp_path, network, architecture, size))
    steps = [transforms.Resize(size), transforms.ToTensor(), transforms.Normalize(MEAN, STD)]
    inputs = torch.stack([transforms.Compose(steps)(Image.fromarray(patch)) for patch in PATCHES])
    expected = network(inputs).detach().numpy()
    predict = model.predictor("cpu")
    shrunk = np.stack([np.asarray(steps[0](Image.fromarray(patch))) for patch in PATCHES])
    assert np.allclose(
        model.head.logits(model.encoder(shrunk, "cpu")), expected, atol=1e-3, rtol=1e-3
    )
    assert np.allclose(predict(PATCHES), torch.tensor(expected).softmax(1), atol=5e-3)
    assert model.encoder.width == network.get_classifier().in_features


def test_torchscript_runs_only_with_trust_and_one_output_is_a_sigmoid(tmp_path):
    folder = write_script_model(tmp_path / "zoo", classes=["Tumor"])
    with pytest.raises(StainShiftError, match="trust=True"):
        load_classifier(folder)
    result = load_classifier(folder, trust=True).predictor()(filled(32, 32, (150, 0, 0))[None])
    assert result[0, 0] == pytest.approx(1 / (1 + np.exp(-40 * (0.55 - 150 / 255))), abs=1e-4)


def test_pickled_weights_are_never_loaded(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(config()))
    torch.save(lived_in("test_resnet").state_dict(), tmp_path / "pytorch_model.bin")
    with pytest.raises(StainShiftError, match="pickled"):
        load_classifier(tmp_path, trust=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"num_classes": 3}, "class_names"),
        ({"spacing_um_px": 0}, "spacing_um_px"),
        ({"transform": [{"name": "Eval"}]}, "transform"),
        ({"transform": [step("Resize", size=9, interpolation=3)]}, "interpolation"),
        ({"transform": [step("Normalize", mean=float("nan"), std=1)]}, "finite"),
        ({"stainshift": {"version": 3}}, "newer StainShift"),
        ({"architecture": "resnet18"}, "does not fit"),
        ({"architecture": "hf-hub:someone/something"}, "timm has no"),
    ],
)
def test_a_bad_config_names_its_fault(tmp_path, change, message):
    zoo_folder(tmp_path, lived_in("test_resnet"), "test_resnet")
    (tmp_path / "config.json").write_text(json.dumps(config() | change))
    with pytest.raises(StainShiftError, match=message):
        load_classifier(tmp_path)


def test_torchvisions_other_spellings_are_read_and_written_back_plainly(tmp_path):
    steps = [step("Resize", size=64, antialias=True, interpolation=2), step("ToTensor")]
    steps.append(step("Normalize", mean=[0.5], std=0.25, inplace=True))
    (tmp_path / "config.json").write_text(json.dumps(config(transform=steps)))
    assert find_classifier(tmp_path)[1].model_dump(mode="json")["transform"] == [
        step("Resize", size=64),
        {"name": "ToTensor"},
        step("Normalize", mean=[0.5] * 3, std=[0.25] * 3),
    ]


@pytest.mark.parametrize(
    ("find", "name", "message"),
    [
        (find_classifier, "camelyon17", "is a HistAuGAN.* needs a classifier"),
        (find_gan, "colon-tissue", "is a classifier.* needs a HistAuGAN"),
    ],
)
def test_a_model_of_the_other_kind_is_called_so(find, name, message):
    for model in (name, (bundled_gans() | bundled_classifiers())[name]):
        with pytest.raises(StainShiftError, match=message):
            find(model)


def test_the_hub_is_asked_for_hub_names_only(tmp_path, monkeypatch):
    zoo_folder(tmp_path, lived_in("test_resnet"), "test_resnet")
    asked = []
    monkeypatch.setattr(
        huggingface_hub, "hf_hub_download", lambda repo, file: asked.append(repo) or tmp_path / file
    )
    monkeypatch.chdir(tmp_path.parent)
    for typo in ("colon-tisue", f"{tmp_path.name}/missing", "/no/such"):
        with pytest.raises(StainShiftError, match="no model folder"):
            load_classifier(typo)
    assert not asked
    assert load_classifier("breast-tumor-resnet34.tcga-brca").classes == ["pink", "purple"]
    assert set(asked) == {"kaczmarj/breast-tumor-resnet34.tcga-brca"}


def test_running_out_of_memory_shrinks_the_batch():
    class Greedy(Darkness):
        def forward(self, images):
            if len(images) > 3:
                raise torch.OutOfMemoryError("CUDA out of memory")
            return super().forward(images)

    patches = np.stack([filled(32, 32, (red, 0, 0)) for red in range(130, 150)])
    predict = darkness_model(Greedy()).predictor()
    assert np.array_equal(predict(patches), darkness_model().predictor()(patches))
    assert predict.engine.batch_size <= 3


@pytest.mark.parametrize(
    ("hardware", "red", "chosen"),
    [(None, 225, "float32"), ("bfloat16", 225, "bfloat16"), ("bfloat16", 140, "float32")],
)
def test_reduced_precision_needs_the_hardware_and_the_check(monkeypatch, hardware, red, chosen):
    class Touchy(Darkness):
        def forward(self, images):
            return 10 * super().forward(images)

    monkeypatch.setattr(classifier, "native_reduced_precision", lambda _: hardware)
    sample = filled(32, 32, (red, 0, 0))[None]
    predict = darkness_model(Touchy()).predictor("cpu", "auto", sample=lambda: sample)
    assert predict.engine.precision == chosen


@pytest.mark.parametrize("patches", [filled(32, 32, PINK), filled(32, 32, PINK)[None] / 255])
def test_patches_of_the_wrong_kind_are_refused(patches):
    with pytest.raises(StainShiftError, match="uint8"):
        darkness_model().predictor()(patches)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")
def test_a_gpu_agrees_with_the_cpu():
    model = load_classifier("colon-tissue")
    assert np.allclose(model.predictor("cuda")(PATCHES), model.predictor("cpu")(PATCHES), atol=2e-3)
