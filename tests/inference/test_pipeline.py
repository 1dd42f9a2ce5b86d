import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage
from support import REAL, Darkness, darkness_model, filled, needs_real_data, noise, write_tiff

import stainshift
from stainshift.data.items import Item
from stainshift.data.sampling import find_patches
from stainshift.heatmaps.schedule import in_reading_order
from stainshift.inference.pipeline import InMemory, Pipeline
from stainshift.models.classifier import Classifier
from stainshift.samples.cohort import sample_slide
from stainshift.slides.patches import read_patches, resized_patches
from stainshift.slides.pixels import resized
from stainshift.stains.device_tables import restain_on_device

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")


def changed(model, layer_of):
    network = copy.deepcopy(model.network)
    layer_of(network).weight.data.neg_()
    return Classifier("changed", model.config, network, "1" * 64)


def test_heads_on_one_encoder_cost_one_pass(encoded):
    model = stainshift.load_classifier("demo")
    other_head = changed(model, lambda network: network.get_classifier())
    other_encoder = changed(model, lambda n: next(m for m in n.modules() if hasattr(m, "groups")))
    patches = np.stack([noise(*model.patch_shape.size, seed) for seed in range(5)])
    for other, passes in ((other_head, 1), (other_encoder, 2)):
        encoded.clear()
        both = Pipeline([model.predictor(), other.predictor()]).score(InMemory(patches))
        assert sum(encoded) == passes * len(patches)
        assert np.allclose(both.probabilities[1], other.predictor()(patches), atol=1e-5)
        assert not np.allclose(*both.probabilities, atol=0.01)


def test_an_audit_of_two_heads_encodes_each_patch_once(tmp_path, encoded):
    model, slide = stainshift.load_classifier("demo"), sample_slide("lab-b")
    other = changed(model, lambda network: network.get_classifier())
    stainshift.new_audit(slide, tmp_path / "s", tmp_path / "k.json", model=model, against=other)
    assert sum(encoded) == len(find_patches(Item(slide), model.patch_shape))


def test_a_network_that_hides_its_layers_has_a_head_that_does_nothing():
    model, patches = darkness_model(), filled(32, 32, (150, 0, 0))[None]
    assert model.head.weight is None
    assert model.encoder(patches)[0] == pytest.approx([0, 40 * (0.55 - 150 / 255)], abs=1e-4)


def test_a_batch_that_overflows_in_16_bits_is_done_again_in_32():
    class Loud(Darkness):
        def forward(self, images):
            return super().forward(images * 1e6 / 1e6)

    model, patches = darkness_model(Loud()), filled(32, 32, (150, 0, 0))[None]
    assert np.array_equal(
        model.predictor("cpu", "float16")(patches), model.predictor("cpu")(patches)
    )


@pytest.mark.parametrize("method", ["macenko", "reinhard"])
def test_a_devices_table_agrees_with_the_kernel(labs, method):
    stain, images = stainshift.fit_stain(labs["lab-b"], "centre-1", method), labs["lab-b"][None]
    difference = restain_on_device(stain, torch.tensor(images)).numpy() - stain(images)
    assert np.abs(difference).mean() < 0.4 and np.abs(difference).max() < 3


@pytest.mark.parametrize(("side", "size"), [(448, 224), (149, 128), (50, 96)])
def test_a_batch_is_resized_as_pillow_does_it(side, size):
    patches = np.stack([noise(side, side, seed) for seed in range(2)])
    expected = np.stack([resized(patch, size, size) for patch in patches])
    assert np.abs(resized_patches(patches, (size, size)).astype(int) - expected).max() <= 2


@needs_real_data
@pytest.mark.parametrize("side", [150, 300])
def test_the_shortcuts_move_no_probability_of_real_tissue_by_0_02(side):
    model = stainshift.load_classifier("colon-tissue")
    slide = stainshift.open_slide(REAL / "slides" / "cmu-1-small-region.svs")
    found = find_patches(Item(slide.path), model.patch_shape).sample(64)
    corners, size = found.grid.corners(found.cells), model.patch_shape.size
    exact = np.stack([resized(slide.read(x, y, side, side), *size) for x, y in corners])
    predict, stain = model.predictor("cpu"), stainshift.fit_stain(slide, model)
    fast = read_patches(slide, corners, side, side, size).rgb
    assert np.abs(predict(fast) - predict(exact)).max() < 0.02
    with torch.inference_mode():
        by_table = predict.engine._features(restain_on_device(stain, torch.tensor(exact)))
    assert np.abs(model.head(by_table.numpy()) - predict(stain(exact))).max() < 0.02


def test_without_a_window_patches_are_read_down_narrow_strips(spotted):
    ordered = in_reading_order(np.argwhere(np.ones((3, 40))), stainshift.open_slide(spotted))
    assert ordered[:48, 1].max() == 15 and ordered[16].tolist() == [1, 0]


def test_a_labelled_tile_is_never_left_out_but_an_unlabelled_one_is(tmp_path, labs):
    model, sharp = darkness_model(patch=128), labs["lab-a"][300:428, 400:528]
    Image.fromarray(ndimage.gaussian_filter(sharp, (5, 5, 0))).save(tmp_path / "blurred.png")
    Image.fromarray(filled(128, 128, (20, 20, 25), 3)).save(tmp_path / "inked.png")
    Image.fromarray(sharp).save(tmp_path / "sharp.png")
    items = [Item(path, "pink", mpp=1) for path in sorted(tmp_path.glob("*.png"))]
    assert stainshift.evaluate(model, items).summary["count"] == 3
    found = (find_patches(replace(i, label=None), model.patch_shape) for i in items[::2])
    assert [len(each.read(model.patch_shape).usable) for each in found] == [0, 1]


def test_a_slide_that_is_all_blurred_says_so(tmp_path, labs):
    path = write_tiff(tmp_path / "a.tiff", ndimage.gaussian_filter(labs["lab-a"], (8, 8, 0)))
    with pytest.raises(stainshift.StainShiftError, match=r"a\.tiff has no usable.*out of focus"):
        stainshift.heatmap(path, darkness_model(patch=128))


@needs_cuda
@pytest.mark.parametrize("normalise", [None, stainshift.Normalisation("spcn", ensemble=3)])
def test_a_heatmap_on_a_gpu_agrees_with_the_cpus(normalise):
    gpu, cpu = (
        stainshift.heatmap(
            sample_slide("lab-b"), "demo", device=device, precision="float32", normalise=normalise
        )
        for device in ("cuda", "cpu")
    )
    assert np.array_equal(gpu.status, cpu.status)
    assert np.nanmax(np.abs(gpu.probabilities - cpu.probabilities)) < (0.02 if normalise else 2e-3)
