import shutil

import numpy as np
import openslide
import pytest
import tifffile
from PIL import Image
from support import GLASS, REAL, filled, needs_real_data

import stainshift
from stainshift.data.items import Item
from stainshift.samples.cohort import sample_slide
from stainshift.slides.pixels import Pixels

SLIDE = sample_slide("lab-b")


def is_fitted_alone(source, result):
    expected = stainshift.fit_stain(source, "demo-one-lab")(whole(source))
    return np.array_equal(whole(result), expected)


def whole(path, level=0):
    level = stainshift.open_slide(path).levels[level]
    return level.read(level.extent).rgb


@pytest.mark.parametrize("name", ["a.tiff", "a.ome.tiff", "a.ome.zarr", "a.png"])
def test_an_export_is_the_map_applied_to_level_zero(tmp_path, command, name):
    options = "--method", "spcn", "--reference", "centre-1", "--lossless", "--mpp", 0.7
    assert command("restain", SLIDE, "--out", tmp_path / name, *options)[0] == 0
    expected = stainshift.fit_stain(SLIDE, "centre-1", "spcn")(whole(SLIDE))
    assert np.array_equal(whole(tmp_path / name), expected)
    assert stainshift.open_slide(tmp_path / name).mpp == pytest.approx(0.7, rel=1e-4)
    if name != "a.png":
        assert np.array_equal(whole(tmp_path / name, 1), Pixels(expected).reduced(2).rgb)
    assert "--overwrite" in command("restain", SLIDE, "--out", tmp_path / name, *options)[1]


@needs_real_data
def test_nothing_that_names_the_patient_is_copied(tmp_path):
    stainshift.restain(
        REAL / "slides/cmu-1-small-region.svs", tmp_path / "a.tiff", reference="centre-2"
    )
    written = openslide.OpenSlide(tmp_path / "a.tiff")
    assert written.level_count > 3 and not written.associated_images
    assert float(written.properties["openslide.mpp-x"]) == pytest.approx(0.499)
    with tifffile.TiffFile(tmp_path / "a.tiff") as tiff:
        assert not any(page.description for page in tiff.pages)


def test_tiles_share_one_fit_whatever_their_class_folder(tmp_path, command):
    rgb = whole(SLIDE)
    tiles = {"a/1.png": rgb[600:800, 1300:1500], "b/1.png": rgb[300:500, 700:900]}
    tiles["b/blank.png"] = filled(200, 200, GLASS)
    for root, flatten in (("in", False), ("flat", True)):
        for name, tile in tiles.items():
            path = tmp_path / root / (name.replace("/", "-") if flatten else name)
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(tile).save(path)
    (tmp_path / "in/b/broken.png").write_text("no")
    code, printed = command(
        "restain", tmp_path / "in", "--reference", "demo", "--out", tmp_path / "out"
    )
    assert code == 1 and "broken.png" in printed and "Wrote 3 of 4" in printed
    stainshift.restain(tmp_path / "flat", tmp_path / "out2", reference="demo")
    for name in tiles:
        assert np.array_equal(
            whole(tmp_path / "out" / name), whole(tmp_path / "out2" / name.replace("/", "-"))
        )
    assert np.abs(whole(tmp_path / "out/b/blank.png").astype(int) - GLASS).max() <= 2
    assert np.abs(whole(tmp_path / "out/a/1.png").astype(int) - tiles["a/1.png"]).mean() > 15


def test_each_slide_of_a_folder_gets_its_own_fit_and_name(tmp_path):
    (tmp_path / "in").mkdir()
    shutil.copy(SLIDE, tmp_path / "in/x.tif")
    shutil.copy(sample_slide("lab-c"), tmp_path / "in/x.tiff")
    written = stainshift.restain(
        tmp_path / "in", tmp_path / "out", reference="demo-one-lab", quality=None
    )
    assert len(set(written)) == 2
    assert all(map(is_fitted_alone, sorted((tmp_path / "in").iterdir()), written))


def test_the_input_is_never_the_output(tmp_path):
    path = shutil.copy(SLIDE, tmp_path)
    with pytest.raises(stainshift.StainShiftError, match="one of the inputs"):
        stainshift.restain(path, path, reference="centre-0", overwrite=True)
    with pytest.raises(stainshift.StainShiftError, match="one of the inputs"):
        stainshift.restain(SLIDE, path, reference=path, overwrite=True)


def test_slides_of_the_same_name_from_two_patients_are_fitted_apart(tmp_path):
    items = []
    for lab in ("lab-b", "lab-c"):
        Image.fromarray(whole(sample_slide(lab), 1)).save(tmp_path / f"{lab}.png")
        items.append(Item(tmp_path / f"{lab}.png", patient=lab, slide="A1"))
    written = stainshift.restain(items, tmp_path / "out", reference="demo-one-lab")
    assert len(written) == 2
    assert all(map(is_fitted_alone, [item.path for item in items], written))
