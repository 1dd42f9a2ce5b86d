import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from support import write_script_model

import stainshift
from stainshift.adaptation.adapt import iter_adapt
from stainshift.adaptation.method import Adapted
from stainshift.adaptation.self_training import SelfTraining
from stainshift.adaptation.siamese import PairHead, draw_pairs
from stainshift.adaptation.spec import AdaptSpec
from stainshift.adaptation.survey import Survey
from stainshift.data.items import Item
from stainshift.methods import ADAPTATIONS
from stainshift.samples.cohort import sample_tables
from stainshift.training.batches import optimiser_step
from stainshift.training.loop import seeded

QUICK = {"steps": 2, "batch_size": 4, "references": 2, "device": "cpu"}


@pytest.fixture(scope="module")
def tiles(tmp_path_factory, labs):
    """For each of two labs, the specimen's 12 darkest and 12 palest tiles, on four slides."""
    corners = [(y, x) for y in range(0, 660, 32) for x in range(0, 860, 32)]
    tissue = [(y, x) for y, x in corners if (labs["lab-a"][y:, x:][:32, :32, 1] < 215).mean() > 0.9]
    tissue.sort(key=lambda at: labs["lab-a"][at[0] :, at[1] :][:32, :32, 0].mean())
    found = {}
    for lab in ("lab-a", "lab-c"):
        folder, found[lab] = tmp_path_factory.mktemp(lab), []
        for label, chosen in (("dense", tissue[:12]), ("sparse", tissue[-12:])):
            for number, (y, x) in enumerate(chosen):
                path = folder / f"{label}-{number}.png"
                Image.fromarray(labs[lab][y : y + 32, x : x + 32]).save(path)
                found[lab].append(Item(path, label, patient=f"{label} {number % 2}", mpp=1))
    return found["lab-a"], found["lab-c"]


@pytest.fixture(scope="module")
def model(tmp_path_factory, tiles):
    settings = {"arch": "test_resnet", "pretrained": False, "augment": "geometric"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STAINSHIFT_HOME", str(folder := tmp_path_factory.mktemp("source")))
        return stainshift.train(
            tiles[0], folder / "m", steps=40, batch_size=8, device="cpu", **settings
        )


@pytest.fixture
def auto_self_trains(monkeypatch, no_figures):
    for finding in ("is_at_home", "is_uneven", "is_explained"):
        monkeypatch.setattr(Survey, finding, False)


@pytest.mark.parametrize("method", ADAPTATIONS)
def test_no_method_sees_the_targets_labels_or_names(
    tmp_path, model, tiles, method, auto_self_trains, monkeypatch
):
    monkeypatch.setattr("stainshift.adaptation.auto._MAX_TAKEOVER", np.inf)
    monkeypatch.setattr("stainshift.adaptation.auto._MAX_SOURCE_LOSS", np.inf)
    (source, target), bare = tiles, []
    codes = dict(zip(sorted({item.patient for item in target}), "dbca", strict=True))
    for number, index in enumerate(np.random.default_rng(0).permutation(len(target))):
        (path := tmp_path / f"{number:02}.png").write_bytes(target[index].path.read_bytes())
        bare.append(Item(path, patient=codes[target[index].patient], mpp=1))
    results = []
    for name, items in (("named", target), ("bare", bare)):
        adapted = stainshift.adapt(
            model, items, tmp_path / name, source=source, method=method, **QUICK
        )
        context = adapted.config.context.model_dump_json(exclude={"adaptation": {"created"}})
        results.append((adapted.digest, json.loads(context)))
    assert results[0] == results[1]
    assert adapted.digest != model.digest or len(adapted.config.context.ensemble.references) == 2


def test_only_a_pair_head_that_compares_can_learn():
    slides, losses = torch.arange(400) % 4, {}
    with seeded(0):
        features = torch.eye(4)[slides] + 0.05 * torch.randn(400, 4)
        for kind in ("difference", "concatenated"):
            head = PairHead(4, kind)
            optimiser = torch.optim.Adam(head.parameters(), 0.1)
            for count in [256] * 100 + [20_000]:
                first, second, is_same = draw_pairs(slides, count)
                assert torch.equal(slides[first] == slides[second], is_same)
                loss = head.loss(features[first], features[second], is_same)
                losses[kind] = optimiser_step(optimiser, loss)
    assert losses["difference"] < 0.1
    assert losses["concatenated"] > 0.99 * np.log(2)


def call_all_dense(head):
    head.bias[0] += 1000


def swap_classes(head):
    for values in head.parameters():
        values.copy_(values.flip(0))


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (call_all_dense, "Training collapsed: 'dense' went from"),
        (swap_classes, "On the source, balanced accuracy fell from 100%"),
    ],
)
def test_auto_keeps_the_original_and_says_why(
    tmp_path, model, tiles, auto_self_trains, monkeypatch, damage, reason
):
    def damaged(method):
        with torch.no_grad():
            damage((network := method.problem.network()).get_classifier())
        return Adapted(network)

    monkeypatch.setattr(SelfTraining, "result", damaged)
    adapted = stainshift.adapt(model, tiles[0], tmp_path / "m", source=tiles[0], **QUICK)
    assert adapted.digest == model.digest and not adapted.config.context.adaptation["is_changed"]
    assert f"The original model was kept. {reason}" in (tmp_path / "m" / "README.md").read_text()


def test_auto_survives_divergence(tmp_path, model, tiles, auto_self_trains):
    settings = QUICK | {"steps": 8, "learning_rate": 1e30}
    adapted = stainshift.adapt(model, tiles[1], tmp_path / "m", **settings)
    assert adapted.digest == model.digest
    assert adapted.config.context.adaptation["remark"] == "Training diverged."


def test_auto_without_source_data_helps_on_a_sample_lab(tmp_path, command):
    slides = stainshift.load_data(sample_tables()["lab C"])
    options = "--target", slides[0].path, "--out", tmp_path / "m", "--steps", 12
    status, printed = command("adapt", "demo-one-lab", *options)
    assert status == 0 and "Hints, not accuracy" in printed
    after, before = stainshift.evaluate(
        tmp_path / "m", slides[1:2], against="demo-one-lab"
    ).patches.scores
    assert after.balanced_accuracy > before.balanced_accuracy + 0.25


@pytest.mark.parametrize(
    ("method", "has_source"), [("auto", True), ("self-training", False), ("siamese", True)]
)
def test_broken_adaptation_ends_with_the_same_weights(
    model, tiles, assert_resumes, auto_self_trains, method, has_source
):
    options = {"method": method, "steps": 6, "batch_size": 4, "device": "cpu"}
    source = tiles[0] if has_source else None
    out = assert_resumes(
        lambda out: iter_adapt(
            AdaptSpec.of(model=model, target=tiles[1], source=source, out=out, **options)
        ),
        "Adapting",
        6,
    )
    assert stainshift.load_classifier(out).digest != model.digest


def test_what_a_method_lacks_is_named(tmp_path, model, tiles):
    source, target = tiles
    script = stainshift.load_classifier(write_script_model(tmp_path / "script"), trust=True)
    one_slide = [replace(item, patient="a") for item in target]
    for arguments, options, message in (
        ((model, target, tmp_path / "m"), {"method": "adversarial"}, "needs the `--source`"),
        ((model, one_slide, tmp_path / "m"), {"method": "siamese", "source": source}, "two slides"),
        ((script, target, tmp_path / "m"), {}, "only as TorchScript"),
        ((model, target, model.folder), {"overwrite": True}, "one of the inputs"),
    ):
        with pytest.raises(stainshift.StainShiftError, match=message):
            stainshift.adapt(*arguments, **options)
