import re

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import ndimage
from skimage import color
from support import PINK, REAL, filled, needs_real_data, noise, write_tiff

import stainshift
from stainshift.data.items import Item
from stainshift.domain_shift.diversity import colour_features, local_diversity, mixing
from stainshift.histaugan.transform import RandomStyle
from stainshift.samples.cohort import sample_slide
from stainshift.stains.augment.pipeline import Augmentation


def test_local_diversity_is_shannons_equitability():
    domains = np.array([0, 0, 1, 1])
    assert local_diversity(np.array([[0, 1], [2, 3]]), domains) == 0
    assert local_diversity(np.array([[0, 2], [0, 1]]), domains) == pytest.approx(0.5)


def test_five_labs_that_mix_perfectly_reach_the_ceiling_of_0_85():
    result = mixing(np.random.default_rng(0).normal(size=(500, 13)), np.arange(500) % 5)
    assert result.ceiling == pytest.approx(0.85, abs=0.01)
    assert result.diversity == pytest.approx(result.ceiling, abs=0.03)


def test_the_features_are_the_means_in_scikit_images_colour_spaces():
    plain = [filled(32, 32, each) for each in (PINK, (0, 0, 0), (255, 255, 255), (9, 200, 200))]
    tiles = np.stack([noise(32, 32), *plain])
    rgb = tiles / 255
    spaces = [rgb, color.rgb2hsv(rgb), color.rgb2lab(rgb), color.rgb2hed(rgb)]
    means = np.concatenate([*spaces, color.rgb2gray(rgb)[..., None]], -1).mean(axis=(1, 2))
    tolerance = [1e-5] * 6 + [0.01] * 3 + [1e-5] * 4
    assert (np.abs(colour_features(tiles) - means) < tolerance).all()


def test_restyling_only_the_measured_pixels_gives_them_the_same_colours(labs):
    gan, tiles = stainshift.load_histaugan(), labs["lab-a"][:384, :96].reshape(4, 96, 96, 3)
    images = torch.tensor(tiles).permute(0, 3, 1, 2) / 255
    whole, some = (
        Augmentation([RandomStyle(gan.config, gan.translator, 1.0, stride=stride)])(images)
        for stride in (1, 3)
    )
    assert torch.allclose(whole[..., ::3, ::3], some, atol=1e-4)


def test_the_fewest_tiles_still_give_a_score():
    assert 0 <= mixing(np.random.default_rng(0).random((22, 13)), np.arange(22) % 2).diversity <= 1


def test_the_report_is_self_contained_and_names_stay_text(tmp_path):
    sites = {"lab-b": "<script>x</script>", "lab-c": "C & D"}
    items = [Item(sample_slide(lab), site=site) for lab, site in sites.items()]
    result = stainshift.shift(items, tmp_path / "r.html", augmentations=["histaugan"])
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "<script" not in page and "&lt;script&gt;" in page
    assert {source[:5] for source in re.findall(r'src="([^"]*)', page)} == {"data:"}
    before, after = (variant.mixing for variant in result.labs.variants.values())
    assert before.diversity < 0.2 and after.diversity > 0.8 * after.ceiling
    assert f"{after.diversity:.3f}" in page


@needs_real_data
def test_on_real_centres_histaugan_mixes_better_than_hsv(tmp_path, command):
    items = [item for item in stainshift.load_data(REAL / "camelyon17") if "tile" in item.path.name]
    (tmp_path / "t.csv").write_text(
        "path,site\n" + "".join(f"{i.path},{i.folder}\n" for i in items)
    )
    augment = "--augment", "hsv", "--augment", "histaugan-mix"
    _, printed = command("shift", tmp_path / "t.csv", *augment, "--out", tmp_path / "r.html")
    none, hsv, gan = map(float, re.findall(r"mixing (\S+)", printed))
    assert none < hsv < gan and gan > 0.8


def test_triage_ranks_each_kind_of_fault_first_and_lists_what_failed(tmp_path, labs, command):
    soft = ndimage.gaussian_filter(labs["lab-a"], (1.5, 1.5, 0))
    slides = {"usual": labs["lab-a"], "blue": labs["lab-c"], "blurred": soft}
    (tmp_path / "in").mkdir()
    for name, rgb in slides.items():
        write_tiff(tmp_path / "in" / f"{name}.tiff", np.tile(rgb, (2, 1, 1)))
    write_tiff(tmp_path / "in" / "coarse.tiff", np.tile(labs["lab-a"][::2, ::2], (3, 1, 1)), mpp=2)
    (tmp_path / "in" / "broken.svs").write_text("no")
    options = "--model", "demo-one-lab", "--out", tmp_path / "r.html"
    code, printed = command("shift", tmp_path / "in", *options)
    assert code == 1 and "broken.svs" in printed and "4 of 5" in printed
    rows = pd.read_csv(tmp_path / "r-slides.csv").set_index("slide")
    assert list(rows.index[[0, 1, -1]]) == ["blue.tiff", "blurred.tiff", "broken.svs"]
    # This model's context says that it bears blur, and scale does not count.
    assert list(rows.index[rows["shift"] > 1]) == ["blue.tiff"]
    assert rows.shift_stain.idxmax() == "blue.tiff" and rows.shift_scale.idxmax() == "coarse.tiff"
    assert rows.shift_sharpness["blurred.tiff"] > 10 * rows.shift_sharpness["usual.tiff"]
    assert rows.shift_features["blue.tiff"] > rows.shift_features["usual.tiff"]
    assert (tmp_path / "r.html").read_text("utf-8").count("<img") == 1 + 2 * 4


def test_a_heatmap_says_when_its_slide_is_unlike_the_training_data():
    own, other = (stainshift.heatmap(sample_slide(n), "demo-one-lab") for n in ("lab-a", "lab-c"))
    assert not own.remarks() and "Unlike" in other.remarks()[0] and "stain" in other.remarks()[0]
    normalised = stainshift.heatmap(sample_slide("lab-c"), "demo-one-lab", normalise="macenko")
    assert normalised.shift["stain"] < 1


@needs_real_data
@pytest.mark.parametrize("options", [{"model": "colon-tissue"}, {"augmentations": []}])
def test_triage_separates_the_two_colour_families_of_camelyon16(options):
    slides = stainshift.shift(REAL / "camelyon16", **options).triage.slides
    by_stain = sorted(slides, key=lambda slide: -slide.distances["stain"])
    blue = {"normal_101", "normal_102", "normal_103", "normal_130"}
    assert {slide.name for slide in by_stain[:4]} == blue
    assert by_stain[3].distances["stain"] > 1.5 * by_stain[4].distances["stain"]


@pytest.mark.filterwarnings("ignore::stainshift.DamagedSlideWarning")
def test_a_slide_that_cannot_be_read_is_called_damaged_and_has_no_shift(tmp_path):
    whole = sample_slide("lab-a").read_bytes()
    (cut := tmp_path / "cut.tiff").write_bytes(whole[: len(whole) // 20])
    heatmap = stainshift.heatmap(cut, "demo")
    (remark,) = heatmap.remarks()
    assert "damaged" in remark and "shift" not in heatmap.measures()
    sound, damaged = stainshift.shift([Item(cut), Item(sample_slide("lab-a"))]).triage.slides
    assert "could not be read" in damaged.error and "shift" not in damaged.row and not sound.error


def test_names_tell_slides_apart_and_say_nothing_twice(tmp_path, labs):
    items = []
    for name, side in (("a/s", 1100), ("b/s", 1100), ("c/tile", 300)):
        (path := tmp_path / f"{name}.tiff").parent.mkdir()
        write_tiff(path, np.tile(labs["lab-a"], (2, 1, 1))[:side, :300])
        items.append(Item(path, patient="test_079", slide="test_079"))
    names = {slide.name for slide in stainshift.shift(items).triage.slides}
    assert names == {"a/s.tiff", "b/s.tiff", "test_079"}
