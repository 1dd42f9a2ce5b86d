import json
import threading
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import shapely
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from support import GLASS, PINK, PURPLE, corrupt_tile, darkness_model, filled, write_tiff

import stainshift
from stainshift import StainShiftError, open_slide
from stainshift.heatmaps.heatmap import DAMAGED, PENDING
from stainshift.heatmaps.palette import first_malignant
from stainshift.heatmaps.schedule import preview_first, previewed
from stainshift.slides.geometry import Box
from stainshift.slides.grid import PatchGrid


@pytest.mark.parametrize(
    ("patch", "stride", "slide_mpp", "corner"),
    [
        (32, 1, 1, (288, 224)),
        (33, 1, 1, (297, 231)),
        (33, 0.5, 1, (288, 224)),
        (16, 1, 0.25, (256, 192)),
        (32, 1, 1, (303, 238)),
    ],
)
def test_every_export_sits_on_the_one_hot_patch(tmp_path, patch, stride, slide_mpp, corner):
    (x, y), side = corner, round(patch / slide_mpp)
    rgb = filled(270, 335, PINK, grain=6)
    rgb[y : y + side, x : x + side] = PURPLE
    slide = open_slide(write_tiff(tmp_path / "a.tiff", rgb, mpp=slide_mpp))
    result = stainshift.heatmap(slide, darkness_model(patch=patch), stride=stride, quality=False)
    table, geojson, picture, store = stainshift.export_heatmap(result, tmp_path / "out", slide)

    rows = pd.read_csv(table)
    assert list(rows) == ["minx", "miny", "width", "height", "prob_pink", "prob_purple"]
    assert rows[rows.prob_purple > 0.999].iloc[:, :4].values.tolist() == [[x, y, side, side]]
    features = json.loads(geojson.read_text())["features"]
    (hot,) = (f for f in features if f["properties"]["measurements"]["prob_purple"] > 0.999)
    assert shapely.geometry.shape(hot["geometry"]).equals(Box(x, y, side, side).polygon())
    assert hot["properties"]["objectType"] == "tile"
    assert len(features) == len(rows) == np.prod(result.grid.shape)
    assert stainshift.load_heatmap(store).to_dataframe().equals(result.to_dataframe())
    assert stainshift.load_heatmap(store).provenance["precision"] in (
        "float32",
        "bfloat16",
        "float16",
    )
    assert result.hot_spots("purple", 0.9)[0].box == Box(x, y, side, side)
    assert Image.open(picture).width > 1000


def test_geojson_is_relative_to_the_bounds_and_the_table_is_not(tmp_path, spotted):
    slide = open_slide(spotted)
    slide.bounds = Box(100, 40, 230, 230)
    result = stainshift.heatmap(slide, darkness_model(), area=Box(288, 224, 20, 20).polygon())
    table, geojson, *_ = stainshift.export_heatmap(result, tmp_path)
    assert pd.read_csv(table)[["minx", "miny"]].values.tolist() == [[288, 224]]
    (feature,) = json.loads(geojson.read_text())["features"]
    assert feature["geometry"]["coordinates"][0][0] == [188, 184]


def test_glass_has_no_value_and_areas_are_in_square_millimetres(tmp_path):
    rgb = filled(320, 640, GLASS)
    rgb[:, :192], rgb[:, 192:256] = PINK, (110, 76, 140)  # A darker flat stripe would be a pen's.
    result = stainshift.heatmap(
        write_tiff(tmp_path / "a.tiff", rgb, mpp=2), darkness_model(patch=64)
    )
    assert np.isnan(result.probabilities[:, 8:]).all()
    assert result.at(400, 100) is None
    assert result.at(200, 100)["purple"] > 0.99
    assert result.class_areas() == pytest.approx({"pink": 0.384 * 0.64, "purple": 0.128 * 0.64})


def test_all_glass_is_no_tissue(tmp_path):
    with pytest.raises(StainShiftError, match=r"a\.tiff has no tissue"):
        stainshift.heatmap(write_tiff(tmp_path / "a.tiff", filled(99, 99, GLASS)), darkness_model())


def test_an_area_past_the_edge_gives_the_same_values(spotted):
    whole = stainshift.heatmap(spotted, darkness_model())
    part = stainshift.heatmap(spotted, darkness_model(), area=shapely.box(250, 200, 999, 999))
    assert len(part.scored_cells) == 9
    assert np.allclose(part.probabilities[6:, 8:], whole.probabilities[6:, 8:])


def test_a_damaged_area_has_no_prediction(tmp_path):
    path = write_tiff(tmp_path / "a.tiff", filled(384, 384, PINK, grain=9), compression="jpeg")
    corrupt_tile(path, 4)
    with pytest.warns(stainshift.DamagedSlideWarning):
        result = stainshift.heatmap(path, darkness_model())
    assert (result.status[4:8, 4:8] == DAMAGED).all()
    assert np.isnan(result.probabilities[4:8, 4:8]).all()
    assert len(result.scored_cells) == 144 - 16


def test_only_a_slide_level_model_votes_and_only_on_a_whole_slide(spotted):
    voter = darkness_model(stainshift={"label_level": "slide"})
    assert stainshift.heatmap(spotted, voter).vote() == "pink"
    assert stainshift.heatmap(spotted, voter, area=shapely.box(0, 0, 99, 99)).vote() is None
    assert stainshift.heatmap(spotted, darkness_model()).vote() is None


def test_one_output_makes_two_calls(spotted):
    areas = stainshift.heatmap(spotted, darkness_model(classes=["Tumor"])).class_areas()
    assert sum(areas.values()) == pytest.approx(0.33 * 0.27)
    assert list(areas) == ["Tumor", "not Tumor"] and 1 <= areas["Tumor"] / 0.032**2 < 1.5


@given(arrays(bool, (13, 18), fill=st.nothing()))
def test_one_patch_per_block_previews_all_tissue(tissue):
    cells = np.argwhere(tissue)
    ordered = np.concatenate([cells[:0], *preview_first(cells, None, 7, lambda: None)])
    assert sorted(map(tuple, ordered)) == list(map(tuple, cells))
    values = np.full(tissue.shape, np.nan, np.float32)
    values[tuple(ordered[: 4 * 5].T)] = 1
    assert np.array_equal(previewed(values, tissue & np.isnan(values)) == 1, tissue)


def test_the_view_comes_first_and_may_move():
    grid = PatchGrid(640, 640, 1, 32, 32)
    views = [Box(320, 320, 64, 64), Box(576, 32, 64, 64)]
    work = preview_first(np.argwhere(np.ones(grid.shape)), grid, 4, lambda: views[0])
    first = next(work)
    views.pop(0)
    second, *rest = work
    assert sorted(first.tolist()) == [[10, 10], [10, 11], [11, 10], [11, 11]]
    assert sorted(second.tolist()) == [[1, 18], [1, 19], [2, 18], [2, 19]]
    assert len(np.unique(np.concatenate([first, second, *rest]), axis=0)) == 400


def test_stopping_early_ends_the_workers_and_restores_torchs_threads(spotted):
    threads, usual = threading.active_count(), torch.get_num_threads()
    work = stainshift.iter_heatmap(open_slide(spotted), darkness_model(patch=8))
    partial = [next(work), next(work)][-1].result
    work.close()
    assert partial.count(PENDING) > 0
    assert threading.active_count() <= threads + 1  # the shared decoding pool stays
    assert torch.get_num_threads() == usual


def test_an_export_steps_aside_for_a_users_file(tmp_path, spotted):
    result = stainshift.heatmap(spotted, darkness_model())
    (out := tmp_path / "out").mkdir()
    (out / "spotted.png").write_text("mine")
    paths = stainshift.export_heatmap(result, out, overwrite=True)
    assert (out / "spotted.png").read_text() == "mine"
    assert len({path.stem for path in paths}) == 1 and paths[0].stem.startswith("spotted-")


def test_odd_class_names_stay_text(tmp_path, spotted):
    result = stainshift.heatmap(spotted, darkness_model())
    result = replace(result, classes=["$\\bad{$", '=a,"b'])
    table, *_ = stainshift.export_heatmap(result, tmp_path)
    assert list(pd.read_csv(table))[4:] == ["prob_$\\bad{$", 'prob_=a,"b']


def test_an_incomplete_or_newer_store_is_refused(tmp_path, spotted):
    store = stainshift.export_heatmap(stainshift.heatmap(spotted, darkness_model()), tmp_path)[-1]
    (store / "probabilities" / "c" / "0" / "0" / "0").unlink()
    with pytest.raises(StainShiftError, match="missing"):
        stainshift.load_heatmap(store)
    (store / "zarr.json").write_text(
        (store / "zarr.json").read_text().replace('"version": 1', '"version": 2')
    )
    with pytest.raises(StainShiftError, match="newer"):
        stainshift.load_heatmap(store)


@pytest.mark.parametrize(
    "classes",
    [
        ["notumor", "tumor"],
        ["0_no_tumor", "TUM"],
        ["non-tumour", "tumour"],
        ["no metastasis", "metastasis"],
        ["tumor stroma", "Tumor"],
    ],
)
def test_red_goes_to_the_malignant_class(classes):
    assert first_malignant(classes) == classes[1]
