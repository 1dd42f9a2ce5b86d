import json
import pickle

import huggingface_hub
import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file
from support import noise

import stainshift
from stainshift import Classifier, Head, StainShiftError, load_encoder
from stainshift.models import pretrained
from stainshift.models.config import ModelContext
from stainshift.models.foundation import FOUNDATIONS, IMAGENET, Foundation
from stainshift.models.saving import save_model

PATCHES = np.stack([noise(224, 224, seed) // (seed + 1) for seed in range(3)])
TINY = {"embed_dim": 32, "depth": 1, "num_heads": 2, "reg_tokens": 4}


def standardised(patches, mean=IMAGENET[0], std=IMAGENET[1]):
    return torch.tensor((patches / 255 - mean) / std, dtype=torch.float32).permute(0, 3, 1, 2)


def timm_folder(folder, architecture="test_resnet", **fields):
    folder.mkdir()
    network = timm.create_model(architecture, num_classes=5, **fields.get("model_args", {}))
    save_file(network.state_dict(), folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps({"architecture": architecture} | fields))
    return network.eval()


@pytest.fixture
def virchow(tmp_path, monkeypatch):
    """A folder of Virchow2's name and layout, but tiny, with its tensors in a `.bin`."""
    entry = Foundation(**vars(FOUNDATIONS["Virchow2"]) | {"arguments": TINY, "width": 64})
    monkeypatch.setitem(FOUNDATIONS, "Virchow2", entry)
    (folder := tmp_path / "virchow2").mkdir()
    network = pretrained.build_foundation(entry).eval()
    torch.save(network.state_dict(), folder / "pytorch_model.bin")
    return folder, network


@pytest.mark.parametrize(
    ("name", "millions"),
    {
        "UNI": 303.4,
        "UNI2-h": 681.4,
        "Virchow": 631.2,
        "Virchow2": 631.2,
        "H-optimus-0": 1134.8,
        "Prov-GigaPath": 1135.0,
    }.items(),
)
def test_a_foundation_encoder_has_its_published_shape(name, millions):
    with torch.device("meta"):
        network = pretrained.build_foundation(entry := FOUNDATIONS[name])
        pooled = pretrained.TokenPooling(network, entry.pooling)
        features = pooled(torch.empty(1, 3, entry.side, entry.side))
    assert sum(p.numel() for p in network.parameters()) / 1e6 == pytest.approx(millions, abs=0.1)
    assert features.shape == (1, entry.width)


def test_virchow2_joins_the_class_token_to_the_mean_without_registers(virchow):
    folder, network = virchow
    tokens = network.forward_features(standardised(PATCHES)).detach()
    expected = torch.cat([tokens[:, 0], tokens[:, 5:].mean(1)], 1)
    assert np.allclose(load_encoder(folder)(PATCHES), expected, atol=1e-4)
    assert "non-commercial" in load_encoder(folder).origin.licence


def test_a_pickle_is_never_run(virchow, tmp_path):
    class Payload:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    (virchow[0] / "pytorch_model.bin").write_bytes(pickle.dumps(Payload(), 2))
    with pytest.raises(StainShiftError, match="more than tensors"):
        load_encoder(virchow[0])
    assert not (tmp_path / "ran").exists()


def test_a_gated_encoder_says_how_to_get_it(monkeypatch):
    def refuse(*_):
        raise OSError("401 Client Error")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    with pytest.raises(StainShiftError, match=r"non-commercial.*MahmoodLab/UNI2-h.*hf auth login"):
        load_encoder("uni2-H")
    with pytest.raises(StainShiftError, match=r"no encoder 'UNI3'.*Virchow"):
        load_encoder("UNI3")


def test_a_folder_of_transformers_uses_its_own_preprocessing_and_runs_no_code(tmp_path):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    network = transformers.Dinov2Model(transformers.Dinov2Config(**sizes)).eval()
    network.save_pretrained(tmp_path)
    scaling = {"image_mean": [0.5] * 3, "image_std": [0.25] * 3}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(scaling))
    config = json.loads((tmp_path / "config.json").read_text())
    config["auto_map"] = {"AutoModel": "own.Model"}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "own.py").write_text("raise SystemExit")
    expected = network(standardised(PATCHES, 0.5, 0.25)).last_hidden_state[:, 0].detach()
    assert np.allclose(load_encoder(tmp_path)(PATCHES), expected, atol=1e-4)


def test_a_folder_of_timms_gives_pooled_features_and_names_missing_weights(tmp_path):
    network = timm_folder(tmp_path / "a")
    expected = network.forward_head(network.forward_features(standardised(PATCHES)), True)
    assert np.allclose(load_encoder(tmp_path / "a")(PATCHES), expected.detach(), atol=1e-4)
    save_file({"fc.bias": torch.zeros(5)}, tmp_path / "a" / "model.safetensors")
    with pytest.raises(StainShiftError, match="its weights lack"):
        load_encoder(tmp_path / "a")


@pytest.mark.parametrize("kind", ["timm", "foundation", "classifier"])
def test_a_head_on_an_encoder_is_an_ordinary_model(tmp_path, virchow, kind):
    timm_folder(tmp_path / "timm")
    source = {"timm": tmp_path / "timm", "foundation": virchow[0], "classifier": "demo"}[kind]
    encoder = load_encoder(source)
    weight = np.random.default_rng(0).normal(size=(2, encoder.width)).astype(np.float32) / 9
    head = Head(weight, np.array([0.5, 0], np.float32))
    made = Classifier.on_encoder("m", encoder, head, ["a", "b"], ModelContext())
    save_model(tmp_path / "m", made.config, made.network, "")
    model = pickle.loads(pickle.dumps(stainshift.load_classifier(tmp_path / "m")))
    assert np.allclose(model.predictor()(PATCHES), head(encoder(PATCHES)), atol=1e-4)
    assert model.encoder.digest == encoder.digest == load_encoder(tmp_path / "m").digest
    again = Classifier.on_encoder("n", model.encoder, head, ["a", "b"], ModelContext())
    assert again.config == made.config
    if kind == "foundation":
        assert (tmp_path / "m" / "model.safetensors").stat().st_size < 2000
        virchow[1].cls_token.data += 1
        torch.save(virchow[1].state_dict(), source / "pytorch_model.bin")
        with pytest.raises(StainShiftError, match="other weights"):
            stainshift.load_classifier(tmp_path / "m")


def test_dinov2_is_the_same_by_timm_and_by_transformers():
    pytest.importorskip("transformers")
    try:
        names = "vit_small_patch14_dinov2.lvd142m", "facebook/dinov2-small"
        first, second = (load_encoder(name)(PATCHES) for name in names)
    except StainShiftError as error:
        pytest.skip(f"the hub cannot be reached: {error}")
    assert first.shape == (3, 384)
    assert torch.cosine_similarity(torch.tensor(first), torch.tensor(second)).min() > 0.95


def test_he_small_hardly_sees_the_stain_and_its_heads_are_whole_models(tmp_path):
    encoder = load_encoder("he-small")
    fine, coarse = noise(160, 160, 0), noise(40, 40, 1).repeat(4, 0).repeat(4, 1)
    patches = np.stack([fine, fine * (0.7, 0.5, 0.6) + (70, 20, 90), coarse]).astype(np.uint8)
    own, restained, other = encoder(patches)
    assert np.linalg.norm(own - restained) < 0.25 * np.linalg.norm(own - other)
    head = Head(np.stack([own, other]) / 1000, np.zeros(2, np.float32))
    model = Classifier.on_encoder("m", encoder, head, ["a", "b"], ModelContext())
    save_model(tmp_path / "m", model.config, model.network, "")
    saved = stainshift.load_classifier(tmp_path / "m")
    assert saved.config.context.encoder.source is None and saved.encoder.digest == encoder.digest
    assert np.allclose(saved.predictor()(patches), head(encoder(patches)), atol=1e-5)
