import shutil

import h5py
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import stainshift
from stainshift import StainShiftError
from stainshift.core.bundled import sample_folder
from stainshift.samples.cohort import sample_slide


@pytest.fixture
def slide(tmp_path):
    (tmp_path / "in").mkdir()
    return shutil.copy(sample_slide("lab-b"), tmp_path / "in" / "a.tiff")


def write_h5(path, features, coords, **attributes):
    path.parent.mkdir(exist_ok=True)
    with h5py.File(path, "w") as file:
        file["features"], file["coords"] = features, coords
        file["coords"].attrs.update(attributes)
    return path


def test_a_cohort_is_encoded_past_a_bad_slide_into_tridents_files(tmp_path, slide, command):
    (tmp_path / "in" / "broken.svs").write_text("no")
    run = "features", tmp_path / "in", "--encoder", "demo", "--out", tmp_path / "out"
    code, printed = command(*run)
    assert code == 1 and "broken.svs" in printed and "1 of 2" in printed
    encoder, opened = stainshift.load_encoder("demo"), stainshift.open_slide(slide)
    with h5py.File(tmp_path / "out" / "a.h5") as file:
        facts, (x, y) = dict(file["coords"].attrs), file["coords"][5]
        side = facts["patch_size_level0"]
        assert (facts["level0_width"], facts["overlap"]) == (opened.width, 0)
        assert np.allclose(
            file["features"][5], encoder(opened.read(x, y, side, side)[None]), atol=1e-3
        )
    written = (tmp_path / "out" / "a.h5").stat().st_mtime_ns
    (tmp_path / "in" / "broken.svs").unlink()
    assert command(*run)[0] == 0 and (tmp_path / "out" / "a.h5").stat().st_mtime_ns == written
    assert "--overwrite" in command(*run[:3], "demo-one-lab", *run[4:])[1]


def test_other_tools_features_are_imported_only_if_they_are_the_encoders(tmp_path, slide, home):
    ours = stainshift.features(slide, "demo")
    features, coords = np.asarray(ours), ours.coords
    foreign = np.asarray(stainshift.features(slide, "demo-one-lab"))

    def imported(name, values, corners, **attributes):
        shutil.rmtree(home / "features")
        write_h5(tmp_path / name / "a.h5", values, corners, **attributes)
        options = {"imported": tmp_path / name}
        return stainshift.features_cohort(slide, "demo", tmp_path / f"{name}-out", **options)[0]

    row = imported("clam", 1.001 * features[10:], coords[10:])
    assert (row["imported_patches"], row["patches"]) == (len(coords) - 10, len(coords))
    again = stainshift.read_features(tmp_path / "clam-out" / "a.h5").features
    assert np.array_equal(again[10:], 1.001 * features[10:])
    assert np.allclose(again[:10], features[:10], atol=1e-3)
    assert "another encoder" in imported("other", foreign, coords)["error"]
    assert "another encoder" in imported("shuffled", features[::-1], coords)["error"]
    assert "features a patch" in imported("narrow", features[:, :5], coords)["error"]
    assert "`patch_size`" in imported("grid", features, coords, patch_size_level0=999)["error"]
    assert "another slide" in imported("far", features, coords + 10**5)["error"]


@pytest.mark.parametrize(
    ("features", "coords", "message"),
    [
        (np.ones((3, 4)), np.ones((2, 2)), "do not fit"),
        (np.ones(3), np.ones((3, 2)), "do not fit"),
        (np.full((3, 4), np.nan), np.ones((3, 2)), "not numbers"),
        (np.ones((3, 4)), -np.ones((3, 2)), "negative"),
        (h5py.ExternalLink("other.h5", "/"), np.ones((3, 2)), "does not hold"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, features, coords, message):
    with pytest.raises(StainShiftError, match=rf"a\.h5 cannot be read.*{message}"):
        stainshift.read_features(write_h5(tmp_path / "a.h5", features, coords))
    (tmp_path / "a.h5").write_text("no")
    with pytest.raises(StainShiftError, match=r"a\.h5 cannot be read"):
        stainshift.read_features(tmp_path / "a.h5")


def test_exported_tiles_are_the_slides_pixels_and_a_table_to_train_on(tmp_path, command):
    item = stainshift.load_data(sample_folder() / "lab-b.csv")[0]
    out, opened = tmp_path / "tiles", item.open()
    options = {"patch_size": 96, "patch_mpp": opened.mpp, "limit": 3}
    (row,) = stainshift.export_patches([item], out, **options)
    tiles = pd.read_csv(out / "tiles.csv")
    assert row["patches"] == len(tiles) == 3 * tiles.label.nunique() > 3
    first = tiles.iloc[0]
    assert np.array_equal(Image.open(out / first.path), opened.read(first.x, first.y, 96, 96))
    listed = stainshift.load_data(out / "tiles.csv")
    assert {(each.patient, each.mpp) for each in listed} == {(item.patient, opened.mpp)}
    shutil.copy(item.path, tmp_path)
    assert len(stainshift.load_data(tmp_path)) == 1
    run = "patches", item.path, "--out", out, "--limit", 2, "--overwrite"
    assert command(*run)[0] == 0 and len(list(out.rglob("*.png"))) == 2
    (out / "notes.txt").write_text("mine")
    assert command(*run)[0] == 1 and (out / "notes.txt").exists()
