import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from support import REAL, needs_real_data

import stainshift
from stainshift.adaptation.colour_maps import DensityMap, fold, transport
from stainshift.adaptation.concordance import concordance, credibility
from stainshift.adaptation.pseudo_labels import (
    PseudoLabels,
    class_shares,
    most_confident,
    offset_towards,
    trust,
)
from stainshift.core.spacing import evenly
from stainshift.data.items import Item
from stainshift.models.class_moments import ClassMoments
from stainshift.models.classifier import Classifier
from stainshift.models.networks import standardised
from stainshift.training.loop import seeded

QUICK = {"steps": 8, "batch_size": 8, "device": "cpu"}
pytestmark = pytest.mark.usefixtures("no_figures")


def with_dense(items, count):
    """So many dense tiles, among all the sparse ones."""
    return [item for item in items if item.label == "sparse"] + items[:count]


def recalls(model, items):
    calls = model.predictor("cpu")(np.stack([Image.open(item.path) for item in items])).argmax(1)
    truth = np.array([model.classes.index(item.label) for item in items])
    return np.array([np.mean(calls[truth == index] == index) for index in (0, 1)])


def remark(model):
    return model.config.context.adaptation["remark"]


def with_context(model, **changes):
    context = model.config.context.model_copy(update=changes) if changes else None
    config = model.config.model_copy(update={"stainshift": context})
    return Classifier(model.name, config, model.network, model.digest)


@pytest.mark.parametrize("has_source", [True, False])
@pytest.mark.parametrize("dense", [24, 2, 0])
def test_a_rare_or_absent_class_is_won_back(tmp_path, model, tiles, dense, has_source):
    source, target = tiles
    options = QUICK | {"source": source if has_source else None}
    adapted = stainshift.adapt(model, with_dense(target, dense), tmp_path / "m", **options)
    before, after = recalls(model, target[24:]), recalls(adapted, target[24:])
    assert before[0] < 0.5 and after[0] > 0.85 and after.mean() > before.mean() + 0.2


@pytest.mark.parametrize("dense", [48, 2, 0])
def test_other_shares_alone_are_no_shift(tmp_path, model, tiles, dense):
    adapted = stainshift.adapt(model, with_dense(tiles[0], dense), tmp_path / "m", **QUICK)
    assert adapted.digest == model.digest and not adapted.config.context.adaptation["is_changed"]
    assert "The original model was kept." in (tmp_path / "m" / "README.md").read_text()


@pytest.mark.parametrize(
    "changes", [{}, {"class_moments": None}, {"class_moments": ClassMoments(rows=b"cut short")}]
)
def test_a_model_that_knows_less_of_its_lab_is_still_adapted(tmp_path, model, tiles, changes):
    adapted = stainshift.adapt(with_context(model, **changes), tiles[1], tmp_path / "m", **QUICK)
    assert recalls(adapted, tiles[1]).min() > 0.85


def test_without_context_other_shares_alone_do_no_harm(tmp_path, model, tiles):
    adapted = stainshift.adapt(
        with_context(model), with_dense(tiles[0], 12), tmp_path / "m", **QUICK
    )
    assert "then trained" not in remark(adapted)
    assert (recalls(adapted, tiles[0]) >= recalls(model, tiles[0]) - 0.03).all()


def test_batch_norms_that_never_saw_a_stain_are_not_matched(tmp_path, model, tiles):
    network = copy.deepcopy(model.network).train()
    with seeded(0), torch.no_grad():
        for _ in range(50):
            network(standardised(torch.rand(4, 3, 32, 32), model.config))
    frozen = with_context(Classifier("frozen", model.config, network.eval(), model.digest))
    adapted = stainshift.adapt(frozen, tiles[1], tmp_path / "m", **QUICK)
    assert "no record" in remark(adapted) and not adapted.config.context.adaptation["is_changed"]


def test_a_network_without_batch_norm_is_adapted(tmp_path, train, tiles):
    model = train("test_convnext")
    adapted = stainshift.adapt(model, tiles[1], tmp_path / "m", **QUICK)
    assert recalls(adapted, tiles[1]).min() > 0.85 > recalls(model, tiles[1]).min()


def test_on_a_frozen_encoder_only_the_head_changes(tmp_path, model, tiles):
    probe = Classifier.on_encoder(
        "probe", model.encoder, model.head, model.classes, model.config.context
    )
    adapted = stainshift.adapt(probe, with_dense(tiles[1], 12), tmp_path / "m", device="cpu")
    assert adapted.encoder.digest == probe.encoder.digest
    assert recalls(adapted, tiles[1]).mean() > recalls(probe, tiles[1]).mean() + 0.25
    with pytest.raises(stainshift.StainShiftError, match="frozen encoder"):
        stainshift.adapt(probe, tiles[1], tmp_path / "other", method="batch-norm")


@pytest.mark.parametrize("count", [1, 12])
def test_a_few_patches_of_one_slide_are_not_refused(tmp_path, model, tiles, count):
    target = [replace(item, patient="a") for item in tiles[1][::8][:count]]
    adapted = stainshift.adapt(model, target, tmp_path / "m", **QUICK)
    assert recalls(adapted, tiles[1]).mean() >= recalls(model, tiles[1]).mean()


def test_divergence_leaves_the_aligned_network(tmp_path, model, tiles):
    adapted = stainshift.adapt(model, tiles[1], tmp_path / "m", learning_rate=1e30, **QUICK)
    assert "undone" in remark(adapted) and recalls(adapted, tiles[1]).min() > 0.85


def test_a_drift_towards_one_class_is_undone(tmp_path, model, tiles):
    """After a single step, no loss shows the harm."""
    options = QUICK | {"steps": 1, "learning_rate": 1.0}
    unchecked = stainshift.adapt(model, tiles[1], tmp_path / "a", method="self-training", **options)
    adapted = stainshift.adapt(model, tiles[1], tmp_path / "b", **options)
    assert recalls(unchecked, tiles[1]).min() < 0.5 and recalls(adapted, tiles[1]).min() > 0.85


@needs_real_data
@pytest.mark.parametrize(("data", "is_unfamiliar"), [("pcam/test", True), ("kather2016", False)])
def test_the_wrong_organ_is_named(tmp_path, data, is_unfamiliar):
    files = sorted((REAL / data).rglob("*.jpg"))
    target = [Item(path, mpp=0.772 if is_unfamiliar else 0.495) for path in evenly(files, 32)]
    adapted = stainshift.adapt("colon-tissue", target, tmp_path / "m", **QUICK)
    assert ("Check the organ" in remark(adapted)) == is_unfamiliar


def test_small_weights_move_no_further_than_large_ones(tmp_path, model, tiles):
    def relative_change(scale):
        network = copy.deepcopy(model.network)
        block = network.layer4[0]  # Its batch norm undoes the scale, so the answers are the same.
        block.conv1.weight.data *= scale
        block.bn1.running_mean *= scale
        block.bn1.running_var *= scale**2
        scaled = Classifier(model.name, model.config, network, model.digest)
        out = tmp_path / str(scale)
        adapted = stainshift.adapt(scaled, tiles[1], out, method="self-training", **QUICK)
        change = adapted.network.layer4[0].conv1.weight - block.conv1.weight
        return (change.norm() / block.conv1.weight.norm()).item()

    assert 0 < relative_change(1 / 4) < 1.5 * relative_change(1)


def uncertain_answers(share):
    """Of a calibrated model that is right on 84 % of each class."""
    with seeded(0):
        signs = torch.where(torch.rand(20_000) < share, 1.0, -1.0)
        positive = (2 * (signs + torch.randn(20_000))).sigmoid()
    return torch.stack([positive, 1 - positive], 1)


@pytest.mark.parametrize("share", [0, 0.02, 0.5, 0.9])
def test_shares_are_found_although_many_calls_are_wrong(share):
    assert class_shares(uncertain_answers(share))[0] == pytest.approx(share, abs=0.015)


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_pseudo_labels_teach_even_shares(share):
    pseudo_labels = PseudoLabels.of(probabilities := uncertain_answers(share))
    taught = pseudo_labels.chances @ pseudo_labels.labels / pseudo_labels.chances.sum()
    assert taught[0] == pytest.approx(0.5, abs=0.02) and trust(probabilities) == 1


@pytest.mark.parametrize("drift", [-6, 2])
def test_an_offset_undoes_a_drift_in_the_shares_of_the_calls(drift):
    wanted = uncertain_answers(0.1)[:2000].log()
    drifted = 2 * wanted + torch.tensor([drift, 0])
    held = drifted + offset_towards(drifted, wanted)
    assert (held.argmax(1) != wanted.argmax(1)).float().mean() < 0.02
    assert (drifted.argmax(1) != wanted.argmax(1)).float().mean() > 0.1


def test_false_calls_of_an_absent_class_earn_no_trust():
    probabilities = uncertain_answers(0)
    assert (probabilities[:, 0] > 0.5).float().mean() > 0.1 and trust(probabilities) == 0


def test_an_absent_class_has_no_confident_patches_to_hold_on_to():
    assert most_confident(uncertain_answers(0)[:2000])[1].unique().tolist() == [1]
    calls = most_confident(uncertain_answers(0.1))[1]
    assert (calls == 0).float().mean() == pytest.approx(0.1, abs=0.02)


@pytest.mark.parametrize("share", [0.1, 0.5])
def test_a_model_that_misses_a_whole_class_is_not_credible(share):
    """Although it agrees with the aligned model on most patches."""
    aligned = uncertain_answers(share).log()
    with seeded(1):
        similar = aligned + 0.3 * torch.randn_like(aligned)
    assert concordance(aligned, aligned) == 1 and credibility(similar, aligned) == 1
    assert credibility(aligned - torch.tensor([8, 0]), aligned) == 0


@pytest.mark.parametrize("seed", range(3))
def test_a_colour_map_gives_the_wanted_moments(seed):
    with seeded(seed):
        colours = torch.randn(2, 5000, 3) @ (torch.eye(3) + 0.3 * torch.randn(2, 3, 3))
        colours = torch.nn.functional.pad(colours + torch.randn(2, 1, 3), (0, 1), value=1)
    given, wanted = colours.mT @ colours / 5000
    moved = torch.nn.functional.pad(colours[0] @ transport(given, wanted), (0, 1), value=1)
    torch.testing.assert_close(moved.T @ moved / 5000, wanted, atol=2e-3, rtol=0)


def test_a_map_is_the_same_on_arrays_on_tensors_and_folded_into_a_layer(model):
    with seeded(0):
        affine, layer = torch.eye(4, 3) + 0.1 * torch.rand(4, 3), torch.nn.Conv2d(3, 4, 3)
        rgb = torch.randint(256, (2, 8, 8, 3), dtype=torch.uint8)
    images, colours = rgb.movedim(3, 1) / 255, DensityMap(affine)
    np.testing.assert_allclose(
        colours(rgb.numpy()), 255 * colours.recolour(images).movedim(1, 3), atol=0.51
    )
    mapped = (images.movedim(1, 3) @ affine[:3] + affine[3]).movedim(3, 1)
    expected = layer(standardised(mapped, model.config))
    fold(layer, affine, model.config)
    torch.testing.assert_close(layer(standardised(images, model.config)), expected)
