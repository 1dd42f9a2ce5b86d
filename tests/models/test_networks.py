import copy
import json
import pickle
import warnings

import pytest
import torch
from safetensors.torch import save_file
from support import config
from torch import Tensor, nn

from stainshift import StainShiftError, load_classifier
from stainshift.models.catalogue import find_classifier
from stainshift.models.networks import create_network, load_network

IMAGES = torch.rand(5, 3, 32, 32, generator=torch.Generator().manual_seed(0))


def load(folder, trust=False, **fields):
    (folder / "config.json").write_text(json.dumps(config(**fields)))
    return load_network(*find_classifier(folder), trust)[0]


class Scores(nn.Module):
    """Its sigmoid gate is no last step."""

    def __init__(self, classes, gain=3.0, bias=0.0):
        super().__init__()
        self.first, self.last = nn.Conv2d(3, 4, 1), nn.Linear(4, classes)
        self.last.weight.data *= gain
        self.last.bias.data += bias

    def forward(self, images):
        features = self.first(images).mean((2, 3))
        return self.last(features * features.sigmoid())


class Ended(nn.Module):
    def __init__(self, scores, ending):
        super().__init__()
        self.scores, self.ending = scores, ending

    def forward(self, images):
        return self.ending(self.scores(images))


def as_script(folder, scores, ending, classes, convert=None):
    with warnings.catch_warnings(action="ignore"):
        network = Ended(scores, ending).eval()
        script = convert(network) if convert else torch.jit.trace(network, IMAGES, strict=False)
        script.save(folder / "torchscript_model.pt")
    return load(folder, True, architecture="custom", classes=list("abcdefgh"[:classes]))


def probabilities(logits):
    return logits.sigmoid() if logits.shape[1] == 1 else logits.softmax(1)


ENDINGS = {
    "logits": (3, lambda x: x),
    "softmax": (3, lambda x: x.softmax(1)),
    "softmax by hand": (3, lambda x: x.exp() / x.exp().sum(1, keepdim=True)),
    "log-softmax": (3, lambda x: x.log_softmax(1)),
    "log of softmax": (3, lambda x: x.softmax(1).log()),
    "one logit": (1, lambda x: x[:, 0]),
    "sigmoid": (1, lambda x: x.sigmoid().squeeze(1)),
    "sigmoid in place": (1, lambda x: x.sigmoid_()),
    "log-sigmoid": (1, nn.functional.logsigmoid),
    "one column of a softmax": (1, lambda x: nn.functional.pad(x, (1, 0)).softmax(1)[:, 1]),
    "a sigmoid for each class": (3, lambda x: x.sigmoid()),
    "tuple": (3, lambda x: (x, x.repeat(1, 2))),
    "features and calls first": (1, lambda x: [x.repeat(1, 2), x.argmax(1), x.sigmoid()]),
    "dict": (3, lambda x: {"features": -x, "logits": x}),
    "maps": (3, lambda x: x.softmax(1)[..., None, None]),
}


@pytest.mark.parametrize("bias", [0, 7])
@pytest.mark.parametrize("name", ENDINGS)
def test_any_ending_gives_the_models_own_probabilities(tmp_path, name, bias):
    torch.manual_seed(0)
    classes, ending = ENDINGS[name]
    scores = Scores(classes, bias=torch.eye(classes)[0] * bias)
    found = as_script(tmp_path, scores, ending, classes)(IMAGES)
    assert found.shape == (5, classes)
    assert torch.allclose(probabilities(found), probabilities(scores(IMAGES)), atol=1e-5)


def test_a_models_own_sigmoid_is_not_rounded_to_one(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "stainshift.models.classifier.native_reduced_precision", lambda _: "bfloat16"
    )
    scores = Scores(1, gain=0)
    scores.last.bias.data[:] = 6.907
    as_script(tmp_path, scores, torch.sigmoid, 1)
    model = load_classifier(tmp_path, trust=True)
    patches = torch.zeros(2, *model.patch_shape.size, 3, dtype=torch.uint8).numpy()
    found = model.predictor("cpu", "auto", sample=lambda: patches)(patches)
    assert found == pytest.approx(0.999, abs=1e-5)


@pytest.mark.parametrize("logit", [0.0, 0.4, -0.4])
def test_logits_that_look_like_probabilities_stay_logits(tmp_path, logit):
    scores = Scores(1, gain=0)
    scores.last.bias.data[:] = logit
    assert as_script(tmp_path, scores, lambda x: x, 1)(IMAGES)[0].item() == pytest.approx(logit)


@pytest.mark.parametrize("name", ["softmax", "log of softmax", "sigmoid", "log-sigmoid"])
@pytest.mark.parametrize("bias", [-500, 500])
def test_certainty_gives_finite_logits(tmp_path, name, bias):
    classes, ending = ENDINGS[name]
    scores = Scores(classes, bias=torch.eye(classes)[0] * bias)
    found = as_script(tmp_path, scores, ending, classes)(IMAGES)
    assert found.isfinite().all()
    assert probabilities(found)[0, 0].item() == pytest.approx(float(bias > 0), abs=1e-6)


class InPlaceSigmoid(nn.Module):
    def forward(self, scores: Tensor) -> dict[str, Tensor]:
        found: dict[str, Tensor] = {}
        if not self.training:
            scores.sigmoid_()
        found["tumour"] = scores
        return found


@pytest.mark.parametrize("is_frozen", [False, True])
def test_a_scripted_model_survives_copying(tmp_path, is_frozen):
    def convert(network):
        return (
            torch.jit.freeze(torch.jit.script(network)) if is_frozen else torch.jit.script(network)
        )

    network = as_script(tmp_path, scores := Scores(1), InPlaceSigmoid(), 1, convert)
    for each in (network, copy.deepcopy(network), pickle.loads(pickle.dumps(network))):
        assert torch.allclose(each(IMAGES), scores(IMAGES), atol=1e-4)


def test_a_traced_convolution_does_not_keep_tf32(tmp_path):
    graph = as_script(tmp_path, Scores(2), lambda x: x, 2).script.inlined_graph
    (convolution,) = graph.findAllNodes("aten::_convolution")
    assert list(convolution.inputs())[-1].toIValue() is False


def test_a_script_with_other_classes_is_refused(tmp_path):
    with pytest.raises(StainShiftError, match=r"torchscript_model\.pt .* 2 outputs per patch"):
        as_script(tmp_path, Scores(3), lambda x: x, 2)


@pytest.mark.parametrize(
    "rename",
    ["module.{}".format, "model.{}".format, "_orig_mod.{}".format,
     "model._orig_mod.module.{}".format,
     lambda key: key.replace("layer1.", "layer1._orig_mod.")],
)  # fmt: skip
def test_the_weights_of_a_wrapped_network_load(tmp_path, rename):
    network = create_network("test_resnet", 2).eval()
    weights = {rename(key): value for key, value in network.state_dict().items()}
    save_file(weights, tmp_path / "model.safetensors")
    assert torch.equal(load(tmp_path, architecture="test_resnet")(IMAGES), network(IMAGES))


def test_two_networks_in_one_file_are_not_mixed(tmp_path):
    weights = create_network("test_resnet", 2).state_dict()
    weights |= {f"module.{key}": value.clone() for key, value in weights.items()}
    save_file(weights, tmp_path / "model.safetensors")
    with pytest.raises(StainShiftError, match="does not fit"):
        load(tmp_path, architecture="test_resnet")


@pytest.mark.parametrize(
    ("architecture", "classes", "tensors", "parameters", "shapes"),
    [
        ("preactresnet34", 1, 198, 21_282_369,
         {"layer2.0.bn1.weight": (64,), "layer4.0.shortcut.0.weight": (512, 256, 1, 1),
          "linear.weight": (1, 512)}),
        ("inception_v4nobn", 2, 300, 41_114_306,
         {"features.0.conv.bias": (32,), "features.4.branch1.1.conv.weight": (64, 64, 1, 7),
          "last_linear.weight": (2, 1536)}),
    ],
)  # fmt: skip
def test_the_zoos_own_backbones_load_without_trust(
    tmp_path, architecture, classes, tensors, parameters, shapes
):
    """The counts and shapes are those of WSInfer 0.3.6's definitions."""
    weights = create_network(architecture, classes).state_dict()
    assert len(weights) == tensors
    assert {key: weights[key].shape for key in shapes} == shapes
    save_file(weights, tmp_path / "model.safetensors")
    network = load(tmp_path, architecture=architecture, classes=["a", "b"][:classes])
    assert sum(each.numel() for each in network.parameters()) == parameters
    assert network(torch.zeros(1, 3, 96, 96)).shape == (1, classes)
