import json
from dataclasses import replace

import numpy as np
import pytest
import shapely
import torch
from PIL import Image
from support import PINK, PURPLE, REAL, filled, needs_real_data, write_tiff

import stainshift
from stainshift.core.bundled import bundled_classifiers
from stainshift.core.progress import finish
from stainshift.data.annotations import geojson
from stainshift.data.items import Item
from stainshift.models.networks import create_network
from stainshift.training.batches import Feeder
from stainshift.training.held_out import held_out_lines, held_out_of
from stainshift.training.loop import seeded
from stainshift.training.patch_counts import iter_patch_counts, patch_field
from stainshift.training.spec import TrainSpec
from stainshift.training.train import iter_train

QUICK = {"arch": "test_resnet", "pretrained": False, "mpp": 0.5, "batch_size": 8}


@pytest.fixture
def tiles(tmp_path):
    for label, colour in (("Pink", PINK), ("purple", PURPLE)):
        (tmp_path / "tiles" / label).mkdir(parents=True)
        for grain in range(6):
            Image.fromarray(filled(40, 40, colour, grain)).save(
                tmp_path / "tiles" / label / f"{grain}.png"
            )
    return tmp_path / "tiles"


def test_train_then_evaluate_by_command(tmp_path, tiles, command):
    options = "--arch test_resnet --no-pretrained --augment geometric --steps 40 --tissue toy"
    assert command("train", tiles, "--out", tmp_path / "m", "--mpp", 0.5, *options.split())[0] == 0
    assert "For toy tissue only" in (tmp_path / "m" / "README.md").read_text()
    (tiles / "Pink").rename(tiles / "PINK")
    (tiles / "purple" / "0.png").rename(tiles / "PINK" / "mislabelled.png")
    _, printed = command("evaluate", tmp_path / "m", tiles, "--mpp", 0.5, "--json")
    assert json.loads(printed)["confusion"] == [[6, 1], [0, 5]]
    assert json.loads(printed)["balanced_accuracy"] == pytest.approx((6 / 7 + 1) / 2)


def test_the_seed_alone_decides_the_weights(tmp_path, tiles, no_figures):
    state = torch.get_rng_state()
    a, b, c = (
        stainshift.train(tiles, tmp_path / name, seed=seed, steps=3, device="cpu", **QUICK).digest
        for name, seed in (("a", 0), ("b", 0), ("c", 1))
    )
    assert a == b != c
    assert torch.equal(state, torch.get_rng_state())


def test_bad_training_input_fails_before_any_work(tmp_path, tiles):
    for data, options, message in (
        (tiles, QUICK | {"mpp": None}, "`mpp`"),
        (tiles / "Pink", QUICK, "no label"),
        (tiles, QUICK | {"arch": "resnet19"}, "timm"),
        (tiles, QUICK | {"augment": "wild"}, "Choose from"),
    ):
        with pytest.raises(stainshift.StainShiftError, match=message):
            stainshift.train(data, tmp_path / "m", **options)
    with pytest.raises(stainshift.StainShiftError, match="other files"):
        stainshift.train(tiles, tiles, overwrite=True, **QUICK)
    with pytest.raises(stainshift.StainShiftError, match="label 'Pink', but the model knows only"):
        stainshift.evaluate("demo", tiles, mpp=2)


def with_patients(tiles):
    return [replace(item, patient=item.path.stem) for item in stainshift.load_data(tiles, 0.5)]


def test_rens_recipe_trains_an_alexnet_on_crops(tmp_path, tiles, no_figures):
    model = stainshift.train(
        with_patients(tiles), tmp_path / "m", recipe="ren", steps=1, batch_size=2
    )
    assert (model.config.architecture, model.config.input_size) == ("ren_alexnet", (224, 224))
    assert model.config.patch_size_pixels == 40 * 224 / 256
    assert not any(isinstance(layer, torch.nn.Linear) for layer in model.network.modules())
    assert model.config.context.training["patients"] == 5


def test_wagners_recipe_has_one_logit_and_trains_only_the_last_blocks(tmp_path, tiles, no_figures):
    settings = {"pretrained": False, "steps": 2, "batch_size": 4, "input_size": 32}
    rules = stainshift.LabelRules(positive="purple")
    model = stainshift.train(
        with_patients(tiles), tmp_path / "m", recipe="wagner", labels=rules, **settings
    )
    assert model.classes == ["purple"]
    with seeded(0):
        start = dict(create_network("resnet18", 1).named_parameters())
    moved = {n for n, now in model.network.named_parameters() if not torch.equal(now, start[n])}
    assert {name.partition(".")[0] for name in moved} == {"layer3", "layer4", "fc"}
    spec = TrainSpec.of(data="tiles", out="m", recipe="wagner", arch="resnetv2_50")
    assert not spec.resolved().trained_layers


def test_training_stops_once_held_out_patients_show_no_gain(tmp_path, tiles, no_figures):
    settings = QUICK | {"steps": 50, "validation": 0.3, "patience": 2, "augment": "none"}
    model = stainshift.train(with_patients(tiles), tmp_path / "m", **settings)
    facts = model.config.context.training
    assert facts["patients"] == 4 and 3 <= facts["settings"]["steps"] < 10
    assert stainshift.evaluate(model, with_patients(tiles)).scores.pr_auc == 1
    with pytest.raises(stainshift.StainShiftError, match="'patient' column"):
        stainshift.train(tiles, tmp_path / "n", **settings)


def test_patients_test_a_model_before_they_train_it(tmp_path, tiles, monkeypatch, no_figures):
    drawn, said, images = [], [], Feeder.images

    def watched(self, patches, chosen, augment=None):
        drawn.append(set(patches.patients[chosen]))
        return images(self, patches, chosen, augment)

    monkeypatch.setattr(Feeder, "images", watched)
    swapped = {"Pink": "purple", "purple": "Pink"}  # Each patient contradicts the other.
    items = [
        replace(item, patient="a")
        if item.patient < "3"
        else replace(item, patient="b", label=swapped[item.label])
        for item in with_patients(tiles)
    ]
    spec = TrainSpec.of(data=items, out=tmp_path / "m", steps=12, augment="none", **QUICK)
    finish(iter_train(spec, said.append))
    assert "Pink 6, purple 6." in said[0] and "Too few" in said[0]
    assert len(set().union(*drawn[:8])) == 1 and len(set().union(*drawn[8:12])) == 2
    config = stainshift.load_classifier(tmp_path / "m").config
    assert held_out_lines(config)[0].startswith("On 1 held-out patient: ")
    assert (
        np.sum(held_out_of(config).confusion) == 6 and held_out_of(config).balanced_accuracy <= 0.5
    )
    assert (tmp_path / "m.run" / "mistakes.png").exists()


@pytest.mark.parametrize(("validation", "start"), [(None, "Not tested on new"), (0, "Not tested,")])
def test_without_patients_nothing_is_called_held_out(
    tmp_path, tiles, no_figures, validation, start
):
    model = stainshift.train(tiles, tmp_path / "m", steps=3, validation=validation, **QUICK)
    text = " ".join(held_out_lines(model.config))
    assert text.startswith(start) and "held-out" not in text


def test_small_outlines_are_cut_into_smaller_patches(tmp_path):
    slide = write_tiff(tmp_path / "a.tiff", filled(1024, 1280, PINK, 6), mpp=0.5)
    areas = {"left": shapely.box(0, 0, 512, 1024), "right": shapely.box(512, 0, 1024, 1024)}
    areas["speck"] = shapely.box(1100, 0, 1110, 10)
    geojson.write(outlines := tmp_path / "a.geojson", areas, stainshift.open_slide(slide).bounds)
    items = [Item(slide, annotations=outlines)]
    for size, side, count in ((None, 128, 32), (256, 256, 8)):
        spec = TrainSpec.of(data=items, out="m", patch_size=size)
        counts = finish(iter_patch_counts(items, shape := patch_field(items, spec), spec.rules))
        assert (shape.detail, counts) == (side, {"left": count, "right": count, "speck": 0})


def test_one_held_out_class_is_never_used_to_stop_by(tmp_path, tiles):
    items = [
        replace(item, patient=item.patient if item.label == "Pink" else "only")
        for item in with_patients(tiles)
    ]
    with pytest.raises(stainshift.StainShiftError, match="held-out patients have only 'Pink'"):
        stainshift.train(items, tmp_path / "m", validation=0.2, **QUICK)


@pytest.mark.parametrize("options", [{}, {"recipe": "ren", "validation": 0.3, "input_size": 32}])
def test_broken_training_ends_with_the_same_weights(tiles, assert_resumes, options):
    quick = {"arch": "test_resnet", "pretrained": False, "batch_size": 4, "device": "cpu"}
    chosen = {"data": with_patients(tiles), "steps": 6} | quick | options
    assert_resumes(lambda out: iter_train(TrainSpec.of(out=out, **chosen)), "Training", 6)


def test_the_bundled_model_is_small_and_says_what_it_is_for():
    folder = bundled_classifiers()["colon-tissue"]
    assert sum(path.stat().st_size for path in folder.iterdir()) <= 12_000_000
    notice = stainshift.load_classifier("colon-tissue").config.notice
    assert "colon" in notice and "research only" in notice
    assert notice in (folder / "README.md").read_text()


@needs_real_data
def test_the_heatmap_of_a_held_out_patient_matches_their_labels_in_place(tmp_path):
    classes = ["adipose", "lymphocytes", "mucosa", "tumour"]
    items = [i for i in stainshift.load_data(REAL / "kather2016/tiles.csv") if i.label in classes]
    others = [item for item in items if item.patient != "s05"]
    model = stainshift.train(others, tmp_path / "m", steps=100, input_size=96)

    held_out = [item for item in items if item.patient == "s05"]
    chosen = np.random.default_rng(0).choice(len(held_out), (11, 17), replace=False)
    rows = [np.hstack([np.asarray(Image.open(held_out[i].path)) for i in row]) for row in chosen]
    stitched = np.pad(np.vstack(rows), ((300, 77), (450, 31), (0, 0)), constant_values=245)
    path = write_tiff(tmp_path / "s05.tiff", stitched, mpp=0.495, levels=2, compression="jpeg")

    table = stainshift.heatmap(path, model).to_dataframe()
    calls = table.filter(like="prob_").idxmax(axis=1).str.removeprefix("prob_")
    called = dict(
        zip(zip(table.miny // 150 - 2, table.minx // 150 - 3, strict=True), calls, strict=True)
    )
    assert set(called) <= set(np.ndindex(chosen.shape))
    is_right = [called.get(place) == held_out[i].label for place, i in np.ndenumerate(chosen)]
    assert np.mean(is_right) > 0.85
