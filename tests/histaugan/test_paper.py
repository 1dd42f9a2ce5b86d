import os

import numpy as np
import published
import pytest
import torch
from support import GLASS, darkness_model, write_tiff

import stainshift
from stainshift.histaugan import paper_rendering
from stainshift.histaugan.paper import PaperTranslator, paper_critics
from stainshift.histaugan.rendering import to_colours, to_tensor
from stainshift.stains.matching import Dose
from stainshift.stains.restainer import RestainedSlide

MIX = {"centre-0": 0.3, "centre-2": 0.7}
D = torch.tensor([[0.3, 0, 0.7, 0, 0]])
Z = torch.linspace(-1.5, 1.5, 8)[None]


@pytest.fixture(scope="module")
def gan(published_file):
    return stainshift.load_histaugan(published_file)


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(paper_rendering, "TILE", 128)


def count(*modules):
    return sum(values.numel() for module in modules for values in module.parameters())


def test_the_published_sizes_and_a_full_size_file(tmp_path):
    torch.save(published.random_weights(), tmp_path / "gan_weights.pth")
    net, critics = (
        stainshift.load_histaugan(tmp_path / "gan_weights.pth").translator,
        paper_critics(5, 64, 216),
    )
    assert count(net.stem, net.shrink, net.encode) == 5_099_136
    assert count(net.describe, net.mean, net.log_variance) == 1_349_200
    assert count(net.shared, net.styled, net.grow, net.paint) == 5_530_103
    assert (count(critics.swapped), count(critics.content)) == (15_755_904, 10_684_677)


@pytest.mark.parametrize("crop", [32, 36, 64, 100, 216, 256])
def test_the_critics_take_any_crop(crop):
    critics, images = paper_critics(3, 4, crop), torch.randn(2, 3, crop, crop)
    assert critics.swapped(images)[1].shape == (2, 3)
    assert critics.content(PaperTranslator(3, 4).content(images)).shape == (2, 3)


def test_the_shortcut_equals_the_plain_network(gan, published_file):
    weights, images = torch.load(published_file), torch.rand(1, 3, 64, 48) * 2 - 1
    with torch.no_grad():
        ours = (
            gan.translator.generate(gan.translator.content(images), Z, D),
            *gan.translator.attribute(images, D),
        )
    theirs = published.render(weights, images, Z, D), *published.attribute(weights, images, D)
    assert all(torch.allclose(a, b, atol=2e-4) for a, b in zip(ours, theirs, strict=True))


def test_overlapping_tiles_equal_the_unmodified_network_on_one_whole_image(
    gan, published_file, labs, small_tiles
):
    rgb = labs["lab-c"][150:490, 250:662]
    expected = to_colours(published.render(torch.load(published_file), to_tensor(rgb[None]), Z, D))[
        0
    ]
    difference = np.abs(gan.fit(rgb, MIX, attribute=Z[0].tolist())(rgb) - expected)
    assert expected.std() > 10
    assert difference[rgb[..., 1] < 170].max() < 1


@pytest.mark.parametrize("mpp", [0.25, 0.4, 0.18])
def test_no_seam_at_any_tile_offset_or_scale_and_glass_is_left(
    gan, labs, tmp_path, monkeypatch, mpp
):
    rgb = labs["lab-a"][150:471, 100:703].copy()
    rgb[:, -150:] = GLASS
    slide = stainshift.open_slide(write_tiff(tmp_path / "a.tiff", rgb, mpp=mpp))
    results = []
    for side in (2048, 184):
        monkeypatch.setattr(paper_rendering, "TILE", side)
        seen = RestainedSlide(slide, gan.fit(slide, "centre-1"))
        results.append(seen.read(0, 0, 603, 321).astype(int))
    assert np.abs(results[0] - results[1]).max() <= 2
    assert np.abs(seen.read(171, 93, 222, 111) - results[1][93:204, 171:393]).max() <= 1
    assert (results[1][:, -150:] == GLASS).all() and np.abs(results[1] - rgb).mean() > 20


def test_a_further_style_reuses_the_trunk(gan, labs, tmp_path, small_tiles):
    slide = stainshift.open_slide(
        write_tiff(tmp_path / "a.tiff", labs["lab-a"][200:456, 300:556], mpp=0.25)
    )
    fitted = gan.fitted_to(slide)
    first, second = (
        RestainedSlide(slide, fitted.restainer(gan.style("centre-0", seed=seed), Dose())).read(
            0, 0, 256, 256
        )
        for seed in (1, 2)
    )
    assert (fitted.trunk.cache_info().misses, fitted.trunk.cache_info().hits) == (4, 4)
    assert not np.array_equal(first, second)


def test_export_and_heatmap_both_use_the_network(gan, published_file, labs, tmp_path, command):
    path = write_tiff(tmp_path / "a.tiff", labs["lab-a"][200:456, 300:556], mpp=0.25, levels=2)
    options = "--method", "histaugan", "--gan", published_file, "--domain", "centre-3", "--lossless"
    assert command("restain", path, *options, "--out", tmp_path / "b.tiff")[0] == 0
    model, restainer = darkness_model(mpp=0.5), gan.fit(path, "centre-3")
    exported = stainshift.open_slide(tmp_path / "b.tiff").read(0, 0, 256, 256)
    assert np.array_equal(exported, restainer(stainshift.open_slide(path).read(0, 0, 256, 256)))
    expected = stainshift.heatmap(write_tiff(tmp_path / "c.tiff", exported, mpp=0.25), model)
    result = stainshift.heatmap(path, model, normalise=restainer)
    assert np.allclose(result.probabilities, expected.probabilities, atol=1e-4)
    no_scale = write_tiff(tmp_path / "d.tiff", exported, mpp=None)
    assert "--mpp" in command("restain", no_scale, *options, "--out", tmp_path / "e.tiff")[1]


def test_a_file_with_code_or_another_layout_is_refused(tmp_path):
    class Code:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    for content, message in (
        ({"gen": Code()}, "more than tensors"),
        ({"gen": {}}, "layout"),
        ([1], "layout"),
    ):
        torch.save(content, tmp_path / "a.pth")
        with pytest.raises(stainshift.StainShiftError, match=message):
            stainshift.load_histaugan(tmp_path / "a.pth")
    assert not (tmp_path / "ran").exists()


def test_training_mode_never_reaches_the_transform(published_file):
    images = torch.rand(2, 3, 33, 35) * 0.7
    results = [
        stainshift.augmentation("histaugan", gan=published_file, probability=1).train(mode)(images)
        for mode in (True, False)
    ]
    assert torch.equal(*results)
