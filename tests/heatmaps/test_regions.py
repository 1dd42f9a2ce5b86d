import csv
import json
from dataclasses import replace

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.distance import pdist

from stainshift.core.errors import StainShiftError
from stainshift.heatmaps.heatmap import Heatmap
from stainshift.heatmaps.overlays import UNSCORED_COLOUR, Overlay
from stainshift.heatmaps.palette import class_colour, class_colours, is_negative
from stainshift.heatmaps.regions import export_regions, find_regions
from stainshift.heatmaps.store import write_store
from stainshift.slides.geometry import Box
from stainshift.slides.grid import PatchGrid
from stainshift.slides.quality import Status


def tumour_map(tumour, stride=100, spare=0):
    """Patches of 100 pixels at 2 µm/px."""
    height, width = (100 + stride * (count - 1) - spare for count in tumour.shape)
    grid = PatchGrid(width, height, 2.0, 100, stride, covers_edges=True)
    values = np.stack([1 - tumour, tumour], -1).astype(np.float32)
    status = np.full(grid.shape, Status.SCORED, np.uint8)
    return Heatmap(grid, ["normal", "tumour"], values, status, Box(0, 0, width, height), False, {})


@pytest.fixture
def ring():
    """Three by four cells around a hole, and a doubtful cell apart from them."""
    tumour = np.full((6, 7), 0.1)
    tumour[1:4, 1:5], tumour[2, 2], tumour[5, 6] = 0.9, 0.1, 0.6
    return tumour_map(tumour)


def test_a_region_has_its_hole_its_area_and_its_diagonal(ring):
    large, small = find_regions(ring)
    assert large.outline.equals(shapely.box(100, 100, 500, 400) - shapely.box(200, 200, 300, 300))
    assert (large.area_mm2, large.longest_diameter_mm) == pytest.approx((11 * 0.04, 1.0))
    assert (small.name, small.patches) == ("tumour", 1)
    assert len(find_regions(ring, "tumour", 0.7)) == 1
    assert ring.hot_spots("tumour")[0].longest_diameter_mm == large.longest_diameter_mm


@settings(max_examples=40, deadline=None, derandomize=True)
@given(arrays(bool, (5, 6)), st.sampled_from([100, 25]), st.integers(0, 20))
def test_regions_and_borders_are_those_of_the_called_cells(mask, stride, spare):
    heatmap = tumour_map(mask.astype(float), stride, spare)
    regions, (ys, xs) = find_regions(heatmap), heatmap.grid.cell_edges
    cells = [shapely.box(xs[c], ys[r], xs[c + 1], ys[r + 1]) for r, c in np.argwhere(mask)]
    whole = shapely.union_all(cells)
    assert (shapely.union_all([each.outline for each in regions]) ^ whole).area == 0
    assert sum(each.area_mm2 for each in regions) == pytest.approx(heatmap.class_areas()["tumour"])
    for region in regions:
        longest = pdist(shapely.get_coordinates(region.outline)).max() * 2 / 1000
        assert region.outline.is_valid and region.longest_diameter_mm == pytest.approx(longest)
    for name in ("tumour", None):
        segments, _ = Overlay.of(heatmap, name).borders
        assert np.abs(np.diff(segments, axis=1)).sum() == pytest.approx(whole.length)


def test_the_files_are_for_qupath_and_replace_nothing_unasked(ring, tmp_path):
    write_store(replace(ring, bounds=Box(40, 30, 660, 570)), tmp_path / "a.zarr")
    write_store(tumour_map(np.zeros((2, 2))), tmp_path / "negative.zarr")
    outlines, table, _, empty = export_regions(tmp_path)
    feature = json.loads(outlines.read_text())["features"][0]
    assert shapely.geometry.shape(feature["geometry"]).bounds == (60, 70, 460, 370)
    assert feature["properties"]["measurements"]["Longest diameter mm"] == 1
    rows = list(csv.DictReader(table.read_text().splitlines()))
    assert [(row["area_mm2"], row["minx"]) for row in rows] == [
        ("0.44", "100.0"),
        ("0.04", "600.0"),
    ]
    assert empty.read_text().splitlines() == table.read_text().splitlines()[:1]
    with pytest.raises(StainShiftError, match=r"a\.regions\.geojson"):
        export_regions(tmp_path / "a.zarr", threshold=0.7)
    with pytest.raises(StainShiftError, match="no saved heatmap"):
        export_regions(table)


def test_negative_tissue_is_left_clear(ring):
    for name in ("tumour", None):
        overlay = Overlay.of(ring, name)
        painted = overlay.coloured(overlay.values)
        assert np.array_equal(painted[..., 3] > 0, ring.probability("tumour") >= 0.5)
        assert f"#{bytes(painted[1, 1, :3]).hex()}" == class_colour("tumour")
    assert all(map(is_negative, ["Normal", "not tumour", "non-tumor", "tumour free", "empty"]))
    assert not any(
        map(is_negative, ["tumour", "non-small cell carcinoma", "nodule", "ER negative"])
    )


def test_unscored_tissue_does_not_pass_for_negative():
    heatmap = tumour_map(np.zeros((4, 4)))
    heatmap.status[0] = Status.SKIPPED
    assert not len(Overlay.of(heatmap, "tumour").borders[0])
    heatmap.fill(np.array([[2, 2]]), np.uint8([Status.FOLD]), np.zeros((1, 2), np.float32))
    segments, colours = Overlay.of(heatmap, "tumour").borders
    assert shapely.multilinestrings(segments).bounds == (200, 200, 300, 300)
    assert {f"#{bytes(each).hex()}" for each in colours} == {UNSCORED_COLOUR}


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(["Tumor", "tumour", "normal", "stroma"]) | st.text(), unique=True))
def test_a_class_keeps_its_colour_in_any_order_and_shares_it_with_none(names):
    colours = class_colours(names)
    assert colours == class_colours(names[::-1])[::-1] and len(set(colours)) == len(names)
    own = [class_colour(name) for name in names]
    assert all(a == b for a, b in zip(colours, own, strict=True) if own.count(b) == 1)
