import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support import PINK, PURPLE, darkness_model, filled, write_tiff

import stainshift
from stainshift.heatmaps.layers import LAYERS
from stainshift.models.calls import uncertainty


@pytest.fixture
def result(tmp_path):
    rgb = filled(128, 192, PINK, grain=6)
    rgb[:32, :32], rgb[96:] = PURPLE, 255
    return stainshift.heatmap(write_tiff(tmp_path / "a.tiff", rgb), darkness_model())


@pytest.mark.parametrize(
    ("probabilities", "expected"),
    [([1, 0, 0], 0), ([0.5, 0, 0.5], 1), ([0.1, 0.7, 0.2], 0.5), ([0.5], 1), ([0.1], 0.2)],
)
def test_uncertainty_runs_from_sure_to_a_tie(probabilities, expected):
    assert uncertainty(np.float32([probabilities])) == pytest.approx([expected])


def test_a_layer_has_a_value_for_each_scored_patch_and_its_steps_share_out_the_area(result):
    values = result.layers["uncertainty"]
    assert np.isnan(values).any()
    np.testing.assert_allclose(values, uncertainty(result.probabilities))
    total = sum(result.layer_areas("uncertainty").values())
    assert total == pytest.approx(sum(result.class_areas().values()))
    assert result.to_dataframe(layers=True).uncertainty.notna().all()


@pytest.mark.parametrize("shown", [None, "uncertainty"])
def test_layers_are_in_the_store_and_a_chosen_picture_but_not_wsinfers_table(
    result, tmp_path, shown
):
    result.layers["uncertainty"][0, :2] = 0.6
    table, _, picture, store = stainshift.export_heatmap(result, tmp_path, shown_class=shown)
    saved = stainshift.load_heatmap(store)
    np.testing.assert_equal(saved.layers, result.layers)
    assert saved.shown_layer == shown and "uncertainty" not in pd.read_csv(table)
    unsure = list(bytes.fromhex(LAYERS["uncertainty"].colours[2][1:]))
    key = np.asarray(Image.open(picture))[:, -300:]
    assert (key == unsure).all(axis=-1).any() == bool(shown)
