import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from support import write_script_model

import stainshift
from stainshift.adaptation.adapt import iter_adapt
from stainshift.adaptation.siamese import PairHead, draw_pairs
from stainshift.adaptation.spec import AdaptSpec
from stainshift.data.items import Item
from stainshift.methods import ADAPTATIONS
from stainshift.samples.cohort import sample_tables
from stainshift.training.batches import optimiser_step
from stainshift.training.loop import seeded

QUICK = {"steps": 2, "batch_size": 4, "references": 2, "device": "cpu"}


@pytest.mark.parametrize("method", ADAPTATIONS)
def test_no_method_sees_the_targets_labels_or_names(tmp_path, model, tiles, method, no_figures):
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


def test_auto_without_source_data_helps_on_a_sample_lab(tmp_path, command):
    slides = stainshift.load_data(sample_tables()["lab C"])
    options = "--target", slides[0].path, "--out", tmp_path / "m", "--steps", 12
    status, printed = command("adapt", "demo-one-lab", *options)
    assert status == 0 and "for better or worse" in printed
    after, before = stainshift.evaluate(
        tmp_path / "m", slides[1:2], against="demo-one-lab"
    ).patches.scores
    assert after.balanced_accuracy > before.balanced_accuracy + 0.25


@pytest.mark.parametrize(
    ("method", "has_source"), [("auto", True), ("self-training", False), ("siamese", True)]
)
def test_broken_adaptation_ends_with_the_same_weights(
    model, tiles, assert_resumes, method, has_source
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
        ((model, target, tmp_path / "m"), {"method": "adversarial"}, "needs the `source`"),
        ((model, one_slide, tmp_path / "m"), {"method": "siamese", "source": source}, "two slides"),
        ((script, target, tmp_path / "m"), {}, "only as TorchScript"),
        ((model, target, model.folder), {"overwrite": True}, "one of the inputs"),
    ):
        with pytest.raises(stainshift.StainShiftError, match=message):
            stainshift.adapt(*arguments, **options)
