import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.optimize import nnls
from skimage.color import rgb2lab

from stainshift.stains.augment.two_stains import restain_batch
from stainshift.stains.cielab import from_lab, to_lab
from stainshift.stains.maps import TableMap, TwoStainMap, table_nodes
from stainshift.stains.unmixing import amounts
from stainshift.stains.vectors import HED, unit_rows

images = st.integers(0, 999).map(
    lambda s: np.random.default_rng(s).integers(0, 256, (7, 90, 3), np.uint8)
)
stains = arrays(float, (2, 3), elements=st.floats(0, 0.25)).map(lambda x: unit_rows(HED[:2] + x))


@given(arrays(np.float32, (3, 1), elements=st.floats(0, 3, width=32)), stains)
def test_the_closed_form_is_the_non_negative_lasso(density, vectors):
    # Shifting the target by the penalty turns the lasso into plain non-negative least squares.
    shifted = density[:, 0] - np.linalg.pinv(vectors) @ [0.01, 0.01]
    assert np.allclose(amounts(density, vectors)[:, 0], nnls(vectors.T, shifted)[0], atol=1e-4)


@given(images, stains, stains, st.floats(0, 1), st.tuples(*[st.integers(200, 255)] * 3))
def test_the_torch_form_equals_the_kernel(rgb, source, target, kept, white):
    restain = TwoStainMap(white, source, 1.3 * target, kept)
    batch = restain_batch(torch.tensor(rgb).permute(2, 0, 1)[None] / 255, [restain])
    assert np.abs(255 * batch[0].permute(1, 2, 0).numpy() - restain(rgb)).max() < 1


@given(images, arrays(np.float32, (3, 3), elements=st.floats(0, 0.328125, width=32)))
def test_a_table_is_exact_for_linear_maps(rgb, matrix):
    assert np.array_equal(TableMap(table_nodes())(rgb), rgb)
    assert np.abs(TableMap(table_nodes() @ matrix)(rgb) - rgb @ matrix).max() < 0.55


@given(images)
def test_cielab_agrees_with_scikit_image_and_returns(rgb):
    colours = rgb.reshape(-1, 3).T.astype(np.float32) / 255
    assert np.allclose(to_lab(colours).T, rgb2lab(colours.T), atol=0.05)
    assert np.allclose(from_lab(to_lab(colours)), colours, atol=1e-3)
