import numpy as np
import pytest
from PIL import Image

from stainshift.heatmaps.heatmap import Heatmap
from stainshift.heatmaps.overlays import Overlay
from stainshift.heatmaps.overview import write_overview
from stainshift.heatmaps.palette import QUALITY_COLOURS
from stainshift.heatmaps.store import load_heatmap, write_store
from stainshift.slides.geometry import Box
from stainshift.slides.grid import PatchGrid
from stainshift.slides.quality import CellQuality, Status

FACTS = {"slide": "a.tiff", "model": {"name": "m", "notice": ""}, "precision": "float32"}


def heatmap_with(*changes, shift=None):
    """Ten by ten cells, each with 0.01 mm² of tissue. A change is a window and its status."""
    grid = PatchGrid(1400, 1400, 1.0, 150, 150, covers_edges=True)
    found = CellQuality(grid, np.ones(grid.shape, np.uint8), np.full(grid.shape, 0.01, np.float32))
    facts, status = FACTS | {"shift": shift}, np.full(grid.shape, Status.SCORED, np.uint8)
    heatmap = Heatmap.pending(grid, ["pen", "tumour"], found, Box(0, 0, 1400, 1400), True, facts)
    for window, kind in changes:
        status[window] = kind
    heatmap.fill(found.usable, status.ravel(), np.tile(np.float32([0.2, 0.8]), (100, 1)))
    return heatmap


def test_each_kind_has_its_area_and_no_prediction_in_the_store_too(tmp_path):
    write_store(heatmap_with((0, Status.PEN), (np.s_[1:3], Status.BLUR)), tmp_path / "a.zarr")
    heatmap = load_heatmap(tmp_path / "a.zarr")
    expected = {"mm2_pen": 0, "mm2_tumour": 0.7, "usable_mm2": 0.7, "pen_mm2": 0.1, "blur_mm2": 0.2}
    assert expected.items() <= heatmap.measures().items() and heatmap.vote() == "tumour"
    assert heatmap.at(10, 10) is None and np.isnan(heatmap.probabilities[:3]).all()
    assert heatmap.hot_spots("tumour")[0].area_mm2 == pytest.approx(0.7)


@pytest.mark.parametrize(
    ("damaged", "is_incomplete"),
    [(np.s_[2:6, 2:6], False), (np.s_[0, ::3], False), (np.s_[8:], True), (np.s_[:], True)],
)
def test_much_damage_leaves_no_vote_or_class_area_but_one_tiles_does(damaged, is_incomplete):
    heatmap = heatmap_with((damaged, Status.DAMAGED))
    row = heatmap.measures()
    assert heatmap.is_incomplete == is_incomplete == ("Incomplete" in heatmap.remarks()[0])
    assert (row["vote"] is None) == ("mm2_tumour" not in row) == is_incomplete


def test_a_shift_that_cannot_be_measured_is_the_largest():
    heatmap = heatmap_with(shift={"unmeasurable": 99.0, "scale": 0.2})
    assert heatmap.measures()["shift"] == 99 and "Too unlike" in heatmap.remarks()[0]


def test_the_picture_maps_the_edge_strip_and_has_a_key(tmp_path):
    heatmap = heatmap_with((np.s_[:, -1], Status.FOLD))
    columns = Overlay.of_quality(heatmap).at_pixels(140, 140)[0]
    assert np.flatnonzero(columns).tolist() == list(range(135, 140))
    write_overview(heatmap, tmp_path / "a.png", None)
    colours = {bytes(c).hex() for _, c in Image.open(tmp_path / "a.png").getcolors(2**24)}
    assert QUALITY_COLOURS[Status.FOLD][1:] in colours
    assert QUALITY_COLOURS[Status.BLUR][1:] not in colours
