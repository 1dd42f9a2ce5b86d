import pickle

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import PINK, PURPLE, filled, write_tiff

import stainshift
from stainshift import StainShiftError
from stainshift.data.annotations import geojson
from stainshift.inference.hdf5 import write_features
from stainshift.models.engine import Engine
from stainshift.slides.geometry import Box
from stainshift.training import attention_pooling
from stainshift.training.linear_head import fit_head, folds_by_group

ENCODER = "demo"
SMALL = {"encoder": ENCODER, "patch_size": 32, "patch_mpp": 1.0, "quality": False}


@pytest.fixture
def encoded(monkeypatch):
    counts, encode = [], Engine.encode
    monkeypatch.setattr(Engine, "encode", lambda *a: counts.append(len(a[1])) or encode(*a))
    return counts


def table(path, columns, rows):
    path.write_text("\n".join([columns, *(",".join(map(str, row)) for row in rows)]))
    return path


def tile(path, colour, seed):
    grain = np.random.default_rng(seed).integers(-12, 13, (40, 40, 3))
    Image.fromarray((colour + grain).astype(np.uint8)).save(path)
    return path.name


def slide(path, purple_patches):
    rgb = filled(96, 1056, PINK, grain=6 + int(path.stem[-1]))
    rgb[:32, : 32 * purple_patches] = filled(32, 32 * purple_patches, PURPLE, grain=6)
    return write_tiff(path, rgb)


def test_a_rare_class_weighs_as_much_as_a_common_one():
    random, classes = np.random.default_rng(0), np.repeat([0, 1], [2000, 50])
    features = (random.normal(size=(2050, 1)) + 2 * classes[:, None] + 30).astype(np.float32)
    midway = fit_head(features, classes)(np.float32([[31]]))
    assert midway[0] == pytest.approx([0.5, 0.5], abs=0.1)


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 9)), min_size=1, max_size=40))
def test_folds_hold_whole_groups_and_leave_every_class(pairs):
    labels, groups = np.array(pairs).T
    classes = np.unique(labels, return_inverse=True)[1]
    folds = folds_by_group(classes, groups)
    assert np.sum(folds, axis=0).max() <= 1
    for is_held in folds:
        assert not set(groups[is_held]) & set(groups[~is_held])
        assert set(classes[~is_held]) == set(classes)


def test_tiles_keep_their_field_and_are_cross_validated_by_patient(tmp_path, command):
    rows = [
        (tile(tmp_path / f"{n}.png", (PINK, PURPLE)[n % 2], n), "ab"[n % 2], f"p{n // 4}", 0.8)
        for n in range(12)
    ]
    data = table(tmp_path / "tiles.csv", "path,label,patient,mpp", rows)
    status, printed = command("train", data, "--encoder", ENCODER, "--out", tmp_path / "m")
    assert status == 0 and "3 held-out patients: balanced accuracy 1.000" in printed
    model = stainshift.load_classifier(tmp_path / "m")
    assert (model.config.patch_size_pixels, model.config.spacing_um_px) == (40, 0.8)
    assert model.config.context.appearance and model.config.context.class_moments
    assert "licence" in (tmp_path / "m/README.md").read_text("utf-8")
    assert stainshift.evaluate(model, data).scores.accuracy == 1


def test_a_second_training_on_outlines_and_its_heatmap_encode_nothing(tmp_path, encoded):
    path = slide(tmp_path / "s0.tiff", 3)
    areas = {"dark": Box(0, 0, 96, 32).polygon(), "pale": Box(0, 32, 192, 64).polygon()}
    geojson.write(tmp_path / "s.geojson", areas, Box(0, 0, 1056, 96))
    data = table(tmp_path / "t.csv", "path,annotations", [(path, "s.geojson")])
    stainshift.train(data, tmp_path / "first", **SMALL)
    assert encoded
    encoded.clear()
    model = stainshift.train(data, tmp_path / "second", **SMALL)
    found = stainshift.heatmap(path, model, quality=False)
    assert not encoded
    assert model.config.context.training["tiles"] == {"dark": 3, "pale": 12}
    assert np.argwhere(found.probability("dark") > 0.5).tolist() == [[0, 0], [0, 1], [0, 2]]
    assert "Not cross-validated" in (tmp_path / "second/README.md").read_text("utf-8")


@pytest.fixture
def cohort(tmp_path, monkeypatch):
    monkeypatch.setattr(attention_pooling, "_MIN_STEPS", 40)
    rows = [(slide(tmp_path / f"s{n}.tiff", n % 2), ("normal", "tumour")[n % 2]) for n in range(4)]
    return table(tmp_path / "slides.csv", "path,label", rows)


def test_attention_finds_the_one_patch_that_decides_a_slide(cohort, tmp_path):
    model = stainshift.train(cohort, tmp_path / "m", slide_labels=True, **SMALL)
    assert model.config.context.training["cross_validation"]["auc"] == 1
    found = stainshift.heatmap(
        tmp_path / "s1.tiff", pickle.loads(pickle.dumps(model)), quality=False
    )
    assert np.nanargmax(found.layers["attention"]) == 0
    assert found.vote() == "tumour" and found.slide_probabilities()["tumour"] > 0.9
    assert found.layer_areas("attention")["Over 10 times"] == pytest.approx(0.032**2, 0.05)
    stainshift.export_heatmap(found, tmp_path / "one")
    saved = stainshift.load_heatmap(tmp_path / "one/s1.zarr")
    assert saved.slide_probabilities() == found.slide_probabilities()
    (row,) = stainshift.heatmap_cohort(tmp_path / "s0.tiff", model, tmp_path / "all", quality=False)
    assert row["prob_tumour"] < 0.5 and row["vote"] == "normal"
    by_slide = stainshift.evaluate(model, cohort, quality=False).slides.scores[0]
    assert by_slide.probabilities[1] == pytest.approx(
        [*found.slide_probabilities().values()], abs=1e-3
    )

    with pytest.raises(StainShiftError, match="attention pooling"):
        stainshift.export_model(model, tmp_path / "exported")
    other = stainshift.train(
        cohort, tmp_path / "m", slide_labels=True, overwrite=True, seed=1, **SMALL
    )
    assert other.digest != model.digest
    (tmp_path / "m/attention.safetensors").write_bytes(b"cut short")
    with pytest.raises(StainShiftError, match=r"attention\.safetensors cannot be read"):
        stainshift.load_classifier(tmp_path / "m")


def test_feature_files_are_used_only_if_they_are_of_that_slide(cohort, tmp_path):
    encoder = stainshift.load_encoder(ENCODER).with_field(32, 1.0)
    for path in tmp_path.glob("*.tiff"):
        write_features(path.with_suffix(".h5"), stainshift.features(path, encoder, quality=False))
    options = SMALL | {"slide_labels": True, "features": tmp_path}
    assert stainshift.train(cohort, tmp_path / "m", **options).attention
    with h5py.File(tmp_path / "s0.h5", "r+") as file:
        file["features"][:] = file["features"][:][:, ::-1]
    with pytest.raises(StainShiftError, match=r"s0\.h5 does not hold"):
        stainshift.train(cohort, tmp_path / "other", **options)


@pytest.mark.parametrize(
    ("slides", "options", "message"),
    [
        ("aabb", {"slide_labels": True}, None),
        ("abab", {"slide_labels": True}, "have different labels"),
        ([""] * 4, {"slide_labels": True}, "a 'slide' column"),
        ("aabb", {"steps": 5}, "for training a whole network"),
        ("aabb", {"features": "."}, "needs"),
    ],
)
def test_tiles_of_one_slide_are_a_bag(slides, options, message, cohort, tmp_path):
    rows = [
        (tile(tmp_path / f"{n}.png", (PINK, PURPLE)[n // 2], n), "xy"[n // 2], slides[n], 1)
        for n in range(4)
    ]
    data = table(tmp_path / "tiles.csv", "path,label,slide,mpp", rows)
    if message:
        with pytest.raises(StainShiftError, match=message):
            stainshift.train(data, tmp_path / "m", encoder=ENCODER, **options)
    else:
        model = stainshift.train(data, tmp_path / "m", encoder=ENCODER, **options)
        assert model.config.context.training["slides"] == {"x": 1, "y": 1}


def test_a_mislabelled_patch_is_pictured_beside_the_model(tmp_path):
    rows = [(slide(tmp_path / f"s{n}.tiff", 3), f"s{n}.geojson") for n in range(3)]
    for n, dark in enumerate((96, 96, 64)):
        areas = {"dark": Box(0, 0, dark, 32).polygon(), "pale": Box(dark, 0, 192, 32).polygon()}
        geojson.write(tmp_path / f"s{n}.geojson", areas, Box(0, 0, 1056, 96))
    stainshift.train(table(tmp_path / "t.csv", "path,annotations", rows), tmp_path / "m", **SMALL)
    picture = np.asarray(Image.open(tmp_path / "m.run/mistakes.png"), int)[..., :3]
    purple, pink = ((abs(picture - each).max(-1) < 15).mean() for each in (PURPLE, PINK))
    assert purple > 0.05 and pink < 0.001
