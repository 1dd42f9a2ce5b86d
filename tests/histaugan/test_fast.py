import numpy as np
import pytest
import torch
from PIL import Image
from skimage.color import rgb2lab
from support import REAL, filled, needs_real_data

import stainshift
from stainshift.core.bundled import bundled_gans
from stainshift.histaugan.rendering import to_colours, to_tensor
from stainshift.samples.cohort import sample_slide
from stainshift.samples.generator import LABS
from stainshift.stains.maps import StainMap
from stainshift.stains.matching import Dose


@pytest.fixture(scope="module")
def gan():
    return stainshift.load_histaugan("camelyon17")


def lab_mean(rgb):
    return np.array(stainshift.stain_profile(rgb).lab.mean)


def test_the_bundled_model_is_small_and_its_card_is_frank(gan):
    folder = bundled_gans()["camelyon17"]
    assert sum(path.stat().st_size for path in folder.iterdir()) <= 5_000_000
    assert "at most six images" in (folder / "README.md").read_text("utf-8")
    assert (gan.domains, gan.config.mpp) == ([f"centre-{n}" for n in range(5)], 0.25)


@pytest.mark.parametrize("lab", LABS)
def test_any_lab_takes_each_centres_colour_and_keeps_its_glass_and_structure(gan, labs, lab):
    source = labs[lab]
    centres = np.array([stainshift.stain_profile(name).lab.mean for name in gan.domains])
    for index, name in enumerate(gan.domains):
        restain = gan.fit(source, domain={name: 1.0})
        result = restain(source)
        assert isinstance(restain, StainMap)
        assert np.linalg.norm(centres - lab_mean(result), axis=1).argmin() == index
        assert np.corrcoef(source.mean(-1).ravel(), result.mean(-1).ravel())[0, 1] > 0.95
        for glass in (LABS[lab].white, (255, 255, 255)):
            assert np.abs(restain(filled(2, 2, glass)).astype(int) - glass).max() <= 2


def test_without_tissue_colours_the_table_is_the_network(labs):
    gan = stainshift.load_histaugan("camelyon17")
    gan.config.tissue_colours = None
    untinted = (labs["lab-b"] * (255 / np.array(LABS["lab-b"].white))).round().astype(np.uint8)
    rgb, style = untinted[300:400, 300:500], gan.style("centre-1", seed=4)
    fitted = gan.fitted_to(untinted)
    with torch.no_grad():
        content = gan.translator.content(to_tensor(rgb[None], fitted.white), fitted.probe)
        network = to_colours(
            gan.translator.generate(
                content, *fitted.conditions(style), gan.translator.content(fitted.probe)
            ),
            fitted.white,
        )
    assert np.abs(fitted.restainer(style, Dose())(rgb) - network[0]).mean() < 1


def test_every_random_style_is_nearest_to_its_centre_and_has_its_contrast(gan, labs):
    fitted, centres = gan.fitted_to(labs["lab-a"]), np.array(gan.config.tissue_colours)
    source = labs["lab-a"][::4, ::4]
    tissue = source[..., 1] < 190
    for seed in range(20):
        index = seed % 5
        lab = rgb2lab(fitted.restainer(gan.style(gan.domains[index], seed=seed), Dose())(source))
        assert np.linalg.norm(centres[:, :3] - lab[tissue].mean(0), axis=1).argmin() == index
        assert lab[tissue, 0].std() == pytest.approx(centres[index, 3], rel=0.25)


def test_blood_keeps_its_colour_in_every_centre(gan, labs):
    fitted, blood = gan.fitted_to(labs["lab-c"]), filled(1, 1, (200, 50, 60))
    for name in gan.domains:
        assert (
            np.abs(fitted.restainer(gan.style(name), Dose())(blood) - blood.astype(int)).max() < 8
        )


def test_interpolation_is_gradual_and_styles_differ(gan, labs):
    source = labs["lab-a"]
    mixes = [{"centre-1": 4 - n, "CENTRE-2": n} for n in range(5)]
    colours = np.array([lab_mean(gan.fit(source, mix)(source)) for mix in mixes])
    steps = np.linalg.norm(np.diff(colours, axis=0), axis=1)
    assert steps.max() < 0.5 * np.linalg.norm(colours[-1] - colours[0])
    a, b, c = (gan.fit(source, "centre-0", seed=seed)(source).astype(int) for seed in (1, 1, 2))
    assert np.array_equal(a, b) and np.abs(a - c).mean() > 2


@needs_real_data
def test_the_style_of_a_real_image_is_taken_with_its_nuclear_contrast(gan, labs):
    for path in sorted(REAL.glob("camelyon17/*/patient*.jpg")):
        result, real = (
            gan.fit(labs["lab-a"], like=path)(labs["lab-a"]),
            stainshift.stain_profile(path),
        )
        ours = stainshift.stain_profile(result).lab
        assert np.linalg.norm(np.subtract(ours.mean, real.lab.mean)) < 8, path
        assert ours.deviation[0] > 0.8 * real.lab.deviation[0], path


def test_the_transform_restyles_half_of_the_images(labs):
    batch = torch.tensor(labs["lab-a"][300:332, 400:432]).permute(2, 0, 1).repeat(200, 1, 1, 1)
    for name in ("histaugan", "histaugan-mix"):
        result = stainshift.augmentation(name, geometric=False)(batch)
        assert 80 < (result != batch).flatten(1).any(1).sum() < 120


def test_restain_gallery_and_compare_by_command(gan, tmp_path, command):
    slide, method = sample_slide("lab-b"), ("--method", "histaugan")
    domains = "--domain", "centre-0=0.3", "--domain", "centre-2=0.7"
    assert command("restain", slide, *method, *domains, "--out", tmp_path / "a.png")[0] == 0
    expected = gan.fit(slide, {"centre-0": 0.3, "centre-2": 0.7})(
        stainshift.open_slide(slide).read(0, 0, 2048, 1536)
    )
    assert np.array_equal(Image.open(tmp_path / "a.png"), expected)
    for wrong, message in (
        ("paris", "Choose from"),
        ("centre-0=-1", "0 or more"),
        ("centre-0=x", "number"),
    ):
        assert (
            message
            in command("restain", slide, *method, "--domain", wrong, "--out", tmp_path / "b.png")[1]
        )
    assert "--domain" in command("restain", slide, *method, "--out", tmp_path / "b.png")[1]
    assert command("gallery", slide, "--out", tmp_path / "g.svg")[0] == 0
    assert all(
        text in (tmp_path / "g.svg").read_text() for text in ("draw 5", "centre-4", "t = 0.5")
    )
    assert (
        command("compare", slide, *method, "--domain", "centre-3", "--out", tmp_path / "c.svg")[0]
        == 0
    )
    assert "HistAuGAN → centre-3" in (tmp_path / "c.svg").read_text()
